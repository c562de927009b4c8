//! Items that go back on sale with a refund.

use futures_util::future::join_all;
use onceward_api::v1::*;
use tonic::Status;
use uuid::Uuid;

use super::{
    provider::{Call, Fault},
    till::*,
};
use crate::harness::{Api, Refusal, keyed, usd};

/// All that the shop has.
const BOUGHT: i64 = 5;

/// Buys all of a product, on two lines. Returns the order's id and the SKU.
async fn buy(till: &Till, price: i64) -> (String, String) {
    let sku = till.api.stock(&Uuid::new_v4().to_string(), price, BOUGHT).await.sku;
    let id = till.api.place(&[(&sku, 2), (&sku, 3)]).await.id;
    till.api.pay(&id, &id, VISA).await.unwrap();
    (id, sku)
}

impl Api {
    async fn take_back(
        &self,
        key: &str,
        id: &str,
        cents: Option<i64>,
        items: &[(&str, i32)],
    ) -> Result<Order, Status> {
        let item = |&(sku, quantity): &(&str, i32)| RestockItem { sku: sku.into(), quantity };
        let request = RefundOrderRequest {
            order_id: id.into(),
            amount: cents.and_then(usd),
            restock: items.iter().map(item).collect(),
            ..Default::default()
        };
        Ok(self.shop().refund_order(keyed(key, request)).await?.into_inner())
    }
}

#[tokio::test]
async fn items_restocked_before_fulfilment_are_neither_shipped_nor_returned_again() {
    let till = Till::open(&NO_RECOVERY).await;
    for (is_fulfilled, levels) in [(true, (2, 0)), (false, (BOUGHT, 0))] {
        let (id, sku) = buy(&till, 200).await;
        for _ in 0..2 {
            till.api.take_back(&sku, &id, Some(400), &[(&sku, 2)]).await.unwrap();
            assert_eq!(till.api.levels(&sku).await, (2, 3));
        }
        if is_fulfilled {
            till.api.fulfil(&id).await.unwrap();
        }
        till.api.refund(&format!("rest {id}"), &id, None).await.unwrap();
        assert_eq!(till.api.levels(&sku).await, levels);
    }
}

#[tokio::test]
async fn racing_refunds_restock_no_more_than_was_bought() {
    let till = Till::open(&NO_RECOVERY).await;
    let replica = till.replica(&NO_RECOVERY).await;
    let apis = [till.api.clone(), replica.api()];
    let (id, sku) = buy(&till, 200).await;
    till.api.fulfil(&id).await.unwrap();
    let answers = join_all((0..12).map(async |n| {
        let key = format!("return {n}");
        persist(async || apis[n % 2].take_back(&key, &id, Some(10), &[(&sku, 1)]).await).await
    }))
    .await;
    let refused =
        Vec::from_iter(answers.iter().filter(|answer| answer.is_err()).map(Refusal::reason));
    assert_eq!(refused, ["RESTOCK_TOO_LARGE"; 7]);
    assert_eq!(till.api.levels(&sku).await, (BOUGHT, 0));
    assert_eq!(till.provider.ledger(&id).await.refunds, [10; 5]);
}

#[tokio::test]
async fn a_pending_refund_holds_its_items_and_a_failed_one_gives_them_up() {
    let till = Till::open(&NO_RECOVERY).await;
    let (id, sku) = buy(&till, 200).await;
    let take_back =
        async |key, quantity| till.api.take_back(key, &id, Some(10), &[(&sku, quantity)]).await;
    till.provider.inject(&id, Call::CreateRefund, Fault::StallThenFailRefund);
    assert_eq!(take_back("first", 4).await.reason(), "PAYMENT_UNSETTLED");
    assert_eq!(take_back("second", 2).await.fact("restockable"), "1");
    till.provider.settle(&id);
    assert_eq!(take_back("first", 4).await.reason(), "REFUND_FAILED");
    assert_eq!(till.api.levels(&sku).await, (0, BOUGHT));

    // Fulfilment overtakes this one.
    till.provider.inject(&id, Call::CreateRefund, Fault::Stall);
    take_back("third", 5).await.unwrap_err();
    till.api.fulfil(&id).await.unwrap();
    till.provider.settle(&id);
    take_back("third", 5).await.unwrap();
    assert_eq!(till.api.levels(&sku).await, (BOUGHT, 0));
}

#[tokio::test]
async fn items_stay_on_sale_when_their_refund_fails_later() {
    let till = Till::listening().await;
    let (id, sku) = buy(&till, 200).await;
    till.api.fulfil(&id).await.unwrap();
    till.api.take_back("first", &id, None, &[(&sku, 3)]).await.unwrap();
    till.deliver(&till.dashboard(&id, "fail_refund", "").await).await;
    assert_eq!(till.api.levels(&sku).await, (3, 0));
    assert_eq!(till.api.take_back("again", &id, None, &[(&sku, 3)]).await.fact("restockable"), "2");
}

#[tokio::test]
async fn an_order_that_is_paid_again_takes_its_stock_only_when_it_is_fulfilled() {
    let till = Till::listening().await;
    let (id, sku) = buy(&till, 200).await;
    for key in ["first", "second"] {
        till.api.refund(key, &id, None).await.unwrap();
        till.deliver(&till.dashboard(&id, "fail_refund", "").await).await;
        assert_eq!(till.api.order(&id).await.state(), OrderState::Paid);
        assert_eq!(till.api.levels(&sku).await, (BOUGHT, 0));
    }
    assert_eq!(till.api.take_back("third", &id, None, &[(&sku, 1)]).await.fact("restockable"), "0");

    let rival = till.api.place(&[(&sku, 1)]).await.id;
    assert_eq!(till.api.fulfil(&id).await.reason(), "OUT_OF_STOCK");
    till.api.call_off(&rival).await.unwrap();
    till.api.fulfil(&id).await.unwrap();
    assert_eq!(till.api.levels(&sku).await, (0, 0));
}

#[tokio::test]
async fn a_free_order_restocks_too() {
    let till = Till::open(&NO_RECOVERY).await;
    let (id, sku) = buy(&till, 0).await;
    till.api.fulfil(&id).await.unwrap();
    let order = till.api.take_back("return", &id, None, &[(&sku, 2)]).await.unwrap();
    assert_eq!((order.state(), till.api.levels(&sku).await), (OrderState::Refunded, (2, 0)));
}

#[tokio::test]
async fn items_that_cannot_be_right_are_refused_before_any_money_moves() {
    let till = Till::open(&NO_RECOVERY).await;
    let (id, sku) = buy(&till, 200).await;
    let take_back =
        async |key, items: &[(&str, i32)]| till.api.take_back(key, &id, None, items).await;
    assert_eq!(take_back("a", &[(&sku, 1), (&sku, 0)]).await.field(), "restock[1].quantity");
    assert_eq!(take_back("a", &[("", 1)]).await.field(), "restock[0].sku");
    assert_eq!(take_back("a", &[(&*sku, 1); 251]).await.field(), "restock");
    assert_eq!(take_back("b", &[(&sku, 3), (&sku, 3)]).await.fact("requested"), "6");
    assert_eq!(take_back("c", &[("another", 1)]).await.fact("restockable"), "0");
    assert_eq!(till.provider.count(&id, Call::CreateRefund), 0);
}
