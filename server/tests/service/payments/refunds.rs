//! RefundOrder.

use onceward_api::v1::*;

use super::{
    provider::{Call, Fault},
    till::*,
};
use crate::harness::{Refusal, usd};

#[tokio::test]
async fn partial_refunds_keep_the_state_and_the_last_gives_the_stock_back() {
    let till = Till::open(&NO_RECOVERY).await;
    let id = till.paid_order().await;
    let first = till.api.refund("first", &id, Some(300)).await.unwrap();
    till.api.refund("second", &id, Some(300)).await.unwrap();
    assert_eq!(till.api.refund("first", &id, Some(300)).await.unwrap(), first);
    assert_eq!(till.audit(&id).await, paid(&[300, 300]));

    till.api.refund("rest", &id, None).await.unwrap();
    assert_eq!(till.audit(&id).await, paid(&[300, 300, 400]));
    assert_eq!(till.api.refund("more", &id, None).await.fact("state"), "ORDER_STATE_REFUNDED");
}

#[tokio::test]
async fn what_is_fulfilled_while_its_refund_is_pending_is_not_restocked() {
    let till = Till::open(&NO_RECOVERY).await;
    let id = till.paid_order().await;
    till.provider.inject(&id, Call::CreateRefund, Fault::Stall);
    till.api.refund("refund", &id, None).await.unwrap_err();
    till.api
        .shop()
        .fulfill_order(FulfillOrderRequest { order_id: id.clone(), tracking: None })
        .await
        .unwrap();
    till.provider.settle(&id);
    let order = till.api.refund("refund", &id, None).await.unwrap();
    assert_eq!(till.api.levels(&order.lines[0].sku).await, (0, 0));
    assert_eq!(till.audit(&id).await, paid(&[TOTAL]));
}

#[tokio::test]
async fn a_refund_that_does_not_fit_the_order_never_reaches_the_provider() {
    let till = Till::open(&NO_RECOVERY).await;
    let id = till.paid_order().await;
    let refund = async |amount, expected_refundable| {
        let request = RefundOrderRequest {
            order_id: id.clone(),
            amount,
            expected_refundable,
            ..Default::default()
        };
        till.api.shop().refund_order(request).await
    };
    let euros = Some(Money { currency_code: "EUR".into(), minor_units: TOTAL });
    assert_eq!(refund(usd(0), None).await.field(), "amount.minor_units");
    assert_eq!(refund(usd(-1), None).await.field(), "amount.minor_units");
    assert_eq!(refund(euros.clone(), None).await.field(), "amount.currency_code");
    assert_eq!(refund(None, euros).await.field(), "expected_refundable.currency_code");
    for (answer, reason) in [
        (refund(usd(TOTAL + 1), None).await, "REFUND_TOO_LARGE"),
        (refund(usd(i64::MAX), None).await, "REFUND_TOO_LARGE"),
        (refund(usd(1), usd(TOTAL - 1)).await, "REFUNDABLE_CHANGED"),
    ] {
        assert_eq!(
            (answer.reason(), answer.fact("refundable")),
            (reason.into(), TOTAL.to_string())
        );
    }
    let unpaid = till.api.unpaid_order().await;
    assert_eq!(till.api.refund("unpaid", &unpaid, None).await.reason(), "WRONG_ORDER_STATE");
    assert_eq!(till.provider.count(&id, Call::CreateRefund), 0);

    refund(usd(1), usd(TOTAL)).await.unwrap();
    assert_eq!(till.audit(&id).await, paid(&[1]));
}

#[tokio::test]
async fn a_pending_refund_is_reserved_until_recovery_sees_how_it_ends() {
    let till = Till::open(&QUICK_RECOVERY).await;
    for (fault, refunds) in [(Fault::Stall, &[TOTAL][..]), (Fault::StallThenFailRefund, &[])] {
        let id = till.paid_order().await;
        till.provider.inject(&id, Call::CreateRefund, fault);
        till.api.refund(&id, &id, None).await.unwrap_err();
        let order = till.api.order(&id).await;
        assert_eq!((order.refunds[0].state(), order.refunded), (RefundState::Pending, usd(0)));
        assert_eq!(
            till.api.refund(&format!("{id} again"), &id, None).await.fact("refundable"),
            "0"
        );

        till.provider.settle(&id);
        till.api.until_finished(&id).await;
        assert_eq!(till.audit(&id).await, paid(refunds));
    }
}

#[tokio::test]
async fn a_failed_refund_is_final_and_its_amount_can_be_refunded_under_a_new_key() {
    let till = Till::open(&NO_RECOVERY).await;
    let id = till.paid_order().await;
    till.provider.inject(&id, Call::CreateRefund, Fault::FailRefund);
    for _first_and_replay in 0..2 {
        let failed = till.api.refund("fails", &id, None).await;
        assert_eq!(failed.reason(), "REFUND_FAILED");
        assert_eq!(failed.fact("failure_reason"), "expired_or_canceled_card");
    }
    let order = till.api.refund("succeeds", &id, None).await.unwrap();
    let states = Vec::from_iter(order.refunds.iter().map(Refund::state));
    assert_eq!(states, [RefundState::Failed, RefundState::Succeeded]);
    assert_eq!(till.audit(&id).await, paid(&[TOTAL]));
}

#[tokio::test]
async fn a_refund_that_the_provider_refuses_fails_with_its_code() {
    let till = Till::open(&NO_RECOVERY).await;
    let id = till.paid_order().await;
    // Someone has refunded it in the provider's dashboard.
    till.deployment.execute("UPDATE onceward_sandbox.intents SET refunded = amount").await;
    let failed = till.api.refund("refund", &id, None).await;
    assert_eq!(failed.fact("failure_reason"), "charge_already_refunded");
    assert_eq!(till.audit(&id).await, paid(&[]));
}

#[tokio::test]
async fn a_lost_refund_is_found_behind_pages_of_later_ones() {
    let till = Till::open(&NO_RECOVERY).await;
    let id = till.paid_order().await;
    till.provider.inject(&id, Call::CreateRefund, Fault::LoseResponse);
    till.api.refund("refund", &id, Some(300)).await.unwrap_err();
    till.deployment
        .execute(
            "INSERT INTO onceward_sandbox.refunds
             SELECT id, 're_z' || n, 1, '{}' FROM onceward_sandbox.intents, generate_series(1, 250) n
             WHERE random() IS NOT NULL",
        )
        .await;
    till.provider.forget_keys().await;
    till.api.refund("refund", &id, Some(300)).await.unwrap();
    assert_eq!(till.provider.count(&id, Call::ListRefunds), 3);
    assert_eq!(till.provider.count(&id, Call::CreateRefund), 1);
}

#[tokio::test]
async fn an_order_takes_a_thousand_refunds_at_most() {
    let till = Till::open(&NO_RECOVERY).await;
    let id = till.paid_order().await;
    till.deployment
        .execute(
            "UPDATE onceward.orders SET refunds = (
                 SELECT jsonb_agg(jsonb_build_object('id', n::text, 'amount', 1, 'state', 3))
                 FROM generate_series(1, 999) n)",
        )
        .await;
    till.api.refund("last", &id, Some(1)).await.unwrap();
    let refused = till.api.refund("one more", &id, Some(1)).await;
    assert_eq!(refused.fact("failure_reason"), "too_many_refunds");
    assert_eq!(till.audit(&id).await, paid(&[1]));
}
