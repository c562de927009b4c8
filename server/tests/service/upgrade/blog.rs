//! Stored posts, under the features that came after them.

use super::*;

async fn get(api: &Api, slug: &str) -> Post {
    let by = Some(get_post_request::By::Slug(slug.into()));
    api.blog().get_post(GetPostRequest { by, include_hidden: true }).await.unwrap().into_inner()
}

async fn search(api: &Api, query: &str) -> Vec<String> {
    let request = SearchPostsRequest { query: query.into(), ..Default::default() };
    let results = api.blog().search_posts(request).await.unwrap().into_inner().results;
    results.into_iter().map(|result| result.post.unwrap().slug).collect()
}

async fn counts(api: &Api, by: PostGrouping) -> Vec<String> {
    let request = CountPostsRequest { by: by.into(), ..Default::default() };
    let counts = api.blog().count_posts(request).await.unwrap().into_inner().counts;
    counts.iter().map(|count| format!("{} {}", count.value, count.count)).collect()
}

#[tokio::test]
async fn posts_become_searchable_and_counted_with_no_write() {
    let upgraded = Upgraded::serve(&[]).await;
    let api = &upgraded.api;

    eventually("posts are indexed", async || search(api, "copper").await == ["kettles"]).await;

    assert_eq!(search(api, "leaves").await, ["2020-03-01-sencha"]);
    assert!(search(api, "oolong").await.is_empty() && search(api, "harvest").await.is_empty());
    assert_eq!(counts(api, PostGrouping::Tag).await, ["caf\u{e9} 1", "japan 1", "tea 2"]);
    assert_eq!(counts(api, PostGrouping::Author).await, ["ada 1", "mika-ono 1"]);
    assert_eq!(counts(api, PostGrouping::Month).await, ["2020-03 1", "2020-06 1"]);
    // It was stored with a separate accent.
    let by = Some(post_filter::By::Tag("caf\u{e9}".into()));
    let filter = Some(PostFilter { by, ..Default::default() });
    let tagged = api.blog().list_posts(ListPostsRequest { filter, ..Default::default() }).await;
    assert_eq!(tagged.unwrap().get_ref().posts[0].slug, "kettles");
}

#[tokio::test]
async fn an_import_knows_its_posts_and_a_second_one_changes_nothing() {
    let upgraded = Upgraded::serve(&[]).await;
    let Upgraded { api, server, deployment, .. } = &upgraded;
    let journal = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/service/upgrade/journal");
    let import = ["import", journal, "--server", &server.url, "--token", TOKEN];
    let posts = async || [get(api, "2020-03-01-sencha").await, get(api, "2020-04-01-oolong").await];
    let stored = posts().await;

    let report = deployment.run(&import).await.success();

    assert!(report.starts_with("0 created, 0 updated, 2 unchanged, 0 failed"), "{report}");
    let imported = posts().await;
    for (mut post, stored) in imported.clone().into_iter().zip(stored) {
        // The first import notes what it wrote, in `extra`.
        post.extra.as_mut().unwrap().fields.remove("onceward").unwrap();
        let extra = post.extra.filter(|extra| !extra.fields.is_empty());
        let (etag, update_time) = (stored.etag.clone(), stored.update_time);
        assert_eq!(Post { extra, etag, update_time, ..post }, stored);
    }
    let report = deployment.run(&import).await.success();
    assert!(report.starts_with("0 created, 0 updated, 2 unchanged, 0 failed"), "{report}");
    assert_eq!(posts().await, imported);
}

#[tokio::test]
async fn a_stored_post_is_deleted_and_restored() {
    let upgraded = Upgraded::serve(&[]).await;
    let api = &upgraded.api;
    let stored = get(api, "kettles").await;

    let id = stored.id.clone();
    api.blog()
        .delete_post(DeletePostRequest { id: id.clone(), ..Default::default() })
        .await
        .unwrap();
    api.blog().restore_post(RestorePostRequest { id, ..Default::default() }).await.unwrap();

    let (etag, update_time) = (stored.etag.clone(), stored.update_time);
    assert_eq!(Post { etag, update_time, ..get(api, "kettles").await }, stored);
}

#[tokio::test]
async fn the_copies_of_a_post_that_was_deleted_before_the_upgrade_are_purged() {
    let upgraded = Upgraded::serve(&[]).await;
    let Upgraded { api, deployment, .. } = &upgraded;
    let id = Call::with_key("delete").request["id"].as_str().unwrap().into();
    let copies = "onceward.outbox WHERE position('A mistake'::bytea IN resource) > 0";
    assert_eq!(deployment.count(copies).await, 1);

    let purge = DeletePostRequest { id, purge: true, ..Default::default() };
    assert_eq!(api.blog().delete_post(purge).await.reason(), "NOT_FOUND");

    assert_eq!(deployment.count(copies).await, 0);
    assert_eq!(Call::with_key("create-deleted").send(api).await.status().reason(), "ANSWER_ERASED");
}
