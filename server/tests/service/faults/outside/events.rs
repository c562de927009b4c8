//! What happens at the provider without the servers' asking, and the events that tell of it.

use fastrand::Rng;
use onceward::payments::{sandbox, stripe::SigningSecret};
use onceward_support::Next;
use sqlx::PgPool;
use tokio::time::sleep;

use crate::{
    faults::{
        callers::{http_client, millis},
        tally::Tally,
    },
    harness::PATIENCE,
    payments::dashboard::STRIPE_SECRET,
};

/// The sandbox's stand-in for Stripe's dashboard. Its books show which requests it granted.
pub struct Dashboard {
    pub(super) url: String,
    pub(super) client: reqwest::Client,
}

impl Dashboard {
    pub async fn refund(&self, intent: &str, amount: i64) {
        self.post(intent, &[("action", "refund"), ("amount", &amount.to_string())]).await;
    }

    pub async fn act(&self, intent: &str, action: &str) {
        self.post(intent, &[("action", action)]).await;
    }

    async fn post(&self, intent: &str, form: &[(&str, &str)]) {
        self.client
            .post(format!("{}/payments/{intent}", self.url))
            .form(form)
            .send()
            .await
            .unwrap();
    }
}

/// Sends each event to random servers until one accepts it. Some are sent twice at once, or again late.
pub async fn send(books: PgPool, servers: Vec<String>, mut rng: Rng, damage: Tally) {
    let (client, secret) = (http_client(), SigningSecret::new(&STRIPE_SECRET.into()));
    loop {
        let rng = std::sync::Mutex::new(rng.fork());
        let send = |signature: String, body: String| {
            let mut rng = rng.lock().unwrap().fork();
            let [request, copy] = [(); 2].map(|()| {
                let request =
                    client.post(format!("{}/stripe/events", rng.choice(&servers).unwrap()));
                request.header("stripe-signature", &signature).body(body.clone()).timeout(PATIENCE)
            });
            if rng.u8(..5) == 0 {
                let delay = millis(&mut rng, 0..2000) * rng.u32(0..=1);
                damage.count("Stripe events repeated");
                tokio::spawn(async move {
                    sleep(delay).await;
                    copy.send().await.ok();
                });
            }
            async { request.send().await.is_ok_and(|answer| answer.status().is_success()) }
        };
        if let Next::After(pause) = sandbox::send_events(&books, &secret, send).await.unwrap() {
            sleep(pause).await;
        }
    }
}
