//! 3-D Secure.

use onceward_api::v1::{CancelOrderRequest, Order, OrderState};
use tonic::{Code, Status};

use super::{
    provider::{Call, Fault},
    till::*,
};
use crate::harness::{Deployment, Refusal, eventually, keyed};

/// Presses `complete` or `fail` on the page that an answer points to.
pub async fn decide(answer: &Result<Order, Status>, outcome: &str) -> http::StatusCode {
    let browser = reqwest::Client::builder().no_proxy().build().unwrap();
    let form = browser.post(answer.fact("challenge_url")).form(&[("outcome", outcome)]);
    form.send().await.unwrap().status()
}

#[tokio::test]
async fn the_same_key_pays_once_the_challenge_is_met() {
    let till = Till::open(&NO_RECOVERY).await;
    let id = till.api.unpaid_order().await;
    let asked = till.api.pay("pay", &id, CHALLENGED).await;
    assert_eq!(asked.reason(), "PAYMENT_ACTION_REQUIRED");
    assert_eq!(asked.status().code(), Code::FailedPrecondition);
    let again = till.api.pay("pay", &id, CHALLENGED).await;
    assert_eq!(again.fact("client_secret"), asked.fact("client_secret"));
    assert_eq!(till.api.pay("another", &id, VISA).await.fact("state"), "ORDER_STATE_PAYING");

    assert_eq!(decide(&asked, "complete").await, 200);
    let order = till.api.pay("pay", &id, CHALLENGED).await.unwrap();
    assert_eq!(order.payment_id, asked.fact("payment_id"));
    assert_eq!(till.audit(&id).await, paid(&[]));
}

#[tokio::test]
async fn a_met_challenge_pays_the_order_even_if_no_caller_returns() {
    let till = Till::open(&QUICK_RECOVERY).await;
    let id = till.api.unpaid_order().await;
    decide(&persist(async || till.api.pay("pay", &id, CHALLENGED).await).await, "complete").await;
    till.api.until_finished("pay").await;
    assert_eq!(till.audit(&id).await, paid(&[]));
}

#[tokio::test]
async fn a_failed_challenge_is_a_decline() {
    let till = Till::open(&NO_RECOVERY).await;
    let id = till.api.unpaid_order().await;
    decide(&till.api.pay("pay", &id, CHALLENGED).await, "fail").await;
    let declined = till.api.pay("pay", &id, CHALLENGED).await;
    assert_eq!(declined.fact("decline_code"), "payment_intent_authentication_failure");
    assert_eq!(till.provider.count(&id, Call::Confirm), 1);
    assert_eq!(till.audit(&id).await, unpaid(OrderState::PendingPayment));
}

#[tokio::test]
async fn an_abandoned_challenge_frees_the_stock_at_expiry_and_cannot_be_met_later() {
    // The backoff is most of an hour here, so only the look at expiry can end the payment.
    let till = Till::open(&NO_RECOVERY).await;
    let id = till.api.unpaid_order().await;
    let asked = till.api.pay("pay", &id, CHALLENGED).await;
    till.expire_in(&id, 1000).await;
    till.api.pay("pay", &id, CHALLENGED).await.unwrap_err();

    till.api.until_finished("pay").await;
    assert_eq!(decide(&asked, "complete").await, 400);
    let declined = till.api.pay("pay", &id, CHALLENGED).await;
    assert_eq!(declined.fact("decline_code"), "order_expired");
    assert_eq!(declined.fact("state"), "ORDER_STATE_EXPIRED");
    assert_eq!(till.audit(&id).await, unpaid(OrderState::Expired));
}

#[tokio::test]
async fn a_challenge_met_while_expiry_is_cancelling_it_pays_the_order() {
    let till = Till::open(&NO_RECOVERY).await;
    let id = till.api.unpaid_order().await;
    let asked = till.api.pay("pay", &id, CHALLENGED).await;
    till.expire_in(&id, 0).await;
    let gate = till.provider.hold(&id, Call::Cancel, Fault::HoldBefore);
    let customer = async {
        gate.reached().await;
        assert_eq!(decide(&asked, "complete").await, 200);
        gate.open();
    };
    let (answer, ()) =
        tokio::join!(persist(async || till.api.pay("pay", &id, CHALLENGED).await), customer);
    answer.unwrap();
    assert_eq!(till.audit(&id).await, paid(&[]));
}

#[tokio::test]
async fn a_step_of_the_databases_clock_does_not_cancel_a_challenge() {
    let till = Till::on(Deployment::with_adjustable_clock().await, &NO_RECOVERY).await;
    let id = till.api.unpaid_order().await;
    let pay = async || till.api.pay("pay", &id, CHALLENGED).await;
    let asked = pay().await;

    till.deployment.shift_clock("1 day").await;
    eventually("the server notices", async || till.server.log().contains("disagree")).await;
    assert_eq!(persist(pay).await.reason(), "PAYMENT_ACTION_REQUIRED");

    decide(&asked, "complete").await;
    persist(pay).await.unwrap();
    assert_eq!(till.audit(&id).await, paid(&[]));
}

#[tokio::test]
async fn cancelling_calls_off_a_challenge_and_ends_its_payment() {
    let till = Till::open(&NO_RECOVERY).await;
    let (id, bystander) = (till.api.unpaid_order().await, till.api.unpaid_order().await);
    let other = till.api.pay("other", &bystander, CHALLENGED).await;
    let pay = async || till.api.pay("pay", &id.to_uppercase(), CHALLENGED).await;
    let asked = pay().await;

    assert_eq!(till.api.call_off(&id).await.unwrap().state(), OrderState::Cancelled);
    assert_eq!(decide(&asked, "complete").await, 400);
    till.api.until_finished("pay").await;
    assert_eq!(pay().await.fact("decline_code"), "order_cancelled");
    assert_eq!(till.audit(&id).await, unpaid(OrderState::Cancelled));
    assert_eq!(decide(&other, "complete").await, 200);
}

#[tokio::test]
async fn a_challenge_met_while_it_is_being_called_off_pays_the_order() {
    let till = Till::open(&NO_RECOVERY).await;
    let id = till.api.unpaid_order().await;
    let asked = till.api.pay("pay", &id, CHALLENGED).await;
    let gate = till.provider.hold(&id, Call::Cancel, Fault::HoldBefore);
    let (refused, ()) = tokio::join!(till.api.call_off(&id), async {
        gate.reached().await;
        assert_eq!(decide(&asked, "complete").await, 200);
        gate.open();
    });
    assert_eq!(refused.reason(), "WRONG_ORDER_STATE");
    till.api.until_finished("pay").await;
    assert_eq!(till.audit(&id).await, paid(&[]));
}

#[tokio::test]
async fn an_order_is_not_cancelled_until_the_provider_confirms_it() {
    let till = Till::open(&NO_RECOVERY).await;
    let id = till.api.unpaid_order().await;
    till.api.pay("pay", &id, CHALLENGED).await.unwrap_err();
    let cancel = async || {
        let request = keyed("cancel", CancelOrderRequest { order_id: id.clone() });
        till.api.shop().cancel_order(request).await
    };
    till.provider.inject(&id, Call::Cancel, Fault::LoseRequest);
    assert_eq!(cancel().await.reason(), "PAYMENT_UNSETTLED");
    assert_eq!(till.api.order(&id).await.state(), OrderState::Paying);

    till.provider.inject(&id, Call::Cancel, Fault::LoseResponse);
    cancel().await.unwrap();
    assert_eq!(till.audit(&id).await, unpaid(OrderState::Cancelled));
}

#[tokio::test]
async fn a_slow_cancellation_leaves_the_next_payment_alone() {
    let till = Till::open(&NO_RECOVERY).await;
    let id = till.api.unpaid_order().await;
    till.api.pay("first", &id, CHALLENGED).await.unwrap_err();
    let gate = till.provider.hold(&id, Call::Cancel, Fault::HoldAfter);
    let (refused, asked) = tokio::join!(till.api.call_off(&id), async {
        gate.reached().await;
        assert_eq!(till.api.pay("first", &id, CHALLENGED).await.reason(), "PAYMENT_DECLINED");
        let asked = till.api.pay("second", &id, CHALLENGED).await;
        gate.open();
        asked
    });
    assert_eq!(refused.fact("state"), "ORDER_STATE_PAYING");
    decide(&asked, "complete").await;
    till.api.pay("second", &id, CHALLENGED).await.unwrap();
    assert_eq!(till.audit(&id).await, paid(&[]));
}
