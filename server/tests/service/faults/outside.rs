//! The payment provider and the webhook receiver. Both spoil a few calls all the time, and every
//! call during an outage.

use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use fastrand::Rng;
use http::StatusCode;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use super::{
    callers::millis,
    facts::{Delivery, Facts, rows},
    tally::Tally,
};
use crate::{
    harness::{Deployment, Receiver, Reception, Server},
    payments::provider::{Call, Fault, Provider},
};

/// Short enough that faults outlast them, and that recovery is soon over.
const TIMES: [&str; 3] = ["--lease=500ms", "--stripe-timeout=2s", "--delivery-timeout=2s"];

pub struct Outside {
    /// The provider's database, which no fault touches.
    pub books: Deployment,
    provider: Arc<Provider>,
    receiver: Receiver,
    provider_odds: Odds,
    receiver_odds: Odds,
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
        let receiver = Receiver::start().await;
        let (provider_odds, receiver_odds) = (Odds::new(80), Odds::new(3));
        let stalled = Arc::new(Mutex::new(Vec::new()));

        let (odds, tally, mut rng) = (provider_odds.clone(), damage.clone(), Rng::with_seed(seed));
        let (stalling, mut receiver_rng) = (stalled.clone(), rng.fork());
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

        let (odds, tally) = (receiver_odds.clone(), damage.clone());
        receiver.treat(move |_| {
            if !odds.strike(&mut receiver_rng) {
                return Reception::Accept;
            }
            tally.count("webhooks turned away");
            match receiver_rng.u8(..50) {
                0 => Reception::Hang,
                _ => Reception::Reject(503, vec![]),
            }
        });
        let _unstalling = AbortOnDropHandle::new(unstalling);
        Self { books, provider, receiver, provider_odds, receiver_odds, _unstalling }
    }

    /// Starts a server that pays and delivers here.
    pub async fn serve(&self, database_url: &str, order_expiry: &str) -> Server {
        let flags = [&TIMES[..], &self.provider.flags(), &self.receiver.flags()].concat();
        let variables = [("DATABASE_URL", database_url), ("ONCEWARD_ORDER_EXPIRY", order_expiry)];
        Server::start(&flags, &variables, "").await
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
        let mut books = self.books.pool.acquire().await.unwrap();
        let intents = "SELECT id, metadata->>'order_id' AS order_id, amount, status
                       FROM onceward_sandbox.intents";
        facts.intents = rows(&mut books, intents).await;
        let refunded = "SELECT DISTINCT metadata->>'order_id' FROM onceward_sandbox.intents
                        WHERE id IN (SELECT intent_id FROM onceward_sandbox.refunds)";
        for (order,) in rows::<(String,)>(&mut books, refunded).await {
            let amounts = self.provider.ledger(&order).await.refunds;
            facts.repayments.extend(amounts.into_iter().map(|amount| (order.clone(), amount)));
        }
        facts.deliveries.extend(self.receiver.accepted().into_iter().map(|webhook| Delivery {
            kind: webhook.kind().to_owned(),
            resource_id: webhook.body["data"]["id"].as_str().unwrap().to_owned(),
            id: webhook.id,
        }));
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
