//! Which provider a server uses, and what it lets out about it.

use onceward_api::v1::OrderState;
use tonic::Code;

use super::{
    provider::{API_KEY, Call, Fault},
    till::*,
};
use crate::harness::{Deployment, Refusal};

#[tokio::test]
async fn with_no_provider_nothing_is_paid_and_the_key_stays_usable() {
    let till = Till::open(&NO_RECOVERY).await;
    let server = till.deployment.serve().await;
    let id = till.api.unpaid_order().await;
    let refused = server.api().pay("pay", &id, VISA).await;
    assert_eq!(refused.reason(), "PAYMENTS_NOT_CONFIGURED");
    assert_eq!(refused.status().code(), Code::Unimplemented);
    assert_eq!(till.audit(&id).await, unpaid(OrderState::PendingPayment));

    till.api.pay("pay", &id, VISA).await.unwrap();
    assert_eq!(server.api().refund("refund", &id, None).await.reason(), "PAYMENTS_NOT_CONFIGURED");
    assert_eq!(till.audit(&id).await, paid(&[]));
}

#[tokio::test]
async fn a_replica_with_another_provider_leaves_a_payment_alone() {
    let till = Till::open(&NO_RECOVERY).await;
    let id = till.api.unpaid_order().await;
    till.provider.inject(&id, Call::Confirm, Fault::LoseRequest);
    till.api.pay("pay", &id, VISA).await.unwrap_err();

    let fake = till.deployment.serve_with(&["--sandbox-payments"]).await;
    assert_eq!(fake.api().pay("pay", &id, VISA).await.reason(), "REQUEST_IN_PROGRESS");
    assert_eq!(till.provider.ledger(&id).await.charges, [0; 0]);
    till.api.pay("pay", &id, VISA).await.unwrap();
    assert_eq!(till.audit(&id).await, paid(&[]));
}

#[tokio::test]
async fn settings_that_cannot_be_right_stop_the_server_with_their_cause() {
    let deployment = Deployment::new().await;
    // The address is never called, since the server does not start.
    let plain = "http://127.0.0.1:1";
    for (flags, cause) in [
        (&["--stripe-key", "sk_test_hidden", "--sandbox-payments"][..], "set only one"),
        (&["--stripe-url", plain], "needs --stripe-key"),
        (&["--stripe-webhook-secret", "whsec_hidden"], "needs --stripe-key"),
        (&["--sandbox-payments", "--stripe-webhook-secret", ""], "begins with whsec_"),
        (&["--sandbox-payments", "--stripe-webhook-secret", "whsec_hidden\n"], "line breaks"),
        (&["--stripe-key", "", "--stripe-url", plain], "is empty"),
        (&["--stripe-key", "pk_test_hidden", "--stripe-url", plain], "publishable"),
        (&["--stripe-key", "sk_test_hidden\n", "--stripe-url", plain], "line break"),
        (&["--stripe-key", "sk_live_hidden", "--stripe-url", plain], "https://"),
        (&["--stripe-key", "sk_test_hidden", "--stripe-url", "localhost:1"], "https://"),
    ] {
        let said = deployment.run(&[&["serve", "--listen", "127.0.0.1:0"], flags].concat()).await;
        let said = said.failure();
        assert!(said.contains(cause) && !said.contains("hidden"), "{flags:?}: {said}");
    }
}

#[tokio::test]
async fn no_key_payment_method_or_client_secret_reaches_a_log_or_an_operator() {
    let till = Till::open(&NO_RECOVERY).await;
    let flags = [&till.provider.flags()[..], &NO_RECOVERY].concat();
    let mut server = till.deployment.serve_with_env(&flags, &[("RUST_LOG", "debug")]).await;
    let (api, id) = (server.api(), till.api.unpaid_order().await);
    api.pay("mistyped", &id, "pm_card_mistyped").await.unwrap_err();
    till.provider.inject(&id, Call::Confirm, Fault::LoseResponse);
    api.pay("pay", &id, CHALLENGED).await.unwrap_err();
    let asked = api.pay("pay", &id, CHALLENGED).await;
    server.stop().await;

    let seen = server.log() + &till.deployment.run(&["key", "list"]).await.success();
    assert!(seen.contains("provider broke") && seen.contains(&asked.fact("payment_id")), "{seen}");
    for secret in [API_KEY, "pm_card", &asked.fact("client_secret")] {
        assert!(!seen.contains(secret), "{secret} is in {seen}");
    }
}
