//! BlogService.

mod counts;
mod editing;
mod hidden;
mod listing;
mod purge;
mod ranges;
mod revisions;
mod search;
mod streaming;
mod tags;
mod writing;

use std::time::{Duration, SystemTime};

use onceward_api::v1::{get_post_request::By, *};
use prost_types::Timestamp;
use tonic::Status;

use crate::harness::*;

fn at(seconds: i64) -> Option<Timestamp> {
    Some(Timestamp { seconds, nanos: 0 })
}

fn tomorrow() -> Option<Timestamp> {
    Some((SystemTime::now() + Duration::from_secs(24 * 3600)).into())
}

fn filter(by: Option<post_filter::By>, state: PostState) -> Option<PostFilter> {
    Some(PostFilter { by, state: state.into(), ..Default::default() })
}

async fn get(api: &Api, slug: &str, include_hidden: bool) -> Result<Post, Status> {
    let request = GetPostRequest { by: Some(By::Slug(slug.into())), include_hidden };
    Ok(api.blog().get_post(request).await?.into_inner())
}

/// The slugs of a whole listing, page after page.
async fn list(
    api: &Api,
    filter: Option<PostFilter>,
    page_size: i32,
) -> Result<Vec<String>, Status> {
    pages(api, ListPostsRequest { filter, page_size, ..Default::default() }).await
}

async fn pages(api: &Api, mut request: ListPostsRequest) -> Result<Vec<String>, Status> {
    let mut slugs = Vec::new();
    loop {
        let page = api.blog().list_posts(request.clone()).await?.into_inner();
        assert!(!page.posts.is_empty() || request.page_token.is_empty(), "the last page is known");
        slugs.extend(page.posts.into_iter().map(|post| post.slug));
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            return Ok(slugs);
        }
    }
}

async fn stream(
    api: &Api,
    request: StreamPostsRequest,
) -> Result<Vec<StreamPostsResponse>, Status> {
    let mut stream = api.blog().stream_posts(request).await?.into_inner();
    let mut batches = Vec::new();
    while let Some(batch) = stream.message().await? {
        batches.push(batch);
    }
    Ok(batches)
}

fn slugs(batches: &[StreamPostsResponse]) -> Vec<String> {
    batches.iter().flat_map(|batch| &batch.posts).map(|post| post.slug.clone()).collect()
}

/// Writes every field of a post, whatever has happened to it since it was read.
async fn replace(api: &Api, post: Post) -> Post {
    let post = Some(Post { etag: String::new(), ..post });
    let update_mask = Some(prost_types::FieldMask { paths: vec!["*".into()] });
    api.blog().update_post(UpdatePostRequest { post, update_mask }).await.unwrap().into_inner()
}

async fn remove(api: &Api, post: &Post) {
    let request = DeletePostRequest { id: post.id.clone(), ..Default::default() };
    api.blog().delete_post(request).await.unwrap();
}

fn strings(texts: &[&str]) -> Vec<String> {
    texts.iter().map(|&text| text.into()).collect()
}

async fn until_indexed(deployment: &Deployment) {
    let waiting = "onceward.post_indexer WHERE backfill_after IS NOT NULL
        OR EXISTS (SELECT FROM onceward.post_index_queue WHERE due_time <= now())";
    eventually("the posts are indexed", async || deployment.count(waiting).await == 0).await;
}

/// No post is indexed until this is dropped.
async fn pause_indexing(deployment: &Deployment) -> sqlx::PgTransaction<'static> {
    deployment.hold("SELECT FROM onceward.post_indexer FOR UPDATE").await
}

/// Inserts visible posts that were all published in the same instant.
async fn insert_tied(deployment: &Deployment, count: usize, content_bytes: usize) {
    let sql = format!(
        "INSERT INTO onceward.posts (id, slug, title, content, is_published, publish_time)
         SELECT gen_random_uuid(), 'tied-' || n, 'Tied', repeat('x', {content_bytes}), true, '2020-01-01'
         FROM generate_series(1, {count}) AS n"
    );
    deployment.execute(&sql).await;
}

/// The type of each waiting event, with what `describe` says of its post.
async fn waiting_events(deployment: &Deployment, describe: fn(Post) -> String) -> Vec<String> {
    let sql = "SELECT ltrim(type, '+'), resource FROM outbox ORDER BY id";
    let events: Vec<(String, Vec<u8>)> =
        sqlx::query_as(sql).fetch_all(&deployment.pool).await.unwrap();
    let post = |resource: &[u8]| prost::Message::decode(resource).unwrap();
    events.iter().map(|(kind, resource)| format!("{kind} {}", describe(post(resource)))).collect()
}
