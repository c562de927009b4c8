//! The statements of a 0.1.0 server that is still running.

use sqlx::AssertSqlSafe;

use super::*;

/// Whether a statement runs. If not, it must have asked for an upgrade.
async fn is_allowed(deployment: &Deployment, sql: &str) -> bool {
    let error = sqlx::query(AssertSqlSafe(deployment.site.qualify(sql)))
        .execute(&deployment.pool)
        .await
        .err();
    error.inspect(|error| assert!(error.to_string().contains("upgrade"), "{error}")).is_none()
}

async fn old_server_can_change(deployment: &Deployment, id: &str) -> bool {
    let save = format!("UPDATE onceward.orders SET version = version + 1 WHERE id = '{id}'");
    is_allowed(deployment, &save).await
}

#[tokio::test]
async fn an_old_server_cannot_sell_an_archived_product_but_can_release_it() {
    let (deployment, _server, api) = open().await;
    let reserve = async |more: i32| {
        let moved = format!("available = available - {more}, reserved = reserved + {more}");
        is_allowed(&deployment, &format!("UPDATE onceward.products SET {moved}")).await
    };
    assert!(reserve(2).await);

    archive(&api, "mug", true).await;

    assert!(reserve(-1).await);
    assert!(!reserve(1).await);
}

#[tokio::test]
async fn an_old_server_changes_only_the_orders_that_it_knows_in_full() {
    let (deployment, server, api) = open().await;
    let plain = || basket(&[("mug", 1)]);
    let placed = async |request| place(&api, request).await.unwrap().id;

    let paid = pay(&server, &placed(plain()).await).await.id;
    assert!(old_server_can_change(&deployment, &paid).await);
    let own_refund = r#"version = version + 1, refunds = '[{"id": "r", "amount": 1, "state": 3}]'"#;
    deployment.execute(&format!("UPDATE onceward.orders SET {own_refund}")).await;
    assert!(old_server_can_change(&deployment, &paid).await);

    let refunded = refund(&server, &paid, 100).await.id;
    let adjustments = vec![adjustment(AdjustmentKind::Tax, "", 1)];
    let taxed = placed(CreateOrderRequest { adjustments, ..plain() }).await;
    let addressed =
        placed(CreateOrderRequest { shipping_address: address("Quay"), ..plain() }).await;
    let tracked =
        Order { id: placed(plain()).await, tracking: tracking("1Z"), ..Default::default() };
    let tracked = update(&api, tracked, &[]).await.unwrap().id;
    let cancelled = placed(plain()).await;
    api.shop().cancel_order(CancelOrderRequest { order_id: cancelled.clone() }).await.unwrap();
    for id in [refunded, taxed, addressed, tracked, cancelled] {
        assert!(!old_server_can_change(&deployment, &id).await);
    }
}

#[tokio::test]
async fn an_old_server_knows_the_type_of_only_the_events_that_it_can_deliver_in_full() {
    let (deployment, _server, api) = open().await;
    api.place(&[("mug", 1)]).await;
    let addressed =
        CreateOrderRequest { shipping_address: address("Quay"), ..basket(&[("mug", 1)]) };
    place(&api, addressed).await.unwrap();

    assert_eq!(deployment.count("onceward.outbox WHERE type LIKE 'order.%'").await, 1);
    let listed = deployment.run(&["outbox", "list"]).await.success();
    assert_eq!(listed.matches(" order.created").count(), 2, "{listed}");
}
