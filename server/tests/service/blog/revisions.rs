//! Revisions, RestorePost and former slugs.

use futures_util::future::join_all;

use super::*;

async fn revisions(api: &Api, post: &Post) -> Result<Vec<Post>, Status> {
    let (post_id, view) = (post.id.clone(), PostView::Full.into());
    let mut request = ListPostRevisionsRequest { post_id, view, ..Default::default() };
    let mut all = Vec::new();
    loop {
        let page = api.blog().list_post_revisions(request.clone()).await?.into_inner();
        all.extend(page.revisions);
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            return Ok(all);
        }
    }
}

async fn restore(api: &Api, post: &Post, revision: &str, etag: &str) -> Result<Post, Status> {
    let (id, revision_etag, etag) = (post.id.clone(), revision.into(), etag.into());
    Ok(api.blog().restore_post(RestorePostRequest { id, revision_etag, etag }).await?.into_inner())
}

async fn upsert(api: &Api, post: Post) -> Post {
    let request = UpsertPostRequest { post: Some(post), ..Default::default() };
    api.blog().upsert_post(request).await.unwrap().into_inner()
}

#[tokio::test]
async fn a_careless_upsert_is_undone_as_a_new_version() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let api = server.api();
    let whole = Post { coauthor_ids: strings(&["bob"]), tags: strings(&["t"]), ..published("tea") };
    let first = api.create(whole).await;
    api.blog().record_view(RecordViewRequest { post_id: first.id.clone() }).await.unwrap();
    let first = Post { view_count: 1, ..first };
    let wiped = upsert(&api, Post { title: "Tea".into(), ..Default::default() }).await;
    assert_eq!(revisions(&api, &first).await.unwrap(), [wiped.clone(), first.clone()]);

    assert_eq!(restore(&api, &first, "", "").await.unwrap(), wiped);
    assert_eq!(restore(&api, &first, "1", "1").await.reason(), "ETAG_MISMATCH");
    for missing in ["3", "0", "one"] {
        assert_eq!(restore(&api, &first, missing, "").await.reason(), "NOT_FOUND");
    }
    let restored = restore(&api, &first, "1", "2").await.unwrap();
    assert_eq!(restored, Post { etag: "3".into(), update_time: restored.update_time, ..first });
    assert_eq!(get(&api, "tea", false).await.unwrap(), restored);
}

#[tokio::test]
async fn large_revisions_are_all_listed_although_a_page_holds_few() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let (api, mut written) = (server.api(), Vec::new());
    for (letter, bytes) in
        [("a", 1 << 20), ("b", 1 << 20), ("c", 700_000), ("d", 1), ("e", 1 << 20)]
    {
        written.insert(
            0,
            upsert(&api, Post { content: letter.repeat(bytes), ..published("tea") }).await,
        );
    }
    assert!(revisions(&api, &written[0]).await.unwrap() == written);
}

#[tokio::test]
async fn the_last_25_versions_are_kept_even_if_one_statement_wrote_several() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let api = server.api();
    let version = |n: u32| upsert(&api, Post { content: n.to_string(), ..published("tea") });
    let mut written = join_all((0..40).map(version)).await;
    written.sort_by_key(|post| -post.etag.parse::<i64>().unwrap());
    assert_eq!(revisions(&api, &written[0]).await.unwrap(), written[..25]);

    remove(&api, &written[0]).await;
    assert_eq!(revisions(&api, &written[0]).await.unwrap()[1..], written[1..25]);
    restore(&api, &written[0], "", "").await.unwrap();
    assert_eq!(revisions(&api, &written[0]).await.unwrap()[1..], written[..24]);
}

#[tokio::test]
async fn a_deleted_post_frees_its_slug_and_comes_back_whole_while_the_slug_is_free() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let api = server.api();
    let post = Post { coauthor_ids: strings(&["bob"]), tags: strings(&["t"]), ..published("tea") };
    let post = api.create(post).await;
    api.blog().record_view(RecordViewRequest { post_id: post.id.clone() }).await.unwrap();
    remove(&api, &post).await;
    let other = api.create(published("tea")).await;
    assert_eq!(restore(&api, &post, "", "").await.reason(), "SLUG_TAKEN");
    remove(&api, &other).await;

    let (bob, tag) = (post_filter::By::AuthorId("bob".into()), post_filter::By::Tag("t".into()));
    let count = async |by: Option<&post_filter::By>, state| {
        list(&api, filter(by.cloned(), state), 1).await.unwrap().len()
    };
    for (by, deleted) in [(None, 2), (Some(&bob), 1), (Some(&tag), 1)] {
        assert_eq!(count(by, PostState::Deleted).await, deleted);
        assert_eq!(count(by, PostState::Visible).await, 0);
    }
    assert!(revisions(&api, &post).await.unwrap()[0].delete_time.is_some());

    let racing = join_all((0..4).map(|_| restore(&api, &post, "", ""))).await;
    let restored = get(&api, "tea", false).await.unwrap();
    assert!(racing.into_iter().all(|answer| answer.unwrap() == restored));
    let (etag, update_time) = ("3".into(), restored.update_time);
    assert_eq!(restored, Post { etag, update_time, view_count: 1, ..post });
    assert_eq!(count(None, PostState::Deleted).await, 1);
    assert_eq!(count(Some(&bob), PostState::Visible).await, 1);
}

#[tokio::test]
async fn a_post_that_was_deleted_30_days_ago_is_removed() {
    let deployment = Deployment::new().await;
    let mut server = deployment.serve().await;
    let api = server.api();
    let old = api.create(published("first")).await;
    let old = replace(&api, Post { slug: "31".into(), ..old }).await;
    let recent = api.create(published("29")).await;
    join_all([remove(&api, &old), remove(&api, &recent)]).await;
    for days in [31, 29] {
        let age = format!(
            "UPDATE post_revisions SET delete_time = now() - interval '{days} days'
             WHERE slug = '{days}' AND delete_time IS NOT NULL"
        );
        deployment.execute(&age).await;
    }

    server.restart().await;
    eventually("it is removed", async || deployment.count("onceward.post_revisions").await == 1)
        .await;

    assert_eq!(deployment.count("onceward.post_slugs").await, 0);
    assert_eq!(restore(&server.api(), &old, "", "").await.reason(), "NOT_FOUND");
    restore(&server.api(), &recent, "", "").await.unwrap();
}

#[tokio::test]
async fn a_former_slug_finds_its_post_unless_another_has_it() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let api = server.api();
    let rename =
        |post: &Post, slug: &str| replace(&api, Post { slug: slug.into(), ..post.clone() });
    let post = api.create(published("a")).await;
    rename(&post, "b").await;
    let post = rename(&post, "c").await;
    for slug in ["a", "b", "c"] {
        assert_eq!(get(&api, slug, false).await.unwrap(), post);
    }

    let draft = api.create(Post { published: false, ..published("a") }).await;
    assert_eq!(get(&api, "a", false).await.reason(), "NOT_FOUND");
    assert_eq!(restore(&api, &post, "1", "").await.reason(), "SLUG_TAKEN");
    let draft = rename(&draft, "d").await;
    assert_eq!(get(&api, "a", false).await.unwrap(), post);
    let other = replace(&api, Post { published: true, ..draft }).await;
    assert_eq!(get(&api, "a", false).await.unwrap(), other);

    remove(&api, &other).await;
    assert_eq!(get(&api, "a", false).await.unwrap(), post);
    remove(&api, &post).await;
    let post = restore(&api, &post, "2", "").await.unwrap();
    assert_eq!(get(&api, "c", false).await.unwrap().slug, "b");
    replace(&api, Post { published: false, ..post }).await;
    assert_eq!(get(&api, "a", false).await.reason(), "NOT_FOUND");
}

#[tokio::test]
async fn events_tell_of_restorations_and_carry_the_former_slug() {
    let deployment = Deployment::new().await;
    onceward::outbox::registry::activate(&deployment.pool, "webhook").await.unwrap();
    let server = deployment.serve().await;
    let api = server.api();
    let post = api.create(published("a")).await;
    replace(&api, Post { slug: "b".into(), ..post.clone() }).await;
    remove(&api, &post).await;
    restore(&api, &post, "1", "").await.unwrap();

    assert_eq!(
        waiting_events(&deployment, |post| [&*post.etag, &*post.former_slug].concat()).await,
        [
            "post.created 1",
            "post.published 1",
            "post.updated 2a",
            "post.deleted 3",
            "post.updated 4b",
            "post.restored 4b"
        ]
    );
}

/// These are the statements with which release 0.1.0 edits and deletes.
#[tokio::test]
async fn the_writes_of_a_server_that_knows_no_revisions_can_be_undone_too() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let api = server.api();
    let post = api.create(Post { coauthor_ids: strings(&["bob"]), ..published("a") }).await;
    let edit = "UPDATE onceward.posts SET slug = 'b', content = 'Coffee', version = 2,
                publish_time = '2020-01-01'";
    deployment.execute(edit).await;
    until_indexed(&deployment).await;
    let by_bob = filter(Some(post_filter::By::AuthorId("bob".into())), PostState::Visible);
    let search =
        SearchPostsRequest { query: "coffee".into(), filter: by_bob.clone(), ..Default::default() };
    assert_eq!(api.blog().search_posts(search).await.unwrap().get_ref().results.len(), 1);
    assert_eq!(list(&api, by_bob.clone(), 0).await.unwrap(), ["b"]);
    assert_eq!(get(&api, "a", false).await.unwrap().slug, "b");

    deployment.execute("DELETE FROM onceward.posts").await;
    until_indexed(&deployment).await;
    assert!(list(&api, by_bob, 0).await.unwrap().is_empty());
    assert_eq!(deployment.count("onceward.post_counts").await, 0);
    assert_eq!(restore(&api, &post, "1", "").await.unwrap().content, post.content);
}
