//! Clients with every bad habit: they repeat, hedge, hang up, send late and stop reading.

use std::{
    ops::Range,
    sync::{Arc, Mutex},
    time::{Duration, SystemTime},
};

use fastrand::Rng;
use futures_util::{StreamExt, future::join_all, stream};
use onceward_api::v1::{PostView, StreamPostsRequest};
use tokio::time::{sleep, timeout};
use tokio_util::task::TaskTracker;

use super::{
    call::{Call, Heard, Link},
    endpoint::{self, Endpoint},
    history::{Key, Operation},
    tally::Tally,
    write::Write,
};
use crate::harness::PATIENCE;

/// One call in this many is sent as JSON.
const JSON_ODDS: u8 = 16;
/// How many keys are kept ready to expire.
const MAX_EXPIRABLE: usize = 200;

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
    endpoints: Vec<Endpoint>,
    /// For each client, a connection to each endpoint.
    links: Vec<Vec<Link>>,
    /// `None` if the servers speak only gRPC.
    json: Option<reqwest::Client>,
    history: Mutex<Vec<Arc<Operation>>>,
    /// Operations whose first call was answered, so that no copy of them is on its way.
    expirable: Mutex<Vec<Arc<Operation>>>,
    delayed: TaskTracker,
    start: SystemTime,
    pub manners: Tally,
    pub calls: Tally,
}

pub fn millis(rng: &mut Rng, range: Range<u64>) -> Duration {
    Duration::from_millis(rng.u64(range))
}

pub fn http_client() -> reqwest::Client {
    reqwest::Client::builder().no_proxy().build().unwrap()
}

impl Callers {
    pub fn new(tokens: &[String], endpoints: &[Endpoint]) -> Self {
        let connect = |token: &String| endpoints.iter().map(|to| Link::new(to, token)).collect();
        Self {
            endpoints: endpoints.to_vec(),
            links: tokens.iter().map(connect).collect(),
            json: None,
            history: Mutex::default(),
            expirable: Mutex::default(),
            delayed: TaskTracker::new(),
            start: SystemTime::now(),
            manners: Tally::default(),
            calls: Tally::default(),
        }
    }

    pub fn with_json(self) -> Self {
        Self { json: Some(http_client()), ..self }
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
            Manner::Retried => {
                if self.insist(Ask::Write, &operation, rng.fork()).await == Some(1) {
                    self.offer_for_expiry(&operation);
                }
            }
            Manner::Duplicated => {
                self.repeat(&operation, rng).await;
                self.repeat(&operation, rng).await;
            }
            Manner::Hedged => {
                join_all([(); 3].map(|()| self.insist(Ask::Write, &operation, rng.fork()))).await;
            }
            Manner::Delayed => {
                self.send_later(&operation, millis(rng, 0..2000), rng.fork());
                self.repeat(&operation, rng).await;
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

    /// Sends an operation until it has a final answer. One that was [`Manner::Retried`] may not be
    /// sent again, since its key may expire.
    pub async fn repeat(&self, operation: &Operation, rng: &mut Rng) {
        self.insist(Ask::Write, operation, rng.fork()).await;
    }

    /// Sends writes and opens streams on one connection, reads nothing for `length`, and hangs up.
    pub async fn stop_reading(&self, writes: Vec<Write>, length: Duration, rng: &mut Rng) {
        let server = endpoint::choose(&self.endpoints, false, rng);
        let links = Vec::from_iter(self.links.iter().map(|to| to[server].with_tiny_window()));
        let posts = StreamPostsRequest { view: PostView::Full.into(), ..Default::default() };
        let mut calls = Vec::new();
        for operation in writes.into_iter().map(|write| self.begin(write)) {
            self.manners.count("Unread");
            calls.push(links[operation.key.client].open(Call::of(&operation)));
        }
        calls.extend(
            links.iter().map(|link| link.open(Call::new("BlogService/StreamPosts", &posts))),
        );
        let holding = async {
            let _unread = join_all(calls).await;
            std::future::pending::<()>().await;
        };
        timeout(length, holding).await.ok();
    }

    /// Operations that will never be sent again, so that their keys may expire.
    pub fn take_expirable(&self) -> Vec<Arc<Operation>> {
        let operations = std::mem::take(&mut *self.expirable.lock().unwrap());
        operations.iter().for_each(|operation| operation.expire());
        operations
    }

    /// Asks SettleKey about an operation that was first sent at `since`, and whose key has expired.
    /// It must not say that the key is void.
    pub async fn ask_after_expiry(&self, operation: &Operation, since: SystemTime, rng: &mut Rng) {
        let server = endpoint::choose(&self.endpoints, true, rng);
        match self.links[operation.key.client][server].settle(operation, since).await {
            Heard::Final(answer) => operation.hear(answer),
            Heard::TooOld => self.calls.count("SettleKey of an expired key"),
            Heard::Nothing | Heard::Challenge => {}
        }
    }

    /// Waits until every delayed copy has been sent and answered.
    pub async fn finish(&self) {
        self.delayed.close();
        self.delayed.wait().await;
    }

    /// Every operation, after asking SettleKey about those that have no answer yet.
    pub async fn history(&self) -> Vec<Arc<Operation>> {
        let history = self.history.lock().unwrap().clone();
        let open = history.iter().filter(|operation| operation.end().is_none());
        let settling = stream::iter(open).for_each_concurrent(32, |operation| async {
            let mut rng = Rng::with_seed(operation.key.number as u64);
            while operation.end().is_none() {
                self.insist(Ask::SettleKey, operation, rng.fork()).await;
            }
        });
        // The checker names whatever is left without an answer.
        timeout(PATIENCE, settling).await.ok();
        history
    }

    fn begin(&self, write: Write) -> Arc<Operation> {
        let (mut history, clients) = (self.history.lock().unwrap(), self.links.len());
        let key = Key { client: history.len() % clients, number: history.len() / clients };
        let operation = Arc::new(Operation::new(key, write));
        history.push(operation.clone());
        operation
    }

    fn offer_for_expiry(&self, operation: &Arc<Operation>) {
        let mut expirable = self.expirable.lock().unwrap();
        if expirable.len() < MAX_EXPIRABLE && operation.end().is_some() {
            expirable.push(operation.clone());
        }
    }

    /// Returns how many calls it took, unless it gave up.
    async fn insist(&self, ask: Ask, operation: &Operation, mut rng: Rng) -> Option<u32> {
        let attempts = async {
            for attempt in 0..ask.max_attempts() {
                if self.call(ask, operation, &mut rng, attempt > 0).await {
                    return Some(attempt + 1);
                }
                sleep(millis(&mut rng, 5..(20 << attempt.min(4)))).await;
            }
            None
        };
        timeout(PATIENCE, attempts).await.ok()?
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
        let server = endpoint::choose(&self.endpoints, operation.write.is_in_0_1_0(), rng);
        let (endpoint, link) = (&self.endpoints[server], &self.links[operation.key.client][server]);
        let _open = endpoint.open_call();
        let json = self.json.as_ref().filter(|_| !endpoint.is_0_1_0 && rng.u8(..JSON_ODDS) == 0);
        let json = json.map(|client| link.with_json(client));
        self.calls.count(match (ask, &json) {
            (Ask::SettleKey, _) => "SettleKey",
            (Ask::Write, Some(_)) => "writes in JSON",
            (Ask::Write, None) if endpoint.is_0_1_0 => "writes to 0.1.0",
            (Ask::Write, None) => "writes in gRPC",
        });
        let link = json.as_ref().unwrap_or(link);
        let heard = match ask {
            Ask::Write => Box::pin(link.send(operation, is_retry && rng.bool())).await,
            Ask::SettleKey => Box::pin(link.settle(operation, self.start)).await,
        };
        match heard {
            Heard::Final(answer) => operation.hear(answer),
            Heard::Challenge => {}
            // While the database's clock is days ahead, every key seems too old.
            Heard::Nothing | Heard::TooOld => return false,
        }
        true
    }
}
