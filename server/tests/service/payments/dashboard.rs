//! Acts at the provider behind the server's back, and delivers the events that follow.

use chrono::Utc;
use http::StatusCode;
use onceward::payments::stripe::SigningSecret;
use serde_json::Value;

use super::till::{NO_RECOVERY, Till};

pub const STRIPE_SECRET: &str = "whsec_provider";

fn http() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().build().unwrap()
}

/// Submits the sandbox's page of a payment, and returns the refund or the dispute.
pub async fn submit(sandbox_url: &str, payment_id: &str, form: &[(&str, &str)]) -> Value {
    let request = http().post(format!("{sandbox_url}/payments/{payment_id}")).form(form);
    let body = request.send().await.unwrap().error_for_status().unwrap().bytes().await.unwrap();
    serde_json::from_slice(&body).unwrap()
}

/// The `Stripe-Signature` of an event that was signed so many seconds ago.
pub fn signature(secret: &str, event: &str, age: i64) -> String {
    SigningSecret::new(&secret.into()).sign(event.as_bytes(), Utc::now().timestamp() - age)
}

pub async fn post_event(url: &str, signature: &str, event: &str) -> reqwest::Result<StatusCode> {
    let request = http().post(format!("{url}/stripe/events")).header("stripe-signature", signature);
    let request = request.header("content-type", "application/json; charset=utf-8");
    Ok(request.body(event.to_owned()).send().await?.status())
}

impl Till {
    /// A server that takes events, and whose recovery runs only for what is woken.
    pub async fn listening() -> Self {
        Self::open(&[NO_RECOVERY, ["--stripe-webhook-secret", STRIPE_SECRET]].concat()).await
    }

    /// Presses a button for an order's payment, and returns the event without delivering it.
    pub async fn dashboard(&self, id: &str, action: &str, amount: &str) -> String {
        let (intent_id, _) = self.provider.intents(id).await.pop().unwrap();
        submit(&self.provider.url, &intent_id, &[("action", action), ("amount", amount)]).await;
        self.latest_event().await
    }

    pub async fn latest_event(&self) -> String {
        self.provider.take_events().await.pop().unwrap()
    }

    pub async fn offer(&self, event: &str) -> StatusCode {
        post_event(&self.server.url, &signature(STRIPE_SECRET, event, 0), event).await.unwrap()
    }

    /// Sends an event until it is accepted, as Stripe does.
    pub async fn deliver(&self, event: &str) {
        let is_accepted = async || self.offer(event).await == 200;
        crate::harness::eventually("an event is accepted", is_accepted).await;
    }
}
