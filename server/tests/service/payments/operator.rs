//! What only an operator can settle.

use onceward_api::v1::{OrderState, RefundState};
use prost::encoding::int64;

use super::{
    provider::{Call, Fault},
    till::*,
};
use crate::harness::Refusal;

async fn resolve(till: &Till, key: &str, verdict: &str) {
    till.deployment.run(&["key", "resolve", "test", key, verdict]).await.success();
    till.api.until_finished(key).await;
}

/// Makes the one unfinished refund so many minutes old. In protobuf, a field's last value wins.
async fn age_refund(till: &Till, minutes: i64) {
    let mut first_sent = Vec::new();
    int64::encode(4, &(chrono::Utc::now().timestamp() - minutes * 60), &mut first_sent);
    let update = sqlx::query("UPDATE onceward_idempotency.leases SET progress = progress || $1");
    update.bind(first_sent).execute(&till.deployment.pool).await.unwrap();
}

#[tokio::test]
async fn a_refund_is_sent_for_23_hours_and_then_stays_reserved_until_it_is_resolved() {
    let till = Till::open(&NO_RECOVERY).await;
    let id = till.paid_order().await;
    let refund = async || till.api.refund("lost", &id, None).await;
    till.provider.inject(&id, Call::CreateRefund, Fault::ServerErrorBefore);
    refund().await.unwrap_err();
    age_refund(&till, 22 * 60 + 50).await;
    assert_eq!(refund().await.reason(), "PAYMENT_UNSETTLED");
    assert_eq!(till.provider.count(&id, Call::CreateRefund), 2);

    age_refund(&till, 23 * 60).await;
    till.provider.forget_keys().await;
    let unsettled = refund().await;
    assert_eq!(till.provider.count(&id, Call::CreateRefund), 2);
    assert_eq!(till.api.refund("another", &id, None).await.reason(), "REFUND_TOO_LARGE");
    let listed = till.deployment.run(&["key", "list"]).await.success();
    for word in ["lost", "key resolve", &unsettled.fact("payment_id"), &unsettled.fact("refund_id")]
    {
        assert!(listed.contains(word), "{listed}");
    }

    resolve(&till, "lost", "did-not-happen").await;
    assert_eq!(refund().await.fact("failure_reason"), "resolved_by_operator");
    till.api.refund("a third", &id, None).await.unwrap();
    assert_eq!(till.audit(&id).await, paid(&[TOTAL]));
}

#[tokio::test]
async fn an_old_refund_that_the_provider_lists_needs_no_operator() {
    let till = Till::open(&NO_RECOVERY).await;
    let id = till.paid_order().await;
    till.provider.inject(&id, Call::CreateRefund, Fault::LoseResponse);
    till.api.refund("old", &id, Some(300)).await.unwrap_err();
    age_refund(&till, 30 * 24 * 60).await;
    till.provider.forget_keys().await;
    till.api.refund("old", &id, Some(300)).await.unwrap();
    assert_eq!(till.audit(&id).await, paid(&[300]));
}

#[tokio::test]
async fn a_verdict_settles_what_the_provider_cannot_be_asked_about() {
    let till = Till::open(&NO_RECOVERY).await;
    let (charged, uncharged) = (till.api.unpaid_order().await, till.api.unpaid_order().await);
    let refunded = till.paid_order().await;
    till.provider.inject(&uncharged, Call::Confirm, Fault::LoseRequest);
    till.provider.plan(|_, call| (call != Call::CreateIntent).then_some(Fault::LoseResponse));
    till.api.pay("charged", &charged, VISA).await.unwrap_err();
    till.api.pay("uncharged", &uncharged, VISA).await.unwrap_err();
    till.api.refund("refunded", &refunded, Some(300)).await.unwrap_err();

    tokio::join!(
        resolve(&till, "charged", "happened"),
        resolve(&till, "uncharged", "did-not-happen"),
        resolve(&till, "refunded", "happened"),
    );
    assert_eq!(till.audit(&charged).await, paid(&[]));
    assert_eq!(till.audit(&uncharged).await, unpaid(OrderState::PendingPayment));
    assert_eq!(till.audit(&refunded).await, paid(&[300]));
}

#[tokio::test]
async fn the_providers_word_beats_a_mistaken_verdict() {
    let till = Till::open(&NO_RECOVERY).await;
    let (charged, refunded) = (till.api.unpaid_order().await, till.paid_order().await);
    till.provider.inject(&charged, Call::Confirm, Fault::LoseResponse);
    till.provider.inject(&refunded, Call::CreateRefund, Fault::LoseResponse);
    till.api.pay("pay", &charged, VISA).await.unwrap_err();
    till.api.refund("refund", &refunded, Some(300)).await.unwrap_err();

    tokio::join!(
        resolve(&till, "pay", "did-not-happen"),
        resolve(&till, "refund", "did-not-happen")
    );
    assert_eq!(till.audit(&charged).await, paid(&[]));
    assert_eq!(till.api.order(&refunded).await.refunds[0].state(), RefundState::Succeeded);
}

#[tokio::test]
async fn calling_off_an_open_payment_cancels_its_intent() {
    let till = Till::open(&NO_RECOVERY).await;
    let id = till.api.unpaid_order().await;
    till.api.pay("pay", &id, CHALLENGED).await.unwrap_err();
    resolve(&till, "pay", "did-not-happen").await;
    assert_eq!(till.provider.intents(&id).await[0].1, "canceled");
    assert_eq!(till.audit(&id).await, unpaid(OrderState::PendingPayment));
}
