//! UpsertPost, UpdatePost and DeletePost.

use futures_util::future::join_all;

use super::*;
use crate::harness::mask;

fn upsert_of(post: Post) -> UpsertPostRequest {
    UpsertPostRequest { post: Some(post), ..Default::default() }
}

/// The post, and what the upsert says it did.
async fn upsert(api: &Api, request: UpsertPostRequest) -> Result<(Post, String), Status> {
    let (metadata, post, _) = api.blog().upsert_post(request).await?.into_parts();
    Ok((post, metadata.get("onceward-change").unwrap().to_str().unwrap().into()))
}

async fn update(api: &Api, post: Post, paths: &[&str]) -> Result<Post, Status> {
    let request = UpdatePostRequest { post: Some(post), update_mask: mask(paths) };
    Ok(api.blog().update_post(request).await?.into_inner())
}

#[tokio::test]
async fn a_hundred_simultaneous_upserts_make_one_post() {
    let deployment = Deployment::new().await;
    let (first, second) = (deployment.serve().await, deployment.serve().await);
    let apis = [first.api(), second.api()];

    let upserts = apis.iter().cycle().take(100).map(|api| upsert(api, upsert_of(published("a"))));
    let (posts, changes): (Vec<_>, Vec<_>) =
        join_all(upserts).await.into_iter().map(Result::unwrap).unzip();

    assert!(posts.iter().all(|post| *post == posts[0]), "an upsert of the same changes nothing");
    assert_eq!(changes.iter().filter(|change| *change == "created").count(), 1);
    assert_eq!(changes.iter().filter(|change| *change == "unchanged").count(), 99);
    assert_eq!(deployment.count("onceward.posts").await, 1);
}

#[tokio::test]
async fn an_upsert_writes_what_its_mask_names_and_respects_another_source() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let api = server.api();
    let stored = api.create(Post { featured: true, source: "mine".into(), ..published("a") }).await;
    let edited =
        |source: &str| Post { content: "New".into(), source: source.into(), ..published("a") };

    let masked = UpsertPostRequest { update_mask: mask(&["content"]), ..upsert_of(edited("mine")) };
    let (post, change) = upsert(&api, masked).await.unwrap();
    assert_eq!((&*change, &*post.content, post.featured), ("updated", "New", true));
    assert_ne!((&post.etag, post.update_time), (&stored.etag, stored.update_time));
    assert_eq!(get(&api, "a", false).await.unwrap(), post);

    assert_eq!(upsert(&api, upsert_of(edited("theirs"))).await.reason(), "SLUG_TAKEN");
    let forced = UpsertPostRequest { overwrite: true, ..upsert_of(edited("theirs")) };
    let (post, _) = upsert(&api, forced).await.unwrap();
    assert_eq!(
        (&*post.source, post.featured, post.publish_time),
        ("theirs", false, stored.publish_time)
    );
}

#[tokio::test]
async fn an_update_writes_the_masked_fields_or_else_those_that_are_set() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let api = server.api();
    let post = api.create(Post { summary: "Short".into(), ..published("a") }).await;
    api.create(published("taken")).await;
    let titled =
        |title: &str| Post { id: post.id.clone(), title: title.into(), ..Default::default() };

    let implied = update(&api, titled("One"), &[]).await.unwrap();
    assert_eq!((&*implied.title, &*implied.summary, &*implied.slug), ("One", "Short", "a"));
    let masked = update(&api, titled("Two"), &["summary", "view_count"]).await.unwrap();
    assert_eq!((&*masked.title, &*masked.summary, &masked.content), ("One", "", &post.content));
    let replaced = update(&api, titled("Three"), &["*"]).await.unwrap();
    assert_eq!((&*replaced.slug, &*replaced.content, replaced.published), ("three", "", false));

    assert_eq!(update(&api, titled("x"), &["titel"]).await.field(), "update_mask");
    assert_eq!(update(&api, titled(""), &["title"]).await.field(), "post.title");
    assert_eq!(update(&api, titled("Taken"), &["*"]).await.reason(), "SLUG_TAKEN");
    assert_eq!(get(&api, "three", true).await.unwrap(), replaced);
}

#[tokio::test]
async fn a_retried_success_replays_rather_than_meeting_its_own_etag_or_deletion() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let (api, client) = (server.api(), server.client());
    let post = api.create(published("a")).await;
    let edit = UpdatePostRequest {
        post: Some(Post { title: "New".into(), ..post.clone() }),
        update_mask: None,
    };

    let edited = client.update_post(edit.clone()).key("edit").await.unwrap().message;
    assert_eq!(client.update_post(edit.clone()).key("edit").await.unwrap().message, edited);
    assert_eq!(api.blog().update_post(edit).await.fact("etag"), edited.etag);

    let delete =
        |etag: &str| DeletePostRequest { id: post.id.clone(), etag: etag.into(), purge: false };
    assert_eq!(api.blog().delete_post(delete(&post.etag)).await.reason(), "ETAG_MISMATCH");
    client.delete_post(delete(&edited.etag)).key("delete").await.unwrap();
    assert!(client.delete_post(delete(&edited.etag)).key("delete").await.unwrap().replayed);
    assert_eq!(api.blog().delete_post(delete("")).await.reason(), "NOT_FOUND");
}

#[tokio::test]
async fn publishing_with_no_time_keeps_the_posts_time_or_else_means_now() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let api = server.api();
    let draft = |slug, publish_time| Post { published: false, publish_time, ..published(slug) };
    let publish = async |draft: Post| {
        let post = Post { id: api.create(draft).await.id, published: true, ..Default::default() };
        update(&api, post, &["published", "publish_time"]).await.unwrap()
    };

    assert_eq!(publish(draft("dated", at(1000))).await.publish_time, at(1000));
    let undated = publish(draft("undated", None)).await;
    assert_eq!(undated.publish_time, undated.update_time);
    assert_eq!(list(&api, None, 0).await.unwrap(), ["undated", "dated"]);
}

#[tokio::test]
async fn the_tag_filter_follows_every_edit() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let api = server.api();
    let tagged = async |tag: &str, state| {
        list(&api, filter(Some(post_filter::By::Tag(tag.into())), state), 0).await.unwrap().len()
    };
    let tags = |tags: &[&str]| tags.iter().map(|&tag| tag.to_owned()).collect();
    let post = api.create(Post { tags: tags(&["x", "y", "x"]), ..published("a") }).await;
    let post = Post { etag: String::new(), ..post };
    assert_eq!(tagged("x", PostState::Visible).await, 1);

    update(&api, Post { tags: tags(&["y", "z"]), ..post.clone() }, &["tags"]).await.unwrap();
    assert_eq!(
        (tagged("x", PostState::Visible).await, tagged("z", PostState::Visible).await),
        (0, 1)
    );
    update(&api, Post { publish_time: tomorrow(), ..post.clone() }, &["publish_time"])
        .await
        .unwrap();
    assert_eq!(
        (tagged("y", PostState::Visible).await, tagged("y", PostState::Scheduled).await),
        (0, 1)
    );
    update(&api, Post { published: false, ..post.clone() }, &["published"]).await.unwrap();
    assert_eq!(
        (tagged("y", PostState::Scheduled).await, tagged("y", PostState::Draft).await),
        (0, 1)
    );

    api.blog().delete_post(DeletePostRequest { id: post.id, ..Default::default() }).await.unwrap();
    assert_eq!(deployment.count("onceward.post_tags").await, 0);
}
