//! A property of every batch handler: a group gives the results that its members would get one at
//! a time, and leaves the same state.

use std::{fmt::Debug, time::Duration};

use onceward::{
    blog::{CreatePost, RecordView},
    orders::CreateOrder,
};
use onceward_api::v1::*;
use onceward_idempotency::BatchHandler;
use proptest::{collection::vec, prelude::*, sample::select};
use sqlx::AssertSqlSafe;

use crate::harness::*;

/// `state` is a query for one text, and `gist` leaves out what is new in each response.
async fn check<H: BatchHandler, G: PartialEq + Debug>(
    deployment: &Deployment,
    handler: H,
    request: impl Strategy<Value = H::Request>,
    state: &str,
    gist: impl Fn(H::Response) -> G,
) where
    H::Request: Clone + Debug,
{
    let run = async |requests: &[H::Request], group_size| {
        let mut transaction = deployment.pool.begin().await.unwrap();
        let mut results = Vec::new();
        for group in requests.chunks(group_size) {
            let inputs = group.iter().map(|request| handler.parse("1", request.clone()).unwrap());
            let answers = handler.run(&mut transaction, inputs.collect()).await.unwrap();
            results.extend(
                answers.into_iter().map(|r| r.map(&gist).map_err(|e| e.message().to_owned())),
            );
        }
        let state = sqlx::query_scalar(AssertSqlSafe(state)).fetch_one(&mut *transaction);
        let state: Option<String> = state.await.unwrap();
        transaction.rollback().await.unwrap();
        (results, state)
    };
    for requests in cases(vec(request, 1..80), 40) {
        assert_eq!(run(&requests, requests.len()).await, run(&requests, 1).await, "{requests:?}");
    }
}

#[tokio::test]
async fn a_group_of_orders_equals_one_at_a_time() {
    let deployment = Deployment::new().await;
    deployment
        .execute(
            "INSERT INTO onceward.products (sku, name, currency, price, available)
             VALUES ('a', 'A', 'USD', 1, 30), ('b', 'B', 'USD', 2, 45), ('c', 'C', 'EUR', 3, 3)",
        )
        .await;
    let line = (select(&["a", "a", "a", "b", "b", "b", "c", "unknown"]), 1..4);
    let request =
        (vec(line, 1..4), prop::option::weighted(0.2, 1..5_i64)).prop_map(|(lines, total)| {
            CreateOrderRequest { expected_total: total.and_then(usd), ..basket(&lines) }
        });
    let state = "SELECT string_agg((sku, available, reserved)::text, '' ORDER BY sku)
        || (SELECT count(*) FROM onceward.orders) FROM onceward.products";
    let handler = CreateOrder { expiry: Duration::from_secs(60) };

    check(&deployment, handler, request, state, |order| (order.lines, order.total)).await;
}

#[tokio::test]
async fn a_large_group_of_orders_sells_exactly_what_a_rival_has_left() {
    for (before, after) in [(100, 30), (30, 100), (150, 100)] {
        let deployment = Deployment::new().await;
        let server = deployment.serve().await;
        server.api().stock("mug", 900, before).await;
        let rival =
            deployment.hold(&format!("UPDATE onceward.products SET available = {after}")).await;
        let handler = CreateOrder { expiry: Duration::from_secs(60) };
        let baskets =
            (0..100).map(|_| handler.parse("1", basket(&[("mug", 1)])).unwrap()).collect();

        let mut transaction = deployment.pool.begin().await.unwrap();
        let (results, ()) = tokio::join!(handler.run(&mut transaction, baskets), async {
            deployment.until_blocked(1).await;
            rival.commit().await.unwrap();
        });
        transaction.commit().await.unwrap();

        assert_eq!(results.unwrap().iter().flatten().count() as i64, after);
        assert_eq!(server.api().levels("mug").await, (0, after));
        assert_eq!(deployment.count("onceward.orders").await, after);
    }
}

#[tokio::test]
async fn a_group_of_posts_equals_one_at_a_time() {
    let deployment = Deployment::new().await;
    let request = ("[a-e]", "[a-z]{4}", vec("[x-z]", 0..3)).prop_map(|(slug, title, tags)| {
        CreatePostRequest { post: Some(Post { title, tags, ..published(&slug) }) }
    });
    let state = "SELECT string_agg((slug, title, tags)::text, '' ORDER BY slug)
        || (SELECT count(*) FROM onceward.post_tags) FROM onceward.posts";

    check(&deployment, CreatePost, request, state, |post| (post.slug, post.title)).await;
}

#[tokio::test]
async fn a_group_of_views_equals_one_at_a_time() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let mut ids = vec!["unknown".to_owned()];
    for post in [published("a"), published("b"), Post { published: false, ..published("c") }] {
        ids.push(server.api().create(post).await.id);
    }
    let request = select(ids).prop_map(|post_id| RecordViewRequest { post_id });
    let state = "SELECT string_agg((slug, view_count)::text, '' ORDER BY slug) FROM onceward.posts";

    check(&deployment, RecordView, request, state, |response| response.view_count).await;
}
