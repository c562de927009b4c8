//! What only an operator can settle.

use http::StatusCode;
use onceward_api::v1::{Order, OrderState, RefundState};
use prost::encoding::int64;
use tonic::Status;

use super::{
    provider::{Call, Fault},
    till::*,
};
use crate::harness::{Refusal, eventually};

/// `verdict` is a key, a finding, and perhaps `--force`.
async fn give(till: &Till, verdict: &[&str]) {
    till.deployment.run(&[&["key", "resolve", "test"], verdict].concat()).await.success();
}

async fn resolve(till: &Till, key: &str, finding: &str) {
    give(till, &[key, finding]).await;
    till.api.until_finished(key).await;
}

/// Repeats a call until an attempt has seen the verdict and left the request unsettled.
async fn until_waiting_for_confirmation(call: impl AsyncFn() -> Result<Order, Status>) {
    eventually("the verdict is seen", async || call().await.status().message().contains("--force"))
        .await;
}

/// Makes the one unfinished refund so many minutes old. In protobuf, a field's last value wins.
async fn age_refund(till: &Till, minutes: i64) {
    let mut first_sent = Vec::new();
    int64::encode(4, &(chrono::Utc::now().timestamp() - minutes * 60), &mut first_sent);
    let update = sqlx::query(sqlx::AssertSqlSafe(
        till.deployment
            .site
            .qualify("UPDATE onceward_idempotency.leases SET progress = progress || $1"),
    ));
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
async fn a_verdict_waits_while_the_provider_cannot_confirm_it() {
    let till = Till::open(&NO_RECOVERY).await;
    let (open, refunded) = (till.api.unpaid_order().await, till.paid_order().await);
    let pay = async || till.api.pay("pay", &open, CHALLENGED).await;
    let refund = async || till.api.refund("refund", &refunded, Some(300)).await;
    till.provider.inject(&refunded, Call::CreateRefund, Fault::LoseResponse);
    pay().await.unwrap_err();
    refund().await.unwrap_err();

    till.provider.plan(|_, _| Some(Fault::TurnAway(StatusCode::TOO_MANY_REQUESTS)));
    for verdict in ["happened", "did-not-happen"] {
        give(&till, &["pay", verdict]).await;
        give(&till, &["refund", verdict]).await;
        until_waiting_for_confirmation(pay).await;
        until_waiting_for_confirmation(refund).await;
    }
    assert_eq!(till.api.pay("another", &open, VISA).await.fact("state"), "ORDER_STATE_PAYING");

    till.provider.plan(|_, call| (call == Call::Cancel).then_some(Fault::LoseRequest));
    until_waiting_for_confirmation(pay).await;
    till.provider.plan(|_, _| None);
    assert_eq!(persist(pay).await.fact("decline_code"), "resolved_by_operator");
    persist(refund).await.unwrap();
    assert_eq!(till.audit(&open).await, unpaid(OrderState::PendingPayment));
    assert_eq!(till.audit(&refunded).await, paid(&[300]));
}

#[tokio::test]
async fn a_refund_that_is_still_on_its_way_is_not_failed_by_a_verdict() {
    let till = Till::open(&[NO_RECOVERY, ["--stripe-timeout", "1s"]].concat()).await;
    let id = till.paid_order().await;
    let refund = async || till.api.refund("refund", &id, Some(300)).await;
    let gate = till.provider.hold(&id, Call::CreateRefund, Fault::HoldBefore);
    refund().await.unwrap_err();

    give(&till, &["refund", "did-not-happen"]).await;
    persist(refund).await.unwrap();

    gate.open();
    till.provider.quiet().await;
    assert_eq!(till.audit(&id).await, paid(&[300]));
}

#[tokio::test]
async fn a_verdict_fails_a_refund_that_is_not_listed_and_whose_key_replays_an_error() {
    let till = Till::open(&NO_RECOVERY).await;
    let id = till.paid_order().await;
    let refund = async || till.api.refund("refund", &id, Some(300)).await;
    till.provider.inject(&id, Call::CreateRefund, Fault::ServerErrorBefore);
    refund().await.unwrap_err();

    // The operator may have refunded it by hand.
    give(&till, &["refund", "happened"]).await;
    until_waiting_for_confirmation(refund).await;
    assert_eq!(till.provider.count(&id, Call::CreateRefund), 1);

    give(&till, &["refund", "did-not-happen"]).await;
    assert_eq!(persist(refund).await.fact("failure_reason"), "resolved_by_operator");
    assert_eq!(till.audit(&id).await, paid(&[]));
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

async fn force(till: &Till, key: &str, finding: &str) {
    give(till, &[key, finding, "--force"]).await;
    till.api.until_finished(key).await;
}

#[tokio::test]
async fn a_forced_verdict_settles_what_the_provider_cannot_be_asked_about() {
    let till = Till::open(&NO_RECOVERY).await;
    let (charged, uncharged) = (till.api.unpaid_order().await, till.api.unpaid_order().await);
    let (refunded, unrefunded) = (till.paid_order().await, till.paid_order().await);
    till.provider.inject(&uncharged, Call::Confirm, Fault::LoseRequest);
    till.provider.inject(&unrefunded, Call::CreateRefund, Fault::LoseRequest);
    till.provider.plan(|_, call| (call != Call::CreateIntent).then_some(Fault::LoseResponse));
    till.api.pay("charged", &charged, VISA).await.unwrap_err();
    till.api.pay("uncharged", &uncharged, VISA).await.unwrap_err();
    till.api.refund("refunded", &refunded, Some(300)).await.unwrap_err();
    till.api.refund("unrefunded", &unrefunded, Some(300)).await.unwrap_err();

    tokio::join!(
        force(&till, "charged", "happened"),
        force(&till, "uncharged", "did-not-happen"),
        force(&till, "refunded", "happened"),
        force(&till, "unrefunded", "did-not-happen"),
    );
    assert_eq!(till.audit(&charged).await, paid(&[]));
    assert_eq!(till.audit(&uncharged).await, unpaid(OrderState::PendingPayment));
    assert_eq!(till.provider.intents(&uncharged).await[0].1, "canceled");
    assert_eq!(till.audit(&refunded).await, paid(&[300]));
    assert_eq!(till.audit(&unrefunded).await, paid(&[]));
}

#[tokio::test]
async fn a_forced_verdict_sends_no_money_and_yields_only_to_a_final_answer() {
    let till = Till::open(&NO_RECOVERY).await;
    let (charged, open) = (till.api.unpaid_order().await, till.api.unpaid_order().await);
    let unsent = till.paid_order().await;
    till.provider.inject(&charged, Call::Confirm, Fault::LoseResponse);
    till.provider.inject(&open, Call::Cancel, Fault::TurnAway(StatusCode::TOO_MANY_REQUESTS));
    till.provider.inject(&unsent, Call::CreateRefund, Fault::LoseRequest);
    till.api.pay("charged", &charged, VISA).await.unwrap_err();
    till.api.pay("open", &open, CHALLENGED).await.unwrap_err();
    till.api.refund("unsent", &unsent, Some(300)).await.unwrap_err();

    for key in ["charged", "open", "unsent"] {
        force(&till, key, "did-not-happen").await;
    }
    assert_eq!(till.audit(&charged).await, paid(&[]));
    assert_eq!(till.api.order(&open).await.state(), OrderState::PendingPayment);
    assert_eq!(till.provider.count(&open, Call::Cancel), 1);
    assert_eq!(till.audit(&unsent).await, paid(&[]));
}
