//! Metrics as Prometheus sees them.

use super::scrape::Scraper;
use crate::harness::*;

const CALLS: &str = "rpc_server_call_duration_seconds_count";
const POOL_WAITS: &str = "db_client_connection_wait_time_seconds_count";

#[tokio::test]
async fn calls_are_counted_by_method_code_and_fate_and_no_label_comes_from_a_caller() {
    let deployment = Deployment::new().await;
    let (server, metrics) = Scraper::serve(&deployment, &[]).await;
    let api = server.api();
    api.stock("tea", 100, 1).await;
    let order =
        async |key, count| api.shop().create_order(keyed(key, basket(&[("tea", count)]))).await;
    order("first", 1).await.unwrap();
    order("first", 1).await.unwrap();
    assert_eq!(order("first", 2).await.reason(), "IDEMPOTENCY_KEY_REUSED");
    assert_eq!(order("second", 1).await.reason(), "OUT_OF_STOCK");
    assert_eq!(api.raw("OrderService/MadeUp", &[], &[]).await.status().reason(), "UNKNOWN_METHOD");

    let method = r#"rpc_method="onceward.v1.OrderService/CreateOrder""#;
    metrics.until(CALLS, &[method, r#"rpc_response_status_code="OK""#], 2.0).await;
    metrics.until(CALLS, &[method, r#"onceward_reason="OUT_OF_STOCK""#], 1.0).await;
    metrics.until(CALLS, &[r#"rpc_method="_OTHER""#, r#"error_type="UNIMPLEMENTED""#], 1.0).await;
    for (fate, count) in [("executed", 2.0), ("replayed", 1.0), ("reused", 1.0)] {
        metrics.until("onceward_writes_total", &["/CreateOrder", fate], count).await;
    }
    assert!(metrics.sum("onceward_group_size_count", &["/CreateOrder"]).await >= 2.0);
    assert!(!metrics.text().await.contains("MadeUp"));
}

#[tokio::test]
async fn a_reads_wait_for_a_connection_is_measured_in_the_one_series_of_waits() {
    let deployment = Deployment::new().await;
    let (server, metrics) = Scraper::serve(&deployment, &[]).await;
    let api = server.api();
    api.stock("tea", 100, 1).await;
    let before = metrics.sum(POOL_WAITS, &[]).await;
    for _ in 0..50 {
        api.levels("tea").await;
    }
    assert!(metrics.sum(POOL_WAITS, &[]).await >= before + 50.0);
    assert_eq!(metrics.text().await.matches(POOL_WAITS).count(), 1);
}

#[tokio::test]
async fn gauges_show_waiting_messages_and_dead_letters() {
    let (deployment, receiver) = (Deployment::new().await, Receiver::start().await);
    deployment
        .execute(
            "INSERT INTO onceward.destinations VALUES ('elsewhere', 'infinity');
             INSERT INTO onceward.outbox (id, destination, type, resource, queue_time, due_time)
             SELECT gen_random_uuid(), 'elsewhere', 'post.published', '', now() - interval '1h', due
             FROM unnest(ARRAY[now(), now(), NULL]) AS due",
        )
        .await;
    let (_server, metrics) = Scraper::serve(&deployment, &receiver.flags()).await;
    let destination = [r#"destination="elsewhere""#];
    metrics.until("onceward_outbox_dead_letters", &destination, 1.0).await;
    metrics.until("onceward_outbox_waiting", &destination, 2.0).await;
    assert!(metrics.sum("onceward_outbox_oldest_age_seconds", &destination).await >= 3600.0);
}

#[tokio::test]
async fn bad_tokens_share_their_queries() {
    let deployment = Deployment::new().await;
    let (server, metrics) = Scraper::serve(&deployment, &[]).await;
    let channel = server.api().channel;
    let guess = async |number| {
        let mut api = Api::new(&server.url, &format!("onceward_{number}"));
        api.channel = channel.clone();
        assert_eq!(
            api.raw("BlogService/ListPosts", &[], &[]).await.status().reason(),
            "UNAUTHENTICATED"
        );
    };
    futures_util::future::join_all((0..1000).map(guess)).await;
    let queries = metrics.sum(POOL_WAITS, &[]).await;
    assert!((1.0..500.0).contains(&queries), "{queries} uses of the database");
}
