//! A server is paused past its lease, another takes over, and the first wakes and calls the provider.

use nix::{
    sys::{
        signal::Signal,
        wait::{WaitPidFlag, waitpid},
    },
    unistd::Pid,
};
use onceward_api::v1::{Order, OrderState};
use tonic::Status;

use super::{
    commits::{Commits, Moment},
    provider::Call,
    till::*,
};
use crate::harness::{Api, Refusal, eventually};

const KEY: &str = "paused";

/// Pauses the server in the `nth` commit of `request`, so that `call` is the first thing it does on
/// waking. `meanwhile` gets another server. Returns once the late call has had its effect.
async fn oversleep(
    till: &Till,
    id: &str,
    (nth, call): (i32, Call),
    request: impl Future<Output = Result<Order, Status>>,
    meanwhile: impl AsyncFnOnce(&Api),
) {
    let mut commits = Commits::watch(&till.deployment).await;
    commits.stop(KEY, nth, Moment::During).await;
    let others = async {
        commits.reached(KEY).await;
        till.server.signal(Signal::SIGSTOP);
        waitpid(Pid::from_raw(till.server.pid() as i32), Some(WaitPidFlag::WUNTRACED)).unwrap();
        commits.release().await;

        let replica = till.replica(&QUICK_RECOVERY).await;
        meanwhile(&replica.api()).await;
        replica.api().until_finished(KEY).await;
        let (order, calls) = (replica.api().order(id).await, till.provider.count(id, call));

        till.server.signal(Signal::SIGCONT);
        eventually("the late call comes", async || till.provider.count(id, call) > calls).await;
        order
    };
    let (late, order) = tokio::join!(request, others);
    assert!(late.is_err(), "the worker that was replaced must not finish: {late:?}");
    till.provider.quiet().await;
    assert_eq!(till.api.order(id).await, order);
}

#[tokio::test]
async fn a_late_second_intent_is_never_confirmed() {
    let till = Till::open(&QUICK_RECOVERY).await;
    let id = till.api.unpaid_order().await;
    let request = till.api.pay(KEY, &id, VISA);
    oversleep(&till, &id, (1, Call::CreateIntent), request, async |other| {
        other.until_finished(KEY).await;
        till.provider.forget_keys().await;
    })
    .await;
    assert_eq!(till.provider.intents(&id).await.len(), 2);
    assert_eq!(till.audit(&id).await, paid(&[]));
}

#[tokio::test]
async fn a_late_confirmation_does_not_charge_again_even_if_its_key_is_forgotten() {
    let till = Till::open(&QUICK_RECOVERY).await;
    let id = till.api.unpaid_order().await;
    oversleep(&till, &id, (2, Call::Confirm), till.api.pay(KEY, &id, VISA), async |other| {
        persist(async || other.pay(KEY, &id, VISA).await).await.unwrap();
        till.provider.forget_keys().await;
    })
    .await;
    assert_eq!(till.audit(&id).await, paid(&[]));
}

#[tokio::test]
async fn a_late_confirmation_does_not_charge_an_order_that_has_expired() {
    let till = Till::open(&QUICK_RECOVERY).await;
    let id = till.api.unpaid_order().await;
    // The other server reads the new expiry when it takes over.
    till.deployment
        .execute(
            "CREATE FUNCTION expire() RETURNS trigger LANGUAGE plpgsql
             AS 'BEGIN UPDATE onceward.orders SET expire_time = now(); RETURN NULL; END';
             CREATE TRIGGER expire AFTER UPDATE OF progress ON onceward_idempotency.leases
             FOR EACH ROW EXECUTE FUNCTION expire()",
        )
        .await;
    oversleep(&till, &id, (2, Call::Confirm), till.api.pay(KEY, &id, VISA), async |other| {
        let answer = persist(async || other.pay(KEY, &id, VISA).await).await;
        assert_eq!(answer.fact("decline_code"), "order_expired");
    })
    .await;
    assert_eq!(till.audit(&id).await, unpaid(OrderState::Expired));
}

#[tokio::test]
async fn a_late_decline_does_not_undo_the_payment_that_followed_it() {
    let till = Till::open(&QUICK_RECOVERY).await;
    let id = till.api.unpaid_order().await;
    oversleep(&till, &id, (3, Call::Cancel), till.api.pay(KEY, &id, DECLINED), async |other| {
        other.until_finished(KEY).await;
        persist(async || other.pay("another card", &id, VISA).await).await.unwrap();
    })
    .await;
    assert_eq!(till.audit(&id).await, paid(&[]));
}

#[tokio::test]
async fn a_late_refund_does_not_refund_again() {
    let till = Till::open(&QUICK_RECOVERY).await;
    let id = till.paid_order().await;
    let request = till.api.refund(KEY, &id, Some(300));
    oversleep(&till, &id, (1, Call::CreateRefund), request, async |_| {}).await;
    assert_eq!(till.audit(&id).await, paid(&[300]));
}
