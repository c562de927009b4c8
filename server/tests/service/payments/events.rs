//! Stripe's events: who may send them, and what they do to an order.

use std::time::SystemTime;

use futures_util::future::join_all;
use onceward_api::v1::{DisputeState, Order, OrderState, RefundState};
use serde_json::{Value, json};

use super::{
    challenges::decide,
    dashboard::*,
    provider::{Call, Fault},
    till::*,
};
use crate::harness::{Deployment, Refusal, eventually, usd};

fn states(order: &Order) -> Vec<RefundState> {
    order.refunds.iter().map(|refund| refund.state()).collect()
}

#[tokio::test]
async fn an_event_needs_a_fresh_signature_and_a_server_that_has_the_secret() {
    let till = Till::listening().await;
    let id = till.paid_order().await;
    let event = till.dashboard(&id, "refund", "300").await;
    let signed = |body: &str| signature(STRIPE_SECRET, body, 0);
    let large = format!("{event}{}", " ".repeat(1 << 20));
    for (signature, body, status) in [
        (String::new(), &*event, 400),
        (signature("whsec_another", &event, 0), &event, 400),
        (signature(STRIPE_SECRET, &event, 400), &event, 400),
        (signed(&event), &format!("{event} "), 400),
        (signed("[]"), "[]", 400),
    ] {
        assert_eq!(post_event(&till.server.url, &signature, body).await.unwrap(), status);
    }
    // The server may close the connection before it has read all of the body.
    let answer = post_event(&till.server.url, &signed(&large), &large).await;
    assert!(answer.as_ref().map_or_else(|error| !error.is_connect(), |&status| status == 413));
    let deaf = till.replica(&NO_RECOVERY).await;
    assert_eq!(post_event(&deaf.url, &signed(&event), &event).await.unwrap(), 404);
    assert_eq!(till.api.order(&id).await.refunds, []);
    assert_eq!(till.provider.count(&id, Call::ListRefunds), 0);
}

#[tokio::test]
async fn dashboard_refunds_count_once_beside_our_own_however_their_events_arrive() {
    let till = Till::listening().await;
    let id = till.paid_order().await;
    till.api.refund("ours", &id, Some(300)).await.unwrap();
    let ours = till.latest_event().await;
    let first = till.dashboard(&id, "refund", "300").await;
    join_all([&first, &ours, &first, &ours].map(|event| till.deliver(event))).await;
    assert_eq!(till.audit(&id).await, paid(&[300, 300]));
    assert_eq!(till.api.refund("too much", &id, Some(401)).await.fact("refundable"), "400");

    till.deliver(&till.dashboard(&id, "refund", "").await).await;
    assert_eq!(till.audit(&id).await, paid(&[300, 300, 400]));
    let order = till.api.order(&id).await;
    assert!(order.refunds.iter().all(|refund| refund.provider_id.starts_with("re_")));
    till.deliver(&first).await;
    assert_eq!(till.api.order(&id).await, order);
}

#[tokio::test]
async fn payments_and_refunds_keep_their_times() {
    let till = Till::listening().await;
    let id = till.api.unpaid_order().await;
    assert_eq!(till.api.order(&id).await.pay_time, None);
    let answer = till.api.pay("pay", &id, VISA).await.unwrap();
    till.api.refund("ours", &id, Some(100)).await.unwrap();
    let event = till.dashboard(&id, "refund", "200").await;
    till.deliver(&event).await;

    let order = till.api.order(&id).await;
    assert_eq!(order.pay_time, answer.pay_time);
    let times = [order.create_time, order.pay_time, order.refunds[0].create_time];
    assert!(times.map(|time| SystemTime::try_from(time.unwrap()).unwrap()).is_sorted());
    let event: Value = serde_json::from_str(&event).unwrap();
    assert_eq!(order.refunds[1].create_time.unwrap().seconds, event["data"]["object"]["created"]);
}

#[tokio::test]
async fn a_refund_that_fails_later_can_be_made_again() {
    let till = Till::listening().await;
    let id = till.paid_order().await;
    till.api.fulfil(&id).await.unwrap();
    till.api.refund("first", &id, None).await.unwrap();
    let created = till.latest_event().await;
    till.deliver(&till.dashboard(&id, "fail_refund", "").await).await;
    till.deliver(&created).await;

    let order = till.api.order(&id).await;
    assert_eq!((order.state(), &order.refunded), (OrderState::Fulfilled, &usd(0)));
    assert_eq!(order.refunds[0].failure_reason, "expired_or_canceled_card");
    assert_eq!(till.events(&id, "refund_failed").await, 1);
    let order = till.api.refund("second", &id, None).await.unwrap();
    assert_eq!(states(&order), [RefundState::Failed, RefundState::Succeeded]);
    assert_eq!(till.api.levels(&order.lines[0].sku).await, (0, 0));
}

#[tokio::test]
async fn an_answer_that_is_overtaken_does_not_undo_a_failure() {
    let till = Till::listening().await;
    for call in [Call::CreateRefund, Call::ListRefunds] {
        let id = till.paid_order().await;
        let gate = till.provider.hold(&id, call, Fault::HoldAfter);
        let slow = async {
            if call == Call::CreateRefund {
                let refused = till.api.refund(&id, &id, None).await;
                assert_eq!(refused.fact("failure_reason"), "expired_or_canceled_card");
            } else {
                till.deliver(&till.dashboard(&id, "refund", "").await).await;
            }
        };
        tokio::join!(slow, async {
            gate.reached().await;
            till.deliver(&till.dashboard(&id, "fail_refund", "").await).await;
            gate.open();
        });
        assert_eq!(states(&till.api.order(&id).await), [RefundState::Failed]);
        assert_eq!(till.audit(&id).await, paid(&[]));
    }
}

#[tokio::test]
async fn an_event_settles_our_pending_refund_and_wakes_its_request() {
    let till = Till::listening().await;
    let id = till.paid_order().await;
    till.provider.inject(&id, Call::CreateRefund, Fault::LoseResponse);
    assert_eq!(till.api.refund("refund", &id, Some(300)).await.reason(), "PAYMENT_UNSETTLED");
    till.deliver(&till.latest_event().await).await;
    till.api.until_finished("refund").await;
    assert_eq!(till.api.refund("refund", &id, Some(300)).await.unwrap().refunded, usd(300));
    assert_eq!(till.audit(&id).await, paid(&[300]));
}

#[tokio::test]
async fn a_refund_that_an_operator_made_by_hand_counts_once() {
    let till = Till::listening().await;
    for event_comes_first in [true, false] {
        let id = till.paid_order().await;
        till.provider.inject(&id, Call::CreateRefund, Fault::LoseRequest);
        till.api.refund(&id, &id, Some(300)).await.unwrap_err();
        let event = till.dashboard(&id, "refund", "300").await;
        // Keeps the woken request from sending its refund before the verdict.
        till.provider.plan(|_, call| (call == Call::CreateRefund).then_some(Fault::LoseRequest));
        if event_comes_first {
            till.deliver(&event).await;
        }
        till.deployment
            .run(&["key", "resolve", "test", &id, "happened", "--force"])
            .await
            .success();
        till.api.until_finished(&id).await;
        till.deliver(&event).await;
        assert_eq!(till.audit(&id).await, paid(&[300]));
    }
}

#[tokio::test]
async fn an_order_is_disputed_unless_the_dispute_is_won_whichever_event_comes_last() {
    let till = Till::listening().await;
    let id = till.paid_order().await;
    till.deliver(&till.dashboard(&id, "dispute", "").await).await;
    let order = till.api.order(&id).await;
    assert!(order.disputed);
    assert_eq!(
        (order.disputes[0].state(), &order.disputes[0].amount),
        (DisputeState::Open, &usd(TOTAL))
    );
    assert_eq!(
        till.api.refund("refund", &id, None).await.fact("failure_reason"),
        "charge_disputed"
    );
    till.deliver(&till.dashboard(&id, "lose_dispute", "").await).await;
    let order = till.api.order(&id).await;
    assert_eq!((order.disputed, order.disputes[0].state()), (true, DisputeState::Lost));
    assert_eq!(
        [till.events(&id, "disputed").await, till.events(&id, "dispute_closed").await],
        [1, 1]
    );

    let id = till.paid_order().await;
    let opened = till.dashboard(&id, "dispute", "").await;
    // This call follows the one that reads the dispute, which is then still open.
    let gate = till.provider.hold(&id, Call::GetIntent, Fault::HoldAfter);
    tokio::join!(till.deliver(&opened), async {
        gate.reached().await;
        till.deliver(&till.dashboard(&id, "win_dispute", "").await).await;
        gate.open();
    });
    let order = till.api.order(&id).await;
    assert_eq!((order.disputed, order.disputes[0].state()), (false, DisputeState::Won));
}

#[tokio::test]
async fn a_payments_event_wakes_its_recovery_even_while_an_attempt_is_running() {
    let till = Till::listening().await;
    let id = till.api.unpaid_order().await;
    let asked = till.api.pay("pay", &id, CHALLENGED).await;
    let gate = till.provider.hold(&id, Call::GetIntent, Fault::HoldAfter);
    let (stale, ()) = tokio::join!(till.api.pay("pay", &id, CHALLENGED), async {
        gate.reached().await;
        decide(&asked, "complete").await;
        till.deliver(&till.latest_event().await).await;
        gate.open();
    });
    assert_eq!(stale.reason(), "PAYMENT_ACTION_REQUIRED");
    till.api.until_finished("pay").await;
    assert_eq!(till.audit(&id).await, paid(&[]));
}

#[tokio::test]
async fn an_event_that_cannot_be_taken_yet_is_taken_when_it_comes_again() {
    let till = Till::listening().await;
    let id = till.api.unpaid_order().await;
    till.provider.inject(&id, Call::Confirm, Fault::LoseResponse);
    till.api.pay("pay", &id, VISA).await.unwrap_err();
    let event = till.dashboard(&id, "refund", "300").await;
    assert_eq!(till.offer(&event).await, 503);

    till.api.pay("pay", &id, VISA).await.unwrap();
    till.provider.inject(&id, Call::ListRefunds, Fault::LoseRequest);
    assert_eq!(till.offer(&event).await, 503);
    till.deliver(&event).await;
    assert_eq!(till.audit(&id).await, paid(&[300]));
}

#[tokio::test]
async fn only_the_ids_in_an_event_are_believed_kept_or_logged() {
    let till = Till::listening().await;
    let order = till.api.order(&till.paid_order().await).await;
    for (number, (kind, intent_id)) in [
        ("charge.refunded", json!(order.payment_id)),
        ("charge.dispute.created", json!(order.payment_id)),
        ("refund.created", json!("pi_of_another_account")),
        ("refund.created", Value::Null),
        ("customer.updated", Value::Null),
    ]
    .into_iter()
    .enumerate()
    {
        let object = json!({
            "id": "made_up", "payment_intent": intent_id, "amount": 1, "status": "succeeded",
            "billing_details": { "name": "Ada Private" },
        });
        let event =
            json!({ "id": format!("evt_{number}"), "type": kind, "data": { "object": object } });
        till.deliver(&event.to_string()).await;
    }
    assert_eq!(till.api.order(&order.id).await, order);
    assert!(!till.server.log().contains("Private"));
    let answers = "onceward_idempotency.keys WHERE caller = 'stripe' AND body = ''";
    assert_eq!(till.deployment.count(answers).await, 3);
}

#[tokio::test]
async fn an_order_as_0_1_0_stored_it_takes_events() {
    let till = Till::listening().await;
    let id = till.paid_order().await;
    till.api.fulfil(&id).await.unwrap();
    till.api.refund("old", &id, Some(300)).await.unwrap();
    let strip = r#"UPDATE onceward.orders SET pay_time = NULL, fulfill_time = NULL, saved_version = NULL,
        refunds = jsonb_set('[{"amount": 300, "state": 2}]', '{0, id}', refunds->0->'id')"#;
    till.deployment.execute(strip).await;

    till.deliver(&till.dashboard(&id, "refund", "").await).await;
    assert_eq!(till.audit(&id).await, paid(&[300, 700]));
    till.deliver(&till.dashboard(&id, "fail_refund", "").await).await;
    let order = till.api.order(&id).await;
    assert_eq!((order.state(), order.refunded), (OrderState::Fulfilled, usd(300)));
}

#[tokio::test]
async fn the_sandbox_sends_its_events_with_no_setting() {
    let deployment = Deployment::new().await;
    let server = deployment.serve_with(&[&["--sandbox-payments"][..], &NO_RECOVERY].concat()).await;
    let api = server.api();
    let id = api.unpaid_order().await;
    let asked = api.pay("pay", &id, CHALLENGED).await;
    decide(&asked, "complete").await;
    api.until_finished("pay").await;

    let challenge_url = asked.fact("challenge_url");
    let (url, _) = challenge_url.split_once("/challenges").unwrap();
    assert!(server.log().contains(&format!("{url}/payments/")));
    for action in ["refund", "fail_refund", "dispute"] {
        submit(url, &asked.fact("payment_id"), &[("action", action)]).await;
    }
    let are_sent = async || deployment.count("onceward_sandbox.sandbox_events").await == 0;
    eventually("the events are accepted", are_sent).await;
    let order = api.order(&id).await;
    assert_eq!((states(&order), order.disputed), (vec![RefundState::Failed], true));
}
