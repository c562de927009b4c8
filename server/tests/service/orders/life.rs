//! Cancelling, fulfilling and expiring: stock comes back once, or not at all.

use futures_util::future::join_all;
use onceward_api::v1::*;

use crate::harness::*;

#[tokio::test]
async fn of_many_cancellations_one_wins_and_the_stock_comes_back_once() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let api = server.api();
    api.stock("mug", 900, 5).await;
    let order = api.place(&[("mug", 2), ("mug", 1)]).await;

    let cancel =
        async |_| api.shop().cancel_order(CancelOrderRequest { order_id: order.id.clone() }).await;
    let (won, lost): (Vec<_>, Vec<_>) =
        join_all((0..10).map(cancel)).await.into_iter().partition(Result::is_ok);

    assert_eq!(won.len(), 1);
    assert!(lost.iter().all(|refusal| refusal.fact("state") == "ORDER_STATE_CANCELLED"));
    assert_eq!(api.order(&order.id).await.version, 2);
    assert_eq!(api.levels("mug").await, (5, 0));
}

#[tokio::test]
async fn only_a_paid_order_is_fulfilled_and_that_ends_its_reservation() {
    let deployment = Deployment::new().await;
    let server = deployment.serve_with(&["--sandbox-payments"]).await;
    let api = server.api();
    api.stock("mug", 900, 5).await;
    let order_id = api.place(&[("mug", 2)]).await.id;
    let fulfill = async || {
        api.shop()
            .fulfill_order(FulfillOrderRequest { order_id: order_id.clone(), tracking: None })
            .await
    };
    assert_eq!(fulfill().await.reason(), "WRONG_ORDER_STATE");

    let payment = PayOrderRequest {
        order_id: order_id.clone(),
        payment_method: "pm_card_visa".into(),
        ..Default::default()
    };
    server.client().pay_order(payment).await.unwrap();
    let cancelled =
        api.shop().cancel_order(CancelOrderRequest { order_id: order_id.clone() }).await;
    assert_eq!(cancelled.fact("state"), "ORDER_STATE_PAID");

    assert_eq!(fulfill().await.unwrap().get_ref().state(), OrderState::Fulfilled);
    assert_eq!(api.levels("mug").await, (3, 0));
}

#[tokio::test]
async fn unpaid_orders_expire_once_under_two_replicas_and_racing_cancellations() {
    let deployment = Deployment::new().await;
    let flags = ["--order-expiry", "200ms"];
    let (first, _second) =
        (deployment.serve_with(&flags).await, deployment.serve_with(&flags).await);
    let api = first.api();
    api.stock("mug", 900, 300).await;
    let orders = join_all((0..250).map(|_| api.place(&[("mug", 1)]))).await;

    let mut cancelled = 0;
    for order in orders.into_iter().take(100) {
        let answer = api.shop().cancel_order(CancelOrderRequest { order_id: order.id }).await;
        cancelled += i64::from(answer.is_ok());
    }

    eventually("the rest expire", async || api.levels("mug").await == (300, 0)).await;
    let expired =
        format!("onceward.orders WHERE state = {} AND version = 2", OrderState::Expired as i32);
    assert_eq!(deployment.count(&expired).await, 250 - cancelled);
}

#[tokio::test]
async fn many_orders_that_turn_up_long_overdue_expire_without_pauses() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let api = server.api();
    api.stock("mug", 900, 1000).await;
    join_all((0..1000).map(|_| api.place(&[("mug", 1)]))).await;

    // They are due before the point where the server's last poll ended.
    let backdate = "UPDATE onceward.orders
        SET expire_time = (SELECT now() - make_interval(secs => 5400 + uuid_hash(id) % 1800))";
    deployment.execute(backdate).await;

    eventually("they all expire", async || api.levels("mug").await == (1000, 0)).await;
}

#[tokio::test]
async fn an_id_that_was_never_issued_is_not_found() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let get =
        async |id: &str| server.api().shop().get_order(GetOrderRequest { id: id.into() }).await;

    assert_eq!(get("17").await.reason(), "NOT_FOUND");
    assert_eq!(get(&uuid::Uuid::now_v7().to_string()).await.reason(), "NOT_FOUND");
    assert_eq!(get("").await.field(), "id");
}
