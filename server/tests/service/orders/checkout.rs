//! Adjustments and the shipping address.

use onceward_api::v1::AdjustmentKind::*;

use super::*;

fn adjusted(adjustments: &[(AdjustmentKind, i64)]) -> CreateOrderRequest {
    let adjustments = adjustments.iter().map(|&(kind, cents)| adjustment(kind, "", cents));
    CreateOrderRequest { adjustments: adjustments.collect(), ..basket(&[("mug", 2)]) }
}

#[tokio::test]
async fn the_total_has_the_adjustments_and_is_what_is_expected_stored_and_charged() {
    let (deployment, server, api) = open().await;
    let request = |expected| CreateOrderRequest {
        expected_total: usd(expected),
        shipping_address: address("1 Quay Street"),
        ..adjusted(&[(Shipping, 500), (Tax, 0), (Fee, 30), (Discount, -200)])
    };

    assert_eq!(place(&api, request(1800)).await.fact("total"), "2130");
    let order = place(&api, request(2130)).await.unwrap();

    assert_eq!((&order.subtotal, &order.total), (&usd(1800), &usd(2130)));
    assert_eq!(order.adjustments, request(0).adjustments);
    assert_eq!(order.shipping_address, address("1 Quay Street"));
    assert_eq!(api.order(&order.id).await, order);
    pay(&server, &order.id).await;
    assert_eq!(deployment.count("onceward_sandbox.intents WHERE amount = 2130").await, 1);
}

#[tokio::test]
async fn a_discount_can_make_an_order_free_but_not_less() {
    let (_deployment, server, api) = open().await;

    assert_eq!(place(&api, adjusted(&[(Discount, -1801)])).await.field(), "adjustments");
    let huge = [(Fee, i64::MAX), (Discount, i64::MIN), (Discount, i64::MIN)];
    assert_eq!(place(&api, adjusted(&huge)).await.field(), "adjustments");
    assert_eq!(place(&api, adjusted(&[(Fee, i64::MAX)])).await.reason(), "AMOUNT_TOO_LARGE");
    assert_eq!(api.levels("mug").await, (1000, 0));

    let free = place(&api, adjusted(&[(Discount, -1900), (Shipping, 100)])).await.unwrap();
    assert_eq!(free.total, usd(0));
    assert_eq!(pay(&server, &free.id).await.state(), OrderState::Paid);
}

#[tokio::test]
async fn a_wrong_adjustment_or_address_is_refused_by_field() {
    let (_deployment, _server, api) = open().await;
    let with = |adjustment| CreateOrderRequest { adjustments: vec![adjustment], ..adjusted(&[]) };
    let to = |address| CreateOrderRequest { shipping_address: Some(address), ..adjusted(&[]) };
    let (fee, home) = (|| adjustment(Fee, "", 1), || address("1 Quay Street").unwrap());

    for (field, request) in [
        ("adjustments", adjusted(&[(Fee, 1); 51])),
        ("adjustments[1].kind", adjusted(&[(Fee, 1), (Unspecified, 1)])),
        ("adjustments[0].kind", with(Adjustment { kind: 99, ..fee() })),
        ("adjustments[0].label", with(adjustment(Fee, &"x".repeat(256), 1))),
        ("adjustments[0].amount", with(Adjustment { amount: None, ..fee() })),
        ("adjustments[0].amount.minor_units", adjusted(&[(Tax, -1)])),
        ("adjustments[0].amount.minor_units", adjusted(&[(Discount, 1)])),
        ("shipping_address.recipient", to(Address { recipient: "a\0".into(), ..home() })),
        ("shipping_address.lines", to(Address { lines: vec!["x".into(); 11], ..home() })),
        ("shipping_address.lines[0]", to(address(&"x".repeat(256)).unwrap())),
        ("shipping_address.country_code", to(Address { country_code: "gb".into(), ..home() })),
    ] {
        assert_eq!(place(&api, request).await.field(), field);
    }
    let amount = Some(Money { currency_code: "EUR".into(), minor_units: 1 });
    let mixed = place(&api, with(Adjustment { amount, ..fee() })).await;
    assert_eq!((mixed.reason(), mixed.fact("adjustment")), ("MIXED_CURRENCIES".into(), "0".into()));
}

#[tokio::test]
async fn orders_of_one_group_each_keep_their_own_address_and_adjustments() {
    let (_deployment, _server, api) = open().await;
    let request = |n: i64| CreateOrderRequest {
        shipping_address: address(&format!("{n} Quay Street")).filter(|_| n % 2 == 0),
        ..adjusted(&[(Fee, n)][..usize::from(n % 3 == 0)])
    };

    let placing = (0..30).map(|n| place(&api, request(n)));
    for (n, order) in (0..).zip(futures_util::future::try_join_all(placing).await.unwrap()) {
        assert_eq!(order.shipping_address, request(n).shipping_address);
        assert_eq!(api.order(&order.id).await, order);
    }
}
