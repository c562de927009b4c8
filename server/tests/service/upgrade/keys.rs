//! Finished and unfinished keys, and waiting messages.

use serde_json::json;

use super::{
    recording::{UNFINISHED, WEBHOOKS, WRITES, as_recorded},
    *,
};
use crate::outbox::mail_server::MailServer;

#[tokio::test]
async fn every_answer_is_replayed_byte_for_byte() {
    let upgraded = Upgraded::serve(&["--sandbox-payments"]).await;
    for write in Call::all(WRITES) {
        let answer = write.send(&upgraded.api).await;
        assert_eq!(as_recorded(&answer), (write.response, write.refusal), "{:?}", write.key);
    }
    assert_eq!(upgraded.api.levels("mug").await, (94, 5));

    let changed =
        Call { request: json!({ "sku": "mug", "delta": 1 }), ..Call::with_key("delivery") };
    assert_eq!(changed.send(&upgraded.api).await.status().reason(), "IDEMPOTENCY_KEY_REUSED");
}

#[tokio::test]
async fn finished_keys_expire_and_unfinished_ones_stay() {
    let database = recording::database().await;
    let deployment = Deployment::on(database.url()).await;
    let _server = deployment.serve().await;

    let finished = "onceward_idempotency.keys WHERE code IS NOT NULL";
    eventually("keys expire", async || deployment.count(finished).await == 0).await;
    assert_eq!(deployment.count("onceward_idempotency.keys").await, 5);
}

#[tokio::test]
async fn unfinished_payments_and_refunds_finish_and_move_their_money_once() {
    let upgraded = Upgraded::serve(&["--sandbox-payments"]).await;
    let Upgraded { api, deployment, .. } = &upgraded;
    let leases = "onceward_idempotency.leases";
    // The challenge waits for its customer. The unsent refund is too old to be sent safely.
    eventually("recovery has finished three", async || deployment.count(leases).await == 2).await;

    let challenge = Call::with_key("challenge");
    let mut url = None;
    eventually("the challenge is shown", async || {
        let status = challenge.send(api).await.status();
        url = (status.reason() == "PAYMENT_ACTION_REQUIRED").then(|| status.fact("challenge_url"));
        url.is_some()
    })
    .await;
    let browser = reqwest::Client::builder().no_proxy().build().unwrap();
    let completed = browser.post(url.unwrap()).form(&[("outcome", "complete")]).send().await;
    assert_eq!(completed.unwrap().status(), 200);
    let resolve = ["key", "resolve", "storefront", "unsent-refund", "did-not-happen"];
    deployment.run(&resolve).await.success();
    eventually("all have finished", async || {
        challenge.send(api).await;
        deployment.count(leases).await == 0
    })
    .await;

    for call in Call::all(UNFINISHED) {
        let answer = call.send(api).await;
        match call.key.as_deref().unwrap() {
            "unsent-refund" => assert_eq!(answer.status().reason(), "REFUND_FAILED"),
            "unrecorded-refund" => {
                assert_eq!(call.decode(&answer)["refunded"]["minorUnits"], "200")
            }
            _ => assert_eq!(call.decode(&answer)["state"], "ORDER_STATE_PAID"),
        }
    }
    // Four charges and two refunds were already made.
    assert_eq!(deployment.count("onceward_sandbox.intents WHERE status = 'succeeded'").await, 6);
    assert_eq!(deployment.count("onceward_sandbox.refunds").await, 2);
}

#[tokio::test]
async fn waiting_messages_are_sent_as_they_were_and_a_dead_letter_waits_for_its_retry() {
    let (receiver, smtp) = (Receiver::start().await, MailServer::start().await);
    let mail_flags = ["--smtp-url", &smtp.url, "--mail-from", "shop@example.com"];
    let upgraded = Upgraded::serve(&[receiver.flags(), mail_flags].concat()).await;
    let deployment = &upgraded.deployment;

    eventually("all but one are sent", async || deployment.count("onceward.outbox").await == 1)
        .await;
    assert_eq!(receiver.accepted().len(), 1);
    deployment.run(&["outbox", "retry"]).await.success();

    let sent = receiver.until_accepted(2).await.into_iter().rev();
    let recorded = WEBHOOKS.lines().map(|line| line.parse::<Value>().unwrap());
    assert_eq!(
        Vec::from_iter(sent.map(|webhook| json!({ "id": webhook.id, "body": webhook.body }))),
        Vec::from_iter(recorded)
    );
    let [receipt] = &smtp.mails()[..] else { panic!("{:?}", smtp.mails()) };
    assert_eq!(receipt.recipients, ["<ada@example.com>"]);
    assert!(receipt.body.contains("Total paid: 9.00 USD"), "{}", receipt.body);
}
