//! PayOrder, when nothing goes wrong but the card.

use onceward_api::v1::{Money, OrderState, PayOrderRequest, RefundOrderRequest};
use tonic::Code;

use super::{
    provider::{Call, Ledger},
    till::*,
};
use crate::harness::{Refusal, keyed, usd};

#[tokio::test]
async fn a_payment_charges_once_and_its_key_replays_the_answer() {
    let till = Till::open(&NO_RECOVERY).await;
    let id = till.api.unpaid_order().await;
    let order = till.api.pay("pay", &id, VISA).await.unwrap();
    assert_eq!(order, till.api.order(&id).await);

    let request =
        PayOrderRequest { order_id: id.clone(), payment_method: VISA.into(), ..Default::default() };
    let replay = till.api.shop().pay_order(keyed("pay", request)).await.unwrap();
    assert_eq!(replay.metadata().get("idempotent-replayed").unwrap(), "true");
    assert_eq!(replay.into_inner(), order);
    assert_eq!(till.api.pay("pay again", &id, VISA).await.fact("state"), "ORDER_STATE_PAID");
    assert_eq!(till.provider.count(&id, Call::Confirm), 1);
    assert_eq!(till.audit(&id).await, paid(&[]));
}

#[tokio::test]
async fn a_decline_or_a_mistyped_method_leaves_the_order_payable_under_a_new_key() {
    let till = Till::open(&NO_RECOVERY).await;
    let id = till.api.unpaid_order().await;
    for (card, code) in [
        (DECLINED, "generic_decline"),
        ("pm_card_vsia", "resource_missing"),
        ("x&payment_method=pm_card_visa", "resource_missing"),
    ] {
        for _first_and_replay in 0..2 {
            let declined = till.api.pay(card, &id, card).await;
            assert_eq!(declined.reason(), "PAYMENT_DECLINED");
            assert_eq!(declined.status().code(), Code::FailedPrecondition);
            assert_eq!(declined.fact("decline_code"), code);
        }
        assert_eq!(till.audit(&id).await, unpaid(OrderState::PendingPayment));
    }
    till.api.pay("pay", &id, VISA).await.unwrap();
    assert_eq!(till.audit(&id).await, paid(&[]));
    let statuses = Vec::from_iter(till.provider.intents(&id).await.into_iter().map(|i| i.1));
    assert_eq!(statuses, ["canceled", "canceled", "canceled", "succeeded"]);
}

#[tokio::test]
async fn a_request_that_cannot_be_paid_never_reaches_the_provider() {
    let till = Till::open(&NO_RECOVERY).await;
    let id = till.api.unpaid_order().await;
    for method in ["", " ", "pm\0", &"p".repeat(256)] {
        assert_eq!(till.api.pay("bad", &id, method).await.field(), "payment_method");
    }
    assert_eq!(till.api.pay("bad", "", VISA).await.field(), "order_id");
    assert_eq!(till.api.pay("unknown", "no such order", VISA).await.reason(), "NOT_FOUND");
    till.expire_in(&id, 0).await;
    assert_eq!(till.api.pay("late", &id, VISA).await.fact("state"), "ORDER_STATE_EXPIRED");
    assert_eq!(till.provider.count(&id, Call::CreateIntent), 0);
}

#[tokio::test]
async fn a_free_order_is_paid_and_refunded_without_the_provider() {
    let till = Till::open(&NO_RECOVERY).await;
    let id = till.api.order_costing(usd(0)).await;
    let order = till.api.pay("pay", &id, "none").await.unwrap();
    assert_eq!((order.state(), &*order.payment_id), (OrderState::Paid, ""));
    assert_eq!(till.api.refund("a cent", &id, Some(1)).await.reason(), "REFUND_TOO_LARGE");
    assert_eq!(till.api.refund("rest", &id, None).await.unwrap().state(), OrderState::Refunded);
    assert_eq!(till.api.levels(&order.lines[0].sku).await, (1, 0));
    assert_eq!(till.provider.count(&id, Call::CreateIntent), 0);
}

#[tokio::test]
async fn charges_and_refunds_reach_the_provider_in_its_own_units() {
    let till = Till::open(&NO_RECOVERY).await;
    for (currency, sent) in [("JPY", 5000), ("ISK", 500_000), ("MGA", 50)] {
        let total = Some(Money { currency_code: currency.into(), minor_units: 5000 });
        let id = till.api.order_costing(total.clone()).await;
        till.api.pay(currency, &id, VISA).await.unwrap();
        let request = RefundOrderRequest { order_id: id.clone(), ..Default::default() };
        let order = till.api.shop().refund_order(request).await.unwrap().into_inner();
        assert_eq!(order.refunded, total);
        let expected = Ledger { charges: vec![sent], refunds: vec![sent] };
        assert_eq!(till.provider.ledger(&id).await, expected);
    }
}

#[tokio::test]
async fn a_total_that_the_provider_cannot_charge_is_declined() {
    let till = Till::open(&NO_RECOVERY).await;
    for (currency, minor_units, code) in
        [("USD", 100_000_000, "amount_too_large"), ("MGA", 5020, "amount_not_whole")]
    {
        let total = Some(Money { currency_code: currency.into(), minor_units });
        let id = till.api.order_costing(total).await;
        assert_eq!(till.api.pay(code, &id, VISA).await.fact("decline_code"), code);
        till.api.call_off(&id).await.unwrap();
    }
}

#[tokio::test]
async fn a_saved_card_pays_only_together_with_its_customer() {
    let till = Till::open(&NO_RECOVERY).await;
    let id = till.api.unpaid_order().await;
    let pay = async |customer: &str| {
        let request = PayOrderRequest {
            order_id: id.clone(),
            payment_method: "pm_card_saved".into(),
            provider_customer: customer.into(),
        };
        till.api.shop().pay_order(request).await
    };
    assert_eq!(pay(&"c".repeat(256)).await.field(), "provider_customer");
    assert_eq!(pay("").await.fact("decline_code"), "invalid_request_error");
    assert_eq!(pay("nobody").await.fact("decline_code"), "resource_missing");
    pay("cus_ada").await.unwrap();
    assert_eq!(till.audit(&id).await, paid(&[]));
}
