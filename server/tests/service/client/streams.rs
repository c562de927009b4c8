//! A stream of posts goes on where it was.

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, future::join_all};
use onceward_client::{Code, PostStream, v1::*};

use super::Shop;
use crate::harness::{Direction, published};

const POSTS: usize = 24;

/// Makes far more content than flow control lets a server send ahead. Returns the slugs in order.
async fn publish(shop: &Shop) -> Vec<String> {
    let api = shop.server.api();
    let slugs: Vec<_> = (0..POSTS).map(|age| format!("post-{age:02}")).collect();
    join_all(slugs.iter().zip(0..).map(|(slug, age)| {
        let publish_time = Some(prost_types::Timestamp { seconds: 1_000_000 - age, nanos: 0 });
        api.create(Post { content: "x".repeat(500_000), publish_time, ..published(slug) })
    }))
    .await;
    slugs
}

fn everything() -> StreamPostsRequest {
    StreamPostsRequest { view: PostView::Full.into(), ..Default::default() }
}

async fn take(posts: &mut PostStream, count: usize) -> Vec<String> {
    posts.take(count).map_ok(|post| post.slug).try_collect().await.unwrap()
}

#[tokio::test]
async fn a_stream_resumes_after_a_broken_connection_and_a_restart() {
    let mut shop = Shop::open().await;
    let slugs = publish(&shop).await;
    let mut posts = shop.client().stream_posts(everything());
    shop.proxy.lose_next(Direction::ToClient, "About post-06");
    let mut seen = take(&mut posts, 10).await;
    shop.server.restart().await;
    seen.extend(take(&mut posts, usize::MAX).await);
    assert_eq!(seen, slugs);
}

#[tokio::test]
async fn streams_that_nobody_reads_block_no_other_call_of_the_client() {
    let shop = Shop::open().await;
    let slugs = publish(&shop).await;
    let client = shop.server.client();
    let mut stalled = Vec::new();
    for _ in 0..5 {
        let mut posts = client.stream_posts(everything());
        take(&mut posts, 1).await;
        stalled.push(posts);
    }
    assert_eq!(take(&mut client.stream_posts(everything()), usize::MAX).await, slugs);
}

#[tokio::test]
async fn a_stream_that_cannot_go_on_ends_with_one_error() {
    let shop = Shop::open().await;
    let refused = StreamPostsRequest { resume_token: "nonsense".into(), ..everything() };
    let items: Vec<_> = shop.client().stream_posts(refused).collect().await;
    assert!(matches!(&items[..], [Err(error)] if error.code() == Code::InvalidArgument));

    shop.proxy.filter(|_, _| false);
    let client = shop.client().with_deadline(Duration::from_millis(300));
    let items: Vec<_> = client.stream_posts(everything()).collect().await;
    assert!(matches!(&items[..], [Err(error)] if !error.outcome_unknown()));
}
