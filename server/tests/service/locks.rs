//! A row that is locked from outside holds up only the calls that need it.

use futures_util::future::join_all;
use onceward_api::v1::*;
use tokio::task::JoinSet;

use crate::harness::*;

/// More than the pool has connections.
const WAITING: usize = 20;

#[tokio::test]
async fn calls_for_a_locked_product_and_post_wait_and_all_others_go_on() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let api = server.api();
    for sku in ["free", "locked"] {
        api.stock(sku, 100, 1000).await;
    }
    let (free, locked) =
        (api.create(published("free")).await, api.create(published("locked")).await);
    let lock = deployment
        .hold(
            "WITH product AS (UPDATE onceward.products SET price = 200 WHERE sku = 'locked')
             UPDATE onceward.posts SET title = 'Locked' WHERE slug = 'locked'",
        )
        .await;

    // The client retries for as long as the lock is held.
    let (client, mut waiting) = (server.client().with_deadline(PATIENCE), JoinSet::new());
    for _ in 0..WAITING {
        let order = client.create_order(basket(&[("free", 1), ("locked", 1)]));
        waiting.spawn(async { assert_eq!(order.await.unwrap().total, usd(300)) });
        let restock = client.adjust_stock(AdjustStockRequest {
            sku: "locked".into(),
            delta: 1,
            expected_available: None,
        });
        waiting.spawn(async { drop(restock.await.unwrap()) });
        let view = client.record_view(RecordViewRequest { post_id: locked.id.clone() });
        waiting.spawn(async { drop(view.await.unwrap()) });
    }
    deployment.until_blocked(1).await;

    // These are not retried, so none may fail.
    let others = (0..WAITING).map(async |_| {
        api.place(&[("free", 1)]).await;
        api.shop()
            .adjust_stock(AdjustStockRequest {
                sku: "free".into(),
                delta: 1,
                expected_available: None,
            })
            .await
            .unwrap();
        api.blog().record_view(RecordViewRequest { post_id: free.id.clone() }).await.unwrap();
        api.levels("locked").await;
    });
    join_all(others).await;
    assert!(waiting.try_join_next().is_none());

    lock.commit().await.unwrap();
    waiting.join_all().await;
    let count = WAITING as i64;
    assert_eq!(
        (api.levels("free").await, api.levels("locked").await),
        ((1000 - count, 2 * count), (1000, count))
    );
}

#[tokio::test]
async fn orders_expire_behind_those_of_a_locked_product() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let api = server.api();
    for sku in ["free", "locked"] {
        api.stock(sku, 100, 1000).await;
    }
    // More than one batch of them.
    join_all((0..120).map(|_| api.place(&[("free", 1), ("locked", 1)]))).await;
    let behind = api.place(&[("free", 1)]).await;
    let lock =
        deployment.hold("SELECT FROM onceward.products WHERE sku = 'locked' FOR UPDATE").await;
    deployment.execute("UPDATE onceward.orders SET expire_time = create_time").await;

    eventually("it expires", async || api.order(&behind.id).await.state() == OrderState::Expired)
        .await;
    assert_eq!(api.levels("free").await, (880, 120));
    lock.rollback().await.unwrap();
    eventually("the rest expire", async || api.levels("locked").await == (1000, 0)).await;
}
