//! CreateOrder.

use futures_util::future::join_all;
use onceward_api::v1::*;

use crate::harness::*;

#[tokio::test]
async fn an_order_keeps_the_prices_of_its_moment_and_reserves_its_stock() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let api = server.api();
    api.stock("mug", 900, 5).await;
    api.stock("pen", 150, 5).await;
    let request = CreateOrderRequest {
        email: "ada@example.com".into(),
        metadata: [("gift".into(), "\"yes\" 🎁".into())].into(),
        expected_total: usd(2850),
        ..basket(&[("mug", 2), ("pen", 1), ("mug", 1)])
    };

    let order = api.shop().create_order(request).await.unwrap().into_inner();
    api.stock("mug", 1, 0).await;

    assert_eq!(
        (order.state(), order.version, &order.total),
        (OrderState::PendingPayment, 1, &usd(2850))
    );
    assert_eq!((&*order.lines[0].name, &order.lines[0].unit_price), ("The mug", &usd(900)));
    assert_eq!(order.expire_time.unwrap().seconds - order.create_time.unwrap().seconds, 30 * 60);
    assert_eq!(api.order(&order.id).await, order);
    assert_eq!((api.levels("mug").await, api.levels("pen").await), ((2, 3), (4, 1)));
}

#[tokio::test]
async fn a_refused_order_says_why_and_reserves_nothing() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let api = server.api();
    api.stock("mug", 900, 5).await;
    api.stock("pen", 150, 5).await;
    api.stock("gem", i64::MAX, 5).await;
    api.stock("yen", 1, 5).await;
    deployment.execute("UPDATE onceward.products SET currency = 'JPY' WHERE sku = 'yen'").await;
    let place = async |request| api.shop().create_order(request).await;

    let together = place(basket(&[("pen", 1), ("mug", 3), ("mug", 3)])).await;
    assert_eq!(together.reason(), "OUT_OF_STOCK");
    assert_eq!([together.fact("sku"), together.fact("available")], ["mug", "5"]);
    assert_eq!(together.status().metadata().get("grpc-retry-pushback-ms").unwrap(), "-1");

    let stale = CreateOrderRequest { expected_total: usd(100), ..basket(&[("pen", 1)]) };
    assert_eq!(place(stale).await.fact("total"), "150");
    assert_eq!(place(basket(&[("pen", 1), ("cup", 1)])).await.reason(), "NOT_FOUND");
    assert_eq!(place(basket(&[("pen", 1), ("yen", 1)])).await.reason(), "MIXED_CURRENCIES");
    assert_eq!(place(basket(&[("pen", 1), ("gem", 1)])).await.reason(), "AMOUNT_TOO_LARGE");
    assert_eq!(api.levels("pen").await, (5, 0));
    assert_eq!(deployment.count("onceward.orders").await, 0);
}

#[tokio::test]
async fn an_invalid_order_is_refused_by_field() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let mug = || basket(&[("mug", 1)]);
    let noted =
        |note: String| CreateOrderRequest { metadata: [("n".into(), note)].into(), ..mug() };
    let mailed = |email: &str| CreateOrderRequest { email: email.into(), ..mug() };

    for (field, request) in [
        ("customer_id", CreateOrderRequest { customer_id: String::new(), ..mug() }),
        ("lines", basket(&[])),
        ("lines", basket(&[("mug", 1); 251])),
        ("lines[1].quantity", basket(&[("mug", 1), ("mug", -1)])),
        ("lines[0].sku", basket(&[("\0", 1)])),
        ("metadata", noted("x".repeat(64 * 1024))),
        ("metadata", noted("\0".into())),
        ("email", mailed("ada")),
        ("email", mailed("ada@example.com\r\nBcc: eve@example.com")),
        ("email", mailed("\"a\r\nBcc: eve\"@example.com")),
        ("email", mailed("ada@example.com, eve@example.com")),
    ] {
        assert_eq!(server.api().shop().create_order(request).await.field(), field);
    }
}

#[tokio::test]
async fn baskets_in_opposite_orders_do_not_deadlock() {
    let deployment = Deployment::new().await;
    let (first, second) = (deployment.serve().await, deployment.serve().await);
    let apis = [first.api(), second.api()];
    let baskets = [[("a", 1), ("b", 1)], [("b", 1), ("a", 1)]];
    for sku in ["a", "b"] {
        apis[0].stock(sku, 1, 200).await;
    }

    let buy_and_cancel = async |n: usize| {
        let order_id = apis[n % 2].place(&baskets[n % 2]).await.id;
        if n.is_multiple_of(4) {
            apis[1].shop().cancel_order(CancelOrderRequest { order_id }).await.unwrap();
        }
    };
    join_all((0..200).map(buy_and_cancel)).await;

    assert_eq!((apis[0].levels("a").await, apis[0].levels("b").await), ((50, 150), (50, 150)));
}
