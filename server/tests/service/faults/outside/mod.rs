//! The payment provider and the webhook receiver. Both spoil a few calls all the time, and every
//! call during an outage.

mod events;
mod receiver;

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use fastrand::Rng;
use http::StatusCode;
use tokio::{task::JoinSet, time::sleep};
use tokio_util::task::AbortOnDropHandle;

pub use self::events::Dashboard;
use self::receiver::Receiver;
use super::{
    callers::{http_client, millis},
    endpoint::Endpoint,
    facts::{Facts, rows, texts},
    tally::Tally,
};
use crate::{
    harness::{Deployment, WEBHOOK_SECRET},
    payments::{
        dashboard::STRIPE_SECRET,
        provider::{Call, Fault, Provider},
    },
};

/// Short enough that faults outlast them, and that recovery is soon over.
const TIMES: [&str; 3] = ["--lease=500ms", "--stripe-timeout=2s", "--delivery-timeout=2s"];

pub struct Outside {
    /// The provider's database, which no fault touches.
    books: Deployment,
    provider: Arc<Provider>,
    receiver: Receiver,
    provider_odds: Odds,
    receiver_odds: Odds,
    damage: Tally,
    _unstalling: AbortOnDropHandle<()>,
}

/// How many calls in a thousand are spoiled.
#[derive(Clone)]
struct Odds(Arc<Mutex<u32>>);

impl Odds {
    fn new(per_thousand: u32) -> Self {
        Self(Arc::new(Mutex::new(per_thousand)))
    }

    fn strike(&self, rng: &mut Rng) -> bool {
        rng.u32(..1000) < *self.0.lock().unwrap()
    }

    fn set(&self, per_thousand: u32) -> u32 {
        std::mem::replace(&mut self.0.lock().unwrap(), per_thousand)
    }

    async fn certain_for(&self, length: Duration) {
        let usual = self.set(1000);
        sleep(length).await;
        self.set(usual);
    }
}

impl Outside {
    pub async fn start(books: Deployment, seed: u64, damage: &Tally) -> Self {
        let provider = Arc::new(Provider::start(books.pool.clone()).await);
        let (provider_odds, receiver_odds) = (Odds::new(80), Odds::new(3));
        let stalled = Arc::new(Mutex::new(Vec::new()));

        let (odds, tally, mut rng) = (provider_odds.clone(), damage.clone(), Rng::with_seed(seed));
        let (stalling, receiver_rng) = (stalled.clone(), rng.fork());
        provider.plan(move |order, call| {
            let fault = odds.strike(&mut rng).then(|| provider_fault(call, &mut rng))?;
            if matches!(fault, Fault::Stall | Fault::StallThenFailRefund) {
                stalling.lock().unwrap().push(order.to_owned());
            }
            tally.count("provider calls spoiled");
            Some(fault)
        });
        let settler = provider.clone();
        let unstalling = tokio::spawn(async move {
            loop {
                sleep(Duration::from_millis(700)).await;
                let orders = stalled.lock().unwrap().clone();
                orders.iter().for_each(|order| settler.settle(order));
            }
        });

        let receiver = Receiver::start(receiver_odds.clone(), receiver_rng, damage.clone()).await;
        let (damage, _unstalling) = (damage.clone(), AbortOnDropHandle::new(unstalling));
        Self { books, provider, receiver, provider_odds, receiver_odds, damage, _unstalling }
    }

    /// What makes a server pay and deliver here, and take the provider's events.
    pub fn flags(&self) -> Vec<&str> {
        [&self.flags_of_0_1_0()[..], &["--stripe-webhook-secret", STRIPE_SECRET]].concat()
    }

    pub fn flags_of_0_1_0(&self) -> Vec<&str> {
        let webhook = ["--webhook-url", &self.receiver.url, "--webhook-secret", WEBHOOK_SECRET];
        [&TIMES[..], &self.provider.flags(), &webhook].concat()
    }

    pub fn dashboard(&self) -> Dashboard {
        Dashboard { url: self.provider.url.clone(), client: http_client() }
    }

    /// Sends the provider's events to these servers, for as long as the tasks live.
    pub fn send_events(&self, endpoints: &[Endpoint], rng: &mut Rng) -> JoinSet<()> {
        let urls = endpoints.iter().filter(|it| !it.is_0_1_0).map(|it| it.url.clone());
        let (books, urls) = (&self.books.pool, Vec::from_iter(urls));
        let sender = |_| events::send(books.clone(), urls.clone(), rng.fork(), self.damage.clone());
        (0..8).map(sender).collect()
    }

    /// Some of the provider's events that no server has accepted.
    pub async fn unsent_events(&self) -> Vec<String> {
        let sql = "SELECT 'Stripe event ' || body FROM sandbox_events LIMIT 10";
        texts(&mut self.books.pool.acquire().await.unwrap(), sql).await
    }

    pub async fn fail_provider(&self, length: Duration) {
        self.provider_odds.certain_for(length).await;
    }

    pub async fn fail_receiver(&self, length: Duration) {
        self.receiver_odds.certain_for(length).await;
    }

    /// Spoils no more calls.
    pub fn behave(&self) {
        self.provider_odds.set(0);
        self.receiver_odds.set(0);
    }

    /// Adds what the provider and the receiver hold, once every late call has had its effect.
    pub async fn add_to(&self, mut facts: Facts) -> Facts {
        self.provider.quiet().await;
        facts.unfinished.extend(self.unsent_events().await);
        let mut books = self.books.pool.acquire().await.unwrap();
        let intents = "SELECT id, metadata->>'order_id' AS order_id, amount, status FROM intents";
        facts.intents = rows(&mut books, intents).await;
        let refunded = "SELECT DISTINCT metadata->>'order_id' FROM intents
                        WHERE id IN (SELECT intent_id FROM refunds)";
        for order in texts(&mut books, refunded).await {
            let amounts = self.provider.ledger(&order).await.refunds;
            facts.repayments.extend(amounts.into_iter().map(|amount| (order.clone(), amount)));
        }
        let from_dashboard = "SELECT i.metadata->>'order_id' AS order_id, r.amount,
                                  r.id IN (SELECT id FROM failed_refunds) AS has_failed
                              FROM refunds AS r JOIN intents AS i ON i.id = r.intent_id
                              WHERE r.metadata->>'refund_id' IS NULL";
        facts.dashboard_refunds = rows(&mut books, from_dashboard).await;
        let disputed = "SELECT metadata->>'order_id' FROM intents WHERE id IN (SELECT intent_id FROM disputes)";
        facts.disputed_orders = texts(&mut books, disputed).await;
        facts.deliveries = self.receiver.accepted();
        facts
    }
}

/// Leaves out a 500 for a refund that was not made: by design, only an operator can settle that.
fn provider_fault(call: Call, rng: &mut Rng) -> Fault {
    let busy = [StatusCode::TOO_MANY_REQUESTS, StatusCode::SERVICE_UNAVAILABLE];
    let mut faults = vec![
        // Some take effect after the server has stopped waiting.
        Fault::Delay(millis(rng, 0..2500)),
        Fault::LoseRequest,
        Fault::LoseResponse,
        Fault::TurnAway(rng.choice(busy).unwrap()),
        Fault::ServerErrorAfter,
    ];
    match call {
        Call::CreateRefund => {
            faults.extend([Fault::Stall, Fault::FailRefund, Fault::StallThenFailRefund]);
        }
        Call::Confirm => faults.extend([Fault::Stall, Fault::ServerErrorBefore]),
        _ => faults.push(Fault::ServerErrorBefore),
    }
    rng.choice(faults).unwrap()
}
