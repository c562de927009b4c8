//! Clients with every bad habit: they repeat, hedge, hang up and send late.

use std::{
    ops::Range,
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use fastrand::Rng;
use futures_util::{StreamExt, future::join_all, stream};
use onceward::auth::Scope;
use tokio::time::{sleep, timeout};
use tokio_util::task::TaskTracker;

use super::{
    call::{self, Heard},
    history::{Key, Operation, Write},
    tally::Tally,
};
use crate::harness::{Api, Deployment, PATIENCE};

const CLIENTS: usize = 3;

/// How a write is sent. Each call goes to a server chosen at random.
#[derive(Clone, Copy, Debug)]
pub enum Manner {
    /// Retried until it has a final answer.
    Retried,
    /// Sent again after its answer.
    Duplicated,
    /// Three copies at once.
    Hedged,
    /// With a copy that arrives up to two seconds late.
    Delayed,
    /// The caller hangs up and never returns.
    Abandoned,
    /// The caller hangs up and calls SettleKey, while a delayed copy is on its way.
    Settled,
}

#[derive(Clone, Copy)]
enum Ask {
    Write,
    SettleKey,
}

impl Ask {
    fn max_attempts(self) -> u32 {
        match self {
            Self::Write => 200,
            // A payment that waits for 3-D Secure keeps its key running until the order expires.
            Self::SettleKey => 10,
        }
    }
}

pub struct Callers {
    /// For each client, a connection to each server.
    apis: Vec<Vec<Api>>,
    history: Mutex<Vec<Arc<Operation>>>,
    delayed: TaskTracker,
    start: SystemTime,
    pub manners: Tally,
    pub calls: Tally,
}

/// Adds the clients, each named by its number, and returns their tokens.
pub async fn add_clients(deployment: &Deployment) -> Vec<String> {
    let mut tokens = Vec::new();
    for client in 0..CLIENTS {
        tokens.push(deployment.add_client(&client.to_string(), &[Scope::All]).await);
    }
    tokens
}

pub fn millis(rng: &mut Rng, range: Range<u64>) -> Duration {
    Duration::from_millis(rng.u64(range))
}

impl Callers {
    pub fn new(tokens: &[String], urls: &[String]) -> Arc<Self> {
        let connect = |token: &String| urls.iter().map(|url| Api::new(url, token)).collect();
        Arc::new(Self {
            apis: tokens.iter().map(connect).collect(),
            history: Mutex::default(),
            delayed: TaskTracker::new(),
            start: SystemTime::now(),
            manners: Tally::default(),
            calls: Tally::default(),
        })
    }

    /// Sends a write under a new key. The operation may still be without an answer afterwards.
    pub async fn perform(
        self: &Arc<Self>,
        write: Write,
        manner: Manner,
        rng: &mut Rng,
    ) -> Arc<Operation> {
        let operation = self.begin(write);
        self.manners.count(&format!("{manner:?}"));
        match manner {
            Manner::Retried => self.insist(Ask::Write, &operation, rng.fork()).await,
            Manner::Duplicated => {
                self.insist(Ask::Write, &operation, rng.fork()).await;
                self.insist(Ask::Write, &operation, rng.fork()).await;
            }
            Manner::Hedged => {
                join_all([(); 3].map(|()| self.insist(Ask::Write, &operation, rng.fork()))).await;
            }
            Manner::Delayed => {
                self.send_later(&operation, millis(rng, 0..2000), rng.fork());
                self.insist(Ask::Write, &operation, rng.fork()).await;
            }
            Manner::Abandoned => self.hang_up(&operation, rng).await,
            Manner::Settled => {
                self.hang_up(&operation, rng).await;
                self.send_later(&operation, millis(rng, 0..200), rng.fork());
                self.insist(Ask::SettleKey, &operation, rng.fork()).await;
            }
        }
        operation
    }

    /// Waits until every delayed copy has been sent and answered.
    pub async fn finish(&self) {
        self.delayed.close();
        self.delayed.wait().await;
    }

    /// Every operation, after asking SettleKey about those that have no answer yet.
    pub async fn history(&self) -> Vec<Arc<Operation>> {
        let history = self.history.lock().unwrap().clone();
        let open = history.iter().filter(|operation| operation.answer_count() == 0);
        let settling = stream::iter(open).for_each_concurrent(32, |operation| async {
            let mut rng = Rng::with_seed(operation.key.number as u64);
            while operation.answer_count() == 0 {
                self.insist(Ask::SettleKey, operation, rng.fork()).await;
            }
        });
        // The checker names whatever is left without an answer.
        timeout(PATIENCE, settling).await.ok();
        history
    }

    fn begin(&self, write: Write) -> Arc<Operation> {
        let mut history = self.history.lock().unwrap();
        let key = Key { client: history.len() % CLIENTS, number: history.len() / CLIENTS };
        let operation = Arc::new(Operation::new(key, write));
        history.push(operation.clone());
        operation
    }

    async fn insist(&self, ask: Ask, operation: &Operation, mut rng: Rng) {
        let attempts = async {
            for attempt in 0..ask.max_attempts() {
                if self.call(ask, operation, &mut rng, attempt > 0).await {
                    return;
                }
                sleep(millis(&mut rng, 5..(20 << attempt.min(5)))).await;
            }
        };
        timeout(PATIENCE, attempts).await.ok();
    }

    async fn hang_up(&self, operation: &Operation, rng: &mut Rng) {
        // As likely to come before the call has left as while a payment is at the provider.
        let patience = Duration::from_micros(1 << rng.u32(9..20));
        timeout(patience, self.call(Ask::Write, operation, rng, false)).await.ok();
    }

    fn send_later(self: &Arc<Self>, operation: &Arc<Operation>, delay: Duration, mut rng: Rng) {
        let (callers, operation) = (self.clone(), operation.clone());
        self.delayed.spawn(async move {
            sleep(delay).await;
            timeout(PATIENCE, callers.call(Ask::Write, &operation, &mut rng, false)).await.ok();
        });
    }

    /// Says whether there is no use in calling again.
    async fn call(&self, ask: Ask, operation: &Operation, rng: &mut Rng, is_retry: bool) -> bool {
        let api = rng.choice(&self.apis[operation.key.client]).unwrap();
        let heard = match ask {
            Ask::Write => {
                self.calls.count("writes");
                Box::pin(call::send(api, operation, is_retry && rng.bool())).await
            }
            Ask::SettleKey => {
                self.calls.count("SettleKey");
                Box::pin(call::settle(api, operation, self.start)).await
            }
        };
        match heard {
            Heard::Final(answer) => operation.hear(answer),
            Heard::Challenge => {}
            Heard::Nothing => return false,
        }
        true
    }
}
