//! The sandbox itself: as `--sandbox-payments` starts it, and as the stand-in that other tests trust.

use onceward::payments::stripe::{Error, IntentStatus, Stripe};
use onceward_api::v1::OrderState;
use uuid::Uuid;

use super::{
    challenges::decide,
    provider::{API_KEY, Provider},
    till::*,
};
use crate::harness::{Deployment, PATIENCE, Refusal, usd};

struct Bare {
    stripe: Stripe,
    provider: Provider,
    deployment: Deployment,
}

impl Bare {
    async fn start() -> Self {
        let deployment = Deployment::new().await;
        let provider = Provider::start(deployment.pool.clone()).await;
        Self { stripe: client(&provider, API_KEY), provider, deployment }
    }

    async fn create(&self, key: &str, cents: i64) -> Result<String, Error> {
        Ok(self.stripe.create_intent(key, &usd(cents).unwrap(), Uuid::nil(), None).await?.id)
    }
}

fn client(provider: &Provider, key: &str) -> Stripe {
    Stripe::new(provider.url.parse().unwrap(), &key.into(), PATIENCE).unwrap()
}

fn says(error: Error, words: &str) -> bool {
    matches!(error, Error::Unknown(text) if text.contains(words))
}

#[tokio::test]
async fn a_challenge_survives_a_kill_and_every_replica_shares_the_books() {
    let deployment = Deployment::new().await;
    let flags = [&["--sandbox-payments"][..], &NO_RECOVERY].concat();
    let (mut first, second) =
        tokio::join!(deployment.serve_with(&flags), deployment.serve_with(&flags));
    let id = first.api().unpaid_order().await;
    let before = first.api().pay("pay", &id, CHALLENGED).await;
    first.restart().await;

    let asked = first.api().pay("pay", &id, CHALLENGED).await;
    assert_eq!(asked.fact("client_secret"), before.fact("client_secret"));
    let browser = reqwest::Client::builder().no_proxy().build().unwrap();
    let open = async |url: String| browser.get(url).send().await.unwrap();
    assert!(open(asked.fact("challenge_url")).await.text().await.unwrap().contains("<form"));
    assert_eq!(open(asked.fact("challenge_url") + "0").await.status(), 404);
    assert_eq!(decide(&asked, "perhaps").await, 422);
    assert_eq!(decide(&asked, "complete").await, 200);

    second.api().pay("pay", &id, CHALLENGED).await.unwrap();
    let order = first.api().refund("refund", &id, None).await.unwrap();
    assert_eq!(order.state(), OrderState::Refunded);
    assert_eq!(deployment.count("onceward_sandbox.intents WHERE refunded = amount").await, 1);
}

#[tokio::test]
async fn a_key_replays_its_first_answer_and_only_to_the_same_request() {
    let bare = Bare::start().await;
    let id = bare.create("create", 500).await.unwrap();
    assert_eq!(bare.create("create", 500).await.unwrap(), id);
    assert!(says(bare.create("create", 501).await.unwrap_err(), "idempotency_error"));

    let declined = Some(Error::Refused("generic_decline".into()));
    assert_eq!(bare.stripe.confirm_intent("first", &id, DECLINED).await.err(), declined);
    let intent = bare.stripe.confirm_intent("second", &id, VISA).await.unwrap();
    assert_eq!(intent.status, IntentStatus::Succeeded);
    assert_eq!(bare.stripe.confirm_intent("first", &id, DECLINED).await.err(), declined);
}

#[tokio::test]
async fn a_key_in_use_is_a_conflict() {
    let bare = Bare::start().await;
    let lock = bare.deployment.hold("LOCK onceward_sandbox.intents").await;
    let (first, ()) = tokio::join!(bare.create("create", 500), async {
        bare.deployment.until_blocked(1).await;
        assert!(says(bare.create("create", 500).await.unwrap_err(), "409"));
        drop(lock);
    });
    assert_eq!(first, bare.create("create", 500).await);
}

#[tokio::test]
async fn a_key_lapses_after_a_day_and_a_refund_is_then_made_again() {
    let bare = Bare::start().await;
    let id = bare.create("create", 500).await.unwrap();
    bare.stripe.confirm_intent("confirm", &id, VISA).await.unwrap();
    let amount = usd(200).unwrap();
    let refund = async |key| Ok(bare.stripe.create_refund(key, &id, &amount, "r").await?.id);
    let first = refund("refund").await;
    assert_eq!(refund("refund").await, first);

    let age = "UPDATE onceward_sandbox.answers SET create_time = now() - interval '25 hours'
               WHERE key = 'refund'";
    bare.deployment.execute(age).await;
    bare.create("any other write", 1).await.unwrap();
    assert_ne!(refund("refund").await.unwrap(), first.unwrap());
    assert_eq!(refund("a third").await, Err(Error::Refused("amount_too_large".into())));
}

#[tokio::test]
async fn an_intent_that_is_paid_or_cancelled_stays_so() {
    let bare = Bare::start().await;
    let (paid, cancelled) =
        (bare.create("a", 1).await.unwrap(), bare.create("b", 1).await.unwrap());
    bare.stripe.confirm_intent("pay", &paid, VISA).await.unwrap();
    bare.stripe.cancel_intent(&cancelled).await.unwrap();
    for (id, status) in [(paid, IntentStatus::Succeeded), (cancelled, IntentStatus::Canceled)] {
        assert!(says(bare.stripe.confirm_intent(&id, &id, VISA).await.err().unwrap(), "state"));
        assert!(says(bare.stripe.cancel_intent(&id).await.err().unwrap(), "state"));
        assert_eq!(bare.stripe.intent(&id).await.unwrap().status, status);
    }
}

#[tokio::test]
async fn the_api_needs_its_key() {
    let bare = Bare::start().await;
    let id = bare.create("create", 500).await.unwrap();
    let stranger = client(&bare.provider, "sk_test_other");
    assert!(says(stranger.intent(&id).await.err().unwrap(), "401"));
}
