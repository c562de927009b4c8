//! UpdateOrder, and the tracking of a fulfilment.

use std::time::{Duration, SystemTime};

use futures_util::future::join_all;

use super::*;

fn edit_of(order: &Order) -> Order {
    Order { id: order.id.clone(), ..Default::default() }
}

#[tokio::test]
async fn an_update_writes_what_its_mask_names_or_else_what_is_set() {
    let (deployment, _server, api) = open().await;
    let request = CreateOrderRequest { email: "ada@example.com".into(), ..basket(&[("mug", 1)]) };
    let order = place(&api, request).await.unwrap();

    let moved =
        Order { shipping_address: address("2 Hill Road"), total: usd(1), ..edit_of(&order) };
    let expected = Order { shipping_address: address("2 Hill Road"), version: 2, ..order.clone() };
    assert_eq!(update(&api, moved.clone(), &[]).await.unwrap(), expected);
    assert_eq!(update(&api, moved, &[]).await.unwrap(), expected, "no change, no version");

    let metadata = [("gift".into(), "yes".into())].into();
    let noted = Order { metadata, tracking: tracking("unnamed"), ..edit_of(&order) };
    let stored = update(&api, noted.clone(), &["email", "metadata"]).await.unwrap();
    let metadata = noted.metadata;
    assert_eq!(stored, Order { email: String::new(), metadata, version: 3, ..expected });
    assert_eq!(api.order(&order.id).await, stored);
    assert_eq!(deployment.count("onceward.outbox WHERE type LIKE '%order.updated'").await, 2);
}

#[tokio::test]
async fn of_many_updates_of_one_version_one_wins() {
    let (_deployment, _server, api) = open().await;
    let order = api.place(&[("mug", 1)]).await;
    let edit = |n| Order { email: format!("{n}@example.com"), version: 1, ..edit_of(&order) };

    let answers = join_all((0..8).map(|n| update(&api, edit(n), &[]))).await;

    let (won, lost): (Vec<_>, Vec<_>) = answers.into_iter().partition(Result::is_ok);
    assert_eq!(won.len(), 1);
    assert!(lost.iter().all(|it| it.reason() == "VERSION_MISMATCH" && it.fact("version") == "2"));
}

#[tokio::test]
async fn a_wrong_update_is_refused_by_field() {
    let (_deployment, _server, api) = open().await;
    let edit = edit_of(&api.place(&[("mug", 1)]).await);
    let link = |url: &str| {
        let tracking = Some(Tracking { url: url.into(), ..Default::default() });
        Order { tracking, ..edit.clone() }
    };

    assert_eq!(update(&api, edit.clone(), &["total"]).await.field(), "update_mask");
    for (field, order) in [
        ("order.id", Order::default()),
        ("order.email", Order { email: "a@example.com, b@example.com".into(), ..edit.clone() }),
        ("order.tracking.url", link("javascript:alert(1)")),
        ("order.tracking.url", link("https://example.com/\nPay again")),
    ] {
        assert_eq!(update(&api, order, &[]).await.field(), field);
    }
}

#[tokio::test]
async fn a_fulfilment_records_its_time_and_its_tracking_or_keeps_the_one_set_before() {
    let (_deployment, server, api) = open().await;
    for (given, kept) in [(tracking("given"), tracking("given")), (None, tracking("earlier"))] {
        let order = pay(&server, &api.place(&[("mug", 1)]).await.id).await;
        update(&api, Order { tracking: tracking("earlier"), ..edit_of(&order) }, &[])
            .await
            .unwrap();
        let before = SystemTime::now() - Duration::from_secs(1);

        let request = FulfillOrderRequest { order_id: order.id, tracking: given };
        let shipped = api.shop().fulfill_order(request).await.unwrap().into_inner();

        assert_eq!(shipped.tracking, kept);
        let time = SystemTime::try_from(shipped.fulfill_time.unwrap()).unwrap();
        assert!((before..before + PATIENCE).contains(&time));
        assert_eq!(api.order(&shipped.id).await, shipped);
    }
}
