//! Stored orders, under the features that came after them.

use super::*;

#[tokio::test]
async fn a_stored_order_is_found_by_email_paid_shipped_and_refunded() {
    let upgraded = Upgraded::serve(&["--sandbox-payments"]).await;
    let (api, client) = (&upgraded.api, upgraded.server.client());
    let by = Some(list_orders_request::By::Email("åda@Example.com".into()));
    let found = api.shop().list_orders(ListOrdersRequest { by, ..Default::default() }).await;
    let id = found.unwrap().into_inner().orders.remove(0).id;

    let payment_method = "pm_card_visa".into();
    let payment = PayOrderRequest { order_id: id.clone(), payment_method, ..Default::default() };
    client.pay_order(payment).await.unwrap();
    let shipment = FulfillOrderRequest { order_id: id.clone(), tracking: tracking("1Z") };
    client.fulfill_order(shipment).await.unwrap();
    assert_eq!(api.levels("mug").await, (94, 4));
    let restock = vec![RestockItem { sku: "mug".into(), quantity: 1 }];
    let refund = RefundOrderRequest { order_id: id, restock, ..Default::default() };
    let order = client.refund_order(refund).await.unwrap().message;

    assert_eq!((order.state(), order.refunded), (OrderState::Refunded, usd(900)));
    assert!(order.pay_time.is_some() && order.fulfill_time.is_some());
    assert_eq!(api.levels("mug").await, (95, 4));
}

#[tokio::test]
async fn a_stored_payment_is_refunded_and_its_stock_returns() {
    let upgraded = Upgraded::serve(&["--sandbox-payments"]).await;
    let order_id = Call::with_key("pay").request["orderId"].as_str().unwrap().into();

    let refund = RefundOrderRequest { order_id, ..Default::default() };
    let order = upgraded.server.client().refund_order(refund).await.unwrap().message;

    assert_eq!((order.state(), order.pay_time), (OrderState::Refunded, None));
    assert_eq!(upgraded.api.levels("mug").await, (95, 4));
}

#[tokio::test]
async fn a_customer_is_erased_from_stored_orders_answers_and_messages() {
    let upgraded = Upgraded::serve(&["--sandbox-payments"]).await;
    let Upgraded { api, deployment, .. } = &upgraded;
    let erase = async || {
        api.shop().erase_customer(EraseCustomerRequest { customer_id: "ada".into() }).await
    };
    assert_eq!(erase().await.reason(), "CUSTOMER_UNSETTLED");
    let resolve = ["key", "resolve", "storefront", "unsent-refund", "did-not-happen"];
    deployment.run(&resolve).await.success();
    let refunds = "onceward_idempotency.leases WHERE method LIKE '%/RefundOrder'";
    eventually("the refunds settle", async || deployment.count(refunds).await == 0).await;

    assert_eq!(erase().await.unwrap().get_ref().order_count, 6);

    for copies in [
        "onceward.orders WHERE customer_id = 'ada' OR email <> '' OR metadata IS NOT NULL",
        "onceward.outbox WHERE position('@example.com'::bytea IN resource) > 0",
        "onceward_idempotency.keys WHERE position('@example.com'::bytea IN body) > 0",
    ] {
        assert_eq!(deployment.count(copies).await, 0, "{copies}");
    }
    assert_eq!(Call::with_key("pay").send(api).await.status().reason(), "ANSWER_ERASED");
    let other = Call::with_key("place-charged");
    assert_eq!(other.decode(&other.send(api).await)["customerId"], "ben");
}
