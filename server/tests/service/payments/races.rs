//! Requests that meet at one order, through two servers.

use std::time::Duration;

use futures_util::future::join_all;
use onceward_api::v1::{KeyState, Order, OrderState};
use prost::Message;
use tokio::time::sleep;

use super::{
    commits::{Commits, Moment},
    provider::{Call, Fault},
    till::*,
};
use crate::harness::{Refusal, eventually};

/// Runs both at about the same time. The head start changes sides and size with `round`.
async fn race<A: Future, B: Future>(round: u64, a: A, b: B) -> (A::Output, B::Output) {
    let start = |side| sleep(Duration::from_millis(if round % 2 == side { round / 2 } else { 0 }));
    tokio::join!(
        async {
            start(0).await;
            a.await
        },
        async {
            start(1).await;
            b.await
        }
    )
}

#[tokio::test]
async fn of_many_keys_for_one_order_only_one_charges() {
    let till = Till::open(&NO_RECOVERY).await;
    let replica = till.replica(&NO_RECOVERY).await;
    let (apis, id) = ([till.server.api(), replica.api()], till.api.unpaid_order().await);
    let lock = hold_writes(&till).await;
    let pay = async |n: usize| {
        persist(async || apis[n % 2].pay(&format!("pay {n}"), &id, VISA).await).await
    };
    let (answers, ()) = tokio::join!(join_all((0..8).map(pay)), async {
        till.deployment.until_blocked(8).await;
        drop(lock);
    });
    let refused: Vec<_> = answers.iter().filter(|a| a.is_err()).map(Refusal::reason).collect();
    assert_eq!(refused, ["WRONG_ORDER_STATE"; 7]);
    assert_eq!(till.provider.intents(&id).await.len(), 1);
    assert_eq!(till.audit(&id).await, paid(&[]));
}

#[tokio::test]
async fn copies_of_one_request_all_get_the_one_charge() {
    let till = Till::open(&NO_RECOVERY).await;
    let replica = till.replica(&NO_RECOVERY).await;
    let (apis, id) = ([till.server.api(), replica.api()], till.api.unpaid_order().await);
    till.provider.inject(&id, Call::Confirm, Fault::Delay(Duration::from_millis(100)));
    let pay = async |n: usize| persist(async || apis[n % 2].pay("pay", &id, VISA).await).await;
    for answer in join_all((0..16).map(pay)).await {
        assert_eq!(answer.unwrap(), till.api.order(&id).await);
    }
    assert_eq!(till.provider.count(&id, Call::Confirm), 1);
    assert_eq!(till.audit(&id).await, paid(&[]));
}

#[tokio::test]
async fn of_a_payment_and_a_cancellation_exactly_one_succeeds() {
    let till = Till::open(&NO_RECOVERY).await;
    let replica = till.replica(&NO_RECOVERY).await;
    let other = replica.api();
    for round in 0..16 {
        let id = till.api.unpaid_order().await;
        let (payment, cancellation) =
            race(round, till.api.pay(&id, &id, VISA), other.call_off(&id)).await;
        let (loser, outcome) = match payment {
            Ok(_) => (cancellation, paid(&[])),
            Err(_) => (payment, unpaid(OrderState::Cancelled)),
        };
        assert_eq!(loser.reason(), "WRONG_ORDER_STATE");
        assert_eq!(till.audit(&id).await, outcome);
    }
}

#[tokio::test]
async fn an_order_whose_charge_is_in_flight_is_neither_cancelled_nor_expired() {
    let till = Till::open(&NO_RECOVERY).await;
    let (id, bystander) = (till.api.unpaid_order().await, till.api.unpaid_order().await);
    let gate = till.provider.hold(&id, Call::Confirm, Fault::HoldBefore);
    let (payment, ()) = tokio::join!(till.api.pay("pay", &id, VISA), async {
        gate.reached().await;
        till.expire_in(&id, 0).await;
        till.expire_in(&bystander, 0).await;
        let is_expired = async || till.api.order(&bystander).await.state() == OrderState::Expired;
        eventually("expiry has passed by", is_expired).await;
        assert_eq!(till.api.call_off(&id).await.fact("state"), "ORDER_STATE_PAYING");
        gate.open();
    });
    payment.unwrap();
    assert_eq!(till.audit(&id).await, paid(&[]));
}

#[tokio::test]
async fn a_payment_at_the_moment_of_expiry_is_either_charged_or_frees_the_stock() {
    let till = Till::open(&NO_RECOVERY).await;
    let mut answers = Vec::new();
    for round in 0..24 {
        let id = till.api.unpaid_order().await;
        till.expire_in(&id, round * 2).await;
        answers.push((till.api.pay(&id, &id, VISA).await, id));
    }
    let waiting = "onceward.orders WHERE state = 1";
    eventually("the rest have expired", async || till.deployment.count(waiting).await == 0).await;
    for (answer, id) in answers {
        let outcome = if answer.is_ok() { paid(&[]) } else { unpaid(OrderState::Expired) };
        assert_eq!(till.audit(&id).await, outcome, "{answer:?}");
    }
}

#[tokio::test]
async fn refunds_that_each_fit_cannot_together_exceed_the_payment() {
    let till = Till::open(&NO_RECOVERY).await;
    let replica = till.replica(&NO_RECOVERY).await;
    let (apis, id) = ([till.server.api(), replica.api()], till.paid_order().await);
    let lock = hold_writes(&till).await;
    let refund = async |n: usize| {
        persist(async || apis[n % 2].refund(&format!("refund {n}"), &id, Some(300)).await).await
    };
    let (answers, ()) = tokio::join!(join_all((0..8).map(refund)), async {
        till.deployment.until_blocked(8).await;
        drop(lock);
    });
    let refused: Vec<_> = answers.iter().filter(|a| a.is_err()).map(Refusal::reason).collect();
    assert_eq!(refused, ["REFUND_TOO_LARGE"; 5]);
    assert_eq!(till.provider.count(&id, Call::CreateRefund), 3);
    assert_eq!(till.audit(&id).await, paid(&[300; 3]));
}

#[tokio::test]
async fn a_key_settled_as_void_never_charges_and_one_that_is_running_does() {
    let till = Till::open(&NO_RECOVERY).await;
    let replica = till.replica(&NO_RECOVERY).await;
    let other = replica.api();
    for round in 0..16 {
        let id = till.api.unpaid_order().await;
        let pay = persist(async || till.api.pay(&id, &id, VISA).await);
        let (payment, key) = race(round, pay, other.settle_now(&id)).await;
        if key.state() == KeyState::Void {
            assert_eq!(payment.reason(), "IDEMPOTENCY_KEY_VOID");
            assert_eq!(till.audit(&id).await, unpaid(OrderState::PendingPayment));
        } else {
            let recorded = other.settle_now(&id).await.response.unwrap();
            assert_eq!(Order::decode(&*recorded.value).unwrap(), payment.unwrap());
            assert_eq!(till.audit(&id).await, paid(&[]));
        }
    }
}

#[tokio::test]
async fn a_payment_is_never_settled_as_void_once_it_has_begun() {
    let till = Till::open(&NO_RECOVERY).await;
    let id = till.api.unpaid_order().await;
    let mut commits = Commits::watch(&till.deployment).await;
    commits.stop("pay", 1, Moment::During).await;
    let gate = till.provider.hold(&id, Call::Confirm, Fault::HoldAfter);
    let (payment, ()) = tokio::join!(till.api.pay("pay", &id, VISA), async {
        commits.reached("pay").await;
        assert_eq!(till.api.settle_now("pay").await.state(), KeyState::Running);
        commits.release().await;
        gate.reached().await;
        assert_eq!(till.api.settle_now("pay").await.state(), KeyState::Running);
        gate.open();
    });
    payment.unwrap();
    assert_eq!(till.api.settle_now("pay").await.state(), KeyState::Finished);
    assert_eq!(till.audit(&id).await, paid(&[]));
}

/// Stops every write at its claim, so that they all go on together. Waiting for a row would not do
/// that, since it soon times out.
async fn hold_writes(till: &Till) -> sqlx::PgTransaction<'static> {
    till.deployment.hold_writes("BEFORE INSERT ON onceward_idempotency.keys").await
}
