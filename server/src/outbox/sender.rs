//! Takes one destination's messages and sends each in a task of its own, so that one that hangs
//! holds up no other.

use std::{sync::Arc, time::Duration};

use onceward_support::{Next, PollWindow, repeat, trace};
use sqlx::PgPool;
use tokio::{
    sync::{Notify, Semaphore, mpsc},
    time::{Instant, timeout, timeout_at},
};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{
    backoff,
    destination::{Destination, Failure},
    recorder::Outcome,
    store::{self, Message, Undelivered},
};

/// No send starts later than this after its message was taken. The message is handed back instead.
const START_WITHIN: Duration = Duration::from_secs(2);
/// How often to look for retries, and for what other replicas have queued.
const POLL: Duration = Duration::from_secs(1);
const TIMED_OUT: &str = "no answer in time";

pub struct Sender {
    destination: Destination,
    outcomes: mpsc::Sender<Outcome>,
    wake: Arc<Notify>,
    pool: PgPool,
    stop: CancellationToken,
    window: PollWindow,
    batch_size: usize,
    /// Limits the messages in memory to two batches.
    memory: Arc<Semaphore>,
    connections: Semaphore,
    /// Messages that timed out last time may use only half of the connections.
    slow_connections: Semaphore,
}

impl Sender {
    pub fn new(
        destination: Destination,
        outcomes: mpsc::Sender<Outcome>,
        wake: Arc<Notify>,
        pool: PgPool,
        stop: CancellationToken,
    ) -> Arc<Self> {
        let connections = destination.max_connections();
        let batch_size = 4 * connections;
        Arc::new(Self {
            destination,
            outcomes,
            wake,
            pool,
            stop,
            window: PollWindow::default(),
            batch_size,
            memory: Arc::new(Semaphore::new(2 * batch_size)),
            connections: Semaphore::new(connections),
            slow_connections: Semaphore::new(connections / 2),
        })
    }

    pub async fn run(self: Arc<Self>) {
        repeat("delivery", self.stop.clone(), || self.pass()).await;
    }

    async fn pass(self: &Arc<Self>) -> sqlx::Result<Next> {
        let Self { destination, pool, stop, window, batch_size, .. } = &**self;
        let room = self.memory.clone().acquire_many_owned(*batch_size as u32);
        let Some(Ok(mut room)) = stop.run_until_cancelled(room).await else { return Ok(Next::Now) };

        let last_start = Instant::now() + START_WITHIN;
        let hold = destination.timeout + 2 * START_WITHIN;
        let messages = store::take_due(pool, &destination.name, window, *batch_size, hold).await?;
        let may_be_more = messages.len() == *batch_size;
        for message in messages {
            let (sender, room) = (self.clone(), room.split(1));
            tokio::spawn(async move {
                let undelivered = sender.attempt(&message, last_start).await.err();
                sender.outcomes.send(Outcome::new(message.id, undelivered)).await.ok();
                drop(room);
            });
        }
        if !may_be_more {
            stop.run_until_cancelled(timeout(POLL, self.wake.notified())).await;
        }
        Ok(Next::Now)
    }

    async fn attempt(&self, message: &Message, last_start: Instant) -> Result<(), Undelivered> {
        let permits = async {
            let slow = match message.last_error.as_deref() {
                Some(TIMED_OUT) => Some(self.slow_connections.acquire().await),
                _ => None,
            };
            (slow, self.connections.acquire().await)
        };
        let permits = self.stop.run_until_cancelled(timeout_at(last_start, permits)).await;
        if !matches!(permits, Some(Ok(_))) || Instant::now() >= last_start {
            return Err(Undelivered {
                delay: Some(Duration::ZERO),
                error: None,
                may_give_up: false,
            });
        }
        self.send(message).await.map_err(|Failure { cause, retry }| Undelivered {
            delay: retry.delay(message.failures),
            error: Some(cause),
            may_give_up: backoff::exhausts(self.destination.window, message.failures),
        })
    }

    async fn send(&self, message: &Message) -> Result<(), Failure> {
        let span = tracing::debug_span!(
            parent: None,
            "delivery",
            otel.kind = "producer",
            destination = self.destination.name,
            event = message.kind,
        );
        trace::link(&span, message.traceparent.as_deref());
        let sending = timeout(self.destination.timeout, self.destination.send(message));
        sending.instrument(span).await.unwrap_or_else(|_| Err(Failure::transient(TIMED_OUT)))
    }
}
