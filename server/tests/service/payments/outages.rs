//! The provider is slow, silent, overloaded, broken or forgetful.

use futures_util::future::join_all;
use http::StatusCode;
use onceward_api::v1::{OrderState, RefundState};
use tonic::Code;

use super::{
    provider::{Call, Fault, Gate},
    till::*,
};
use crate::harness::{Refusal, eventually};

/// Each leaves the caller not knowing whether the call had its effect.
fn unclear_answers() -> impl Iterator<Item = Fault> {
    let statuses = [401, 409, 429, 502, 503].map(|code| StatusCode::from_u16(code).unwrap());
    [Fault::LoseRequest, Fault::LoseResponse].into_iter().chain(statuses.map(Fault::TurnAway))
}

#[tokio::test]
async fn an_unclear_answer_leaves_a_payment_unsettled_and_a_retry_charges_once() {
    let till = Till::open(&NO_RECOVERY).await;
    for (call, forgets) in
        [Call::CreateIntent, Call::Confirm].map(|c| [(c, false), (c, true)]).concat()
    {
        for fault in unclear_answers() {
            let (id, key) =
                (till.api.unpaid_order().await, format!("{call:?} {fault:?} {forgets}"));
            till.provider.inject(&id, call, fault);
            let unsettled = till.api.pay(&key, &id, VISA).await;
            assert_eq!(unsettled.reason(), "PAYMENT_UNSETTLED", "{key}");
            assert_eq!(unsettled.status().code(), Code::Unavailable);
            assert_eq!(till.api.order(&id).await.state(), OrderState::Paying);
            if forgets {
                till.provider.forget_keys().await;
            }
            till.api.pay(&key, &id, VISA).await.unwrap();
            assert_eq!(till.audit(&id).await, paid(&[]), "{key}");
        }
    }
}

#[tokio::test]
async fn an_unclear_answer_keeps_a_refund_reserved_and_a_retry_refunds_once() {
    let till = Till::open(&NO_RECOVERY).await;
    for forgets in [false, true] {
        for fault in unclear_answers().chain([Fault::ServerErrorAfter]) {
            let (id, key) = (till.paid_order().await, format!("{fault:?} {forgets}"));
            till.provider.inject(&id, Call::CreateRefund, fault);
            assert_eq!(till.api.refund(&key, &id, Some(300)).await.reason(), "PAYMENT_UNSETTLED");
            assert_eq!(till.api.order(&id).await.refunds[0].state(), RefundState::Pending);
            if forgets {
                till.provider.forget_keys().await;
            }
            till.api.refund(&key, &id, Some(300)).await.unwrap();
            assert_eq!(till.audit(&id).await, paid(&[300]), "{key}");
        }
    }
}

#[tokio::test]
async fn nothing_is_sent_again_until_the_provider_has_said_what_happened() {
    let till = Till::open(&NO_RECOVERY).await;
    let id = till.api.unpaid_order().await;
    let pay = async || till.api.pay("pay", &id, VISA).await;
    let refund = async || till.api.refund("refund", &id, Some(300)).await;

    till.provider.inject(&id, Call::Confirm, Fault::LoseResponse);
    pay().await.unwrap_err();
    for fault in unclear_answers() {
        till.provider.inject(&id, Call::GetIntent, fault);
        assert_eq!(pay().await.reason(), "PAYMENT_UNSETTLED");
    }
    pay().await.unwrap();
    assert_eq!(till.provider.count(&id, Call::Confirm), 1);

    till.provider.inject(&id, Call::CreateRefund, Fault::LoseResponse);
    refund().await.unwrap_err();
    for fault in unclear_answers() {
        till.provider.inject(&id, Call::ListRefunds, fault);
        assert_eq!(refund().await.reason(), "PAYMENT_UNSETTLED");
    }
    refund().await.unwrap();
    assert_eq!(till.provider.count(&id, Call::CreateRefund), 1);
    assert_eq!(till.audit(&id).await, paid(&[300]));
}

#[tokio::test]
async fn a_call_that_times_out_and_lands_later_has_its_effect_once() {
    let till = Till::open(&[NO_RECOVERY, ["--stripe-timeout", "1s"]].concat()).await;
    let (order, refunded) = (till.api.unpaid_order().await, till.paid_order().await);
    let gates = [
        till.provider.hold(&order, Call::Confirm, Fault::HoldBefore),
        till.provider.hold(&refunded, Call::CreateRefund, Fault::HoldBefore),
    ];
    let pay = async || till.api.pay("pay", &order, VISA).await;
    let refund = async || till.api.refund("refund", &refunded, Some(300)).await;
    for answer in <[_; 2]>::from(tokio::join!(pay(), refund())) {
        assert!(answer.status().message().contains("did not answer in time"), "{answer:?}");
    }
    persist(pay).await.unwrap();
    persist(refund).await.unwrap();
    gates.iter().for_each(Gate::open);
    till.provider.quiet().await;
    assert_eq!(till.audit(&order).await, paid(&[]));
    assert_eq!(till.audit(&refunded).await, paid(&[300]));
}

#[tokio::test]
async fn a_server_error_that_hid_a_charge_ends_as_paid() {
    let till = Till::open(&NO_RECOVERY).await;
    let id = till.api.unpaid_order().await;
    till.provider.inject(&id, Call::Confirm, Fault::ServerErrorAfter);
    assert_eq!(till.api.pay("pay", &id, VISA).await.reason(), "PAYMENT_UNSETTLED");
    till.api.pay("pay", &id, VISA).await.unwrap();
    assert_eq!(till.audit(&id).await, paid(&[]));
}

#[tokio::test]
async fn a_replayed_server_error_with_no_charge_frees_the_order_for_a_new_key() {
    let till = Till::open(&NO_RECOVERY).await;
    for call in [Call::CreateIntent, Call::Confirm] {
        let id = till.api.unpaid_order().await;
        till.provider.inject(&id, call, Fault::ServerErrorBefore);
        assert_eq!(till.api.pay(&id, &id, VISA).await.reason(), "PAYMENT_UNSETTLED");
        assert_eq!(till.api.pay(&id, &id, VISA).await.fact("decline_code"), "provider_error");
        assert!(till.provider.intents(&id).await.iter().all(|(_, status)| status == "canceled"));
        till.api.pay(&format!("{id} again"), &id, VISA).await.unwrap();
        assert_eq!(till.audit(&id).await, paid(&[]));
    }
}

#[tokio::test]
async fn a_decline_is_final_only_once_the_intent_is_seen_cancelled() {
    let till = Till::open(&NO_RECOVERY).await;
    for fault in unclear_answers().chain([Fault::ServerErrorBefore, Fault::ServerErrorAfter]) {
        let id = till.api.unpaid_order().await;
        till.provider.inject(&id, Call::Cancel, fault);
        assert_eq!(till.api.pay(&id, &id, DECLINED).await.reason(), "PAYMENT_UNSETTLED");
        assert_eq!(till.api.order(&id).await.state(), OrderState::Paying);
        assert_eq!(till.api.pay(&id, &id, DECLINED).await.fact("decline_code"), "generic_decline");
        assert_eq!(till.provider.intents(&id).await[0].1, "canceled");
        assert_eq!(till.audit(&id).await, unpaid(OrderState::PendingPayment));
    }
}

#[tokio::test]
async fn a_payment_that_is_processing_outlasts_its_orders_expiry_and_recovery_settles_it() {
    let till = Till::open(&QUICK_RECOVERY).await;
    for (card, outcome) in [(VISA, paid(&[])), (DECLINED, unpaid(OrderState::Expired))] {
        let id = till.api.unpaid_order().await;
        till.provider.inject(&id, Call::Confirm, Fault::Stall);
        assert!(till.api.pay(&id, &id, card).await.is_err());
        till.expire_in(&id, 0).await;
        let looks = || till.provider.count(&id, Call::GetIntent);
        let before = looks();
        eventually("recovery has looked since", async || looks() >= before + 3).await;
        assert_eq!(till.api.call_off(&id).await.fact("state"), "ORDER_STATE_PAYING");
        assert_eq!(till.provider.count(&id, Call::Cancel), 0);

        till.provider.settle(&id);
        till.api.until_finished(&id).await;
        assert_eq!(till.audit(&id).await, outcome);
    }
}

#[tokio::test]
async fn a_payment_that_never_got_an_intent_is_given_up_at_expiry() {
    let till = Till::open(&NO_RECOVERY).await;
    let id = till.api.unpaid_order().await;
    till.provider.plan(|_, _| Some(Fault::TurnAway(StatusCode::UNAUTHORIZED)));
    let unsettled = till.api.pay("pay", &id, VISA).await;
    assert!(unsettled.status().message().contains("--stripe-key"), "{unsettled:?}");
    till.expire_in(&id, 0).await;
    assert_eq!(till.api.pay("pay", &id, VISA).await.fact("decline_code"), "order_expired");
    assert_eq!(till.audit(&id).await, unpaid(OrderState::Expired));
}

#[tokio::test]
async fn two_hundred_payments_waiting_on_the_provider_hold_no_connection() {
    let flags = [NO_RECOVERY, ["--pool-size", "2"], ["--stripe-timeout", "10m"]];
    let till = &Till::open(&flags.concat()).await;
    till.api.stock("lamp", TOTAL, 200).await;
    let orders = join_all((0..200).map(|_| till.api.place(&[("lamp", 1)]))).await;
    let gate = Gate::default();
    for order in &orders {
        till.provider.inject(&order.id, Call::Confirm, Fault::HoldBefore(gate.clone()));
    }

    let payers = till.server.api();
    let pay = async |id: &str| persist(async || payers.pay(id, id, VISA).await).await.unwrap();
    let meanwhile = async {
        gate.reached_by(200).await;
        let busy = "pg_stat_activity WHERE datname = current_database() AND xact_start IS NOT NULL
                    AND backend_type = 'client backend' AND pid <> pg_backend_pid()";
        eventually("no session is busy", async || till.deployment.count(busy).await == 0).await;
        // None of these could be answered if the two connections or the rows were taken.
        drop(till.deployment.hold("SELECT FROM onceward.orders FOR UPDATE NOWAIT").await);
        for order in &orders {
            assert_eq!(till.api.order(&order.id).await.state(), OrderState::Paying);
        }
        till.api.stock("lamp", TOTAL, 1).await;
        gate.open();
    };
    tokio::join!(join_all(orders.iter().map(|order| pay(&order.id))), meanwhile);
    for order in &orders {
        assert_eq!(till.provider.ledger(&order.id).await, paid(&[]).1);
    }
}

#[tokio::test]
async fn an_intent_that_waits_for_a_call_that_we_never_make_is_cancelled() {
    let till = Till::open(&NO_RECOVERY).await;
    for status in ["requires_confirmation", "requires_capture"] {
        let id = till.api.unpaid_order().await;
        let intent = till.api.pay(&id, &id, CHALLENGED).await.fact("payment_id");
        let sql = format!(
            "UPDATE onceward_sandbox.intents SET status = '{status}' WHERE id = '{intent}'"
        );
        till.deployment.execute(&sql).await;

        let declined = till.api.pay(&id, &id, CHALLENGED).await;
        assert_eq!(declined.fact("decline_code"), "unexpected_status");
        assert_eq!(till.provider.intents(&id).await[0].1, "canceled");
        assert_eq!(till.audit(&id).await, unpaid(OrderState::PendingPayment));
    }
}

#[tokio::test]
async fn each_fault_of_the_provider_is_logged_once_with_what_identifies_it_and_a_decline_is_not() {
    let till = Till::open(&NO_RECOVERY).await;
    let id = till.api.unpaid_order().await;
    till.api.pay("declined", &id, DECLINED).await.unwrap_err();
    for (key, param) in [("a", "currency"), ("b", "currency"), ("c", "amount")] {
        till.provider.inject(&id, Call::CreateIntent, Fault::LoseRequest);
        till.provider.inject(&id, Call::CreateIntent, Fault::RejectParameter(param));
        let refused = persist(async || till.api.pay(key, &id, VISA).await).await;
        assert_eq!(refused.fact("decline_code"), "invalid_request_error");
    }

    eventually("the last is logged", async || till.server.log().contains("amount")).await;
    let log = till.server.log();
    let errors = Vec::from_iter(log.lines().filter(|line| line.contains("answered with an error")));
    assert_eq!((errors.len(), log.matches("provider broke").count()), (2, 1), "{log}");
    for part in ["400", "invalid_request_error", "currency", "req_1"] {
        assert!(errors[0].contains(part), "{log}");
    }
    assert!(!log.contains("private"));
}
