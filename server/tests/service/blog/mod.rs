//! BlogService.

mod editing;
mod hidden;
mod listing;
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
    let mut request = ListPostsRequest { filter, page_size, ..Default::default() };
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

/// Inserts visible posts that were all published in the same instant.
async fn insert_tied(deployment: &Deployment, count: usize, content_bytes: usize) {
    let sql = format!(
        "INSERT INTO onceward.posts (id, slug, title, content, is_published, publish_time)
         SELECT gen_random_uuid(), 'tied-' || n, 'Tied', repeat('x', {content_bytes}), true, '2020-01-01'
         FROM generate_series(1, {count}) AS n"
    );
    deployment.execute(&sql).await;
}
