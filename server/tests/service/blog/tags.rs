//! A tag is found however its accents were typed.

use super::*;

const COMPOSED: &str = "caf\u{e9}";
const DECOMPOSED: &str = "cafe\u{301}";

async fn tagged(api: &Api, tag: &str) -> Vec<String> {
    let filter = filter(Some(post_filter::By::Tag(tag.into())), PostState::Visible);
    list(api, filter, 1).await.unwrap()
}

#[tokio::test]
async fn a_tag_keeps_its_spelling_and_is_found_by_any_equivalent_one() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let api = server.api();
    let post = |slug, tags: &[&str], seconds| Post {
        tags: tags.iter().map(|&tag| tag.into()).collect(),
        publish_time: at(seconds),
        ..published(slug)
    };
    api.create(post("a", &[DECOMPOSED], 3)).await;
    api.create(post("b", &[COMPOSED], 2)).await;
    api.create(post("both", &[COMPOSED, DECOMPOSED], 1)).await;

    assert_eq!(get(&api, "a", false).await.unwrap().tags, [DECOMPOSED]);
    assert_eq!(tagged(&api, COMPOSED).await, ["a", "b", "both"]);
    assert_eq!(tagged(&api, DECOMPOSED).await, ["a", "b", "both"]);

    deployment.execute("UPDATE onceward.posts SET tags = '{}' WHERE slug = 'a'").await;
    deployment.execute("DELETE FROM onceward.posts WHERE slug = 'both'").await;
    assert_eq!(deployment.count("onceward.post_tags").await, 1);
}

#[tokio::test]
async fn the_migration_indexes_tags_that_were_stored_before_it() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    server.api().create(Post { tags: vec![DECOMPOSED.into()], ..published("old") }).await;
    deployment
        .execute(
            "DELETE FROM onceward.post_tags WHERE tag IS NORMALIZED;
             DELETE FROM onceward.migrations WHERE name LIKE 'normalized_tags'",
        )
        .await;
    assert!(tagged(&server.api(), COMPOSED).await.is_empty());

    deployment.run(&["migrate"]).await.success();

    assert_eq!(tagged(&server.api(), COMPOSED).await, ["old"]);
}
