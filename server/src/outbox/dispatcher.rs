//! The workers that take messages, send them and note how it went.

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, stream};
use onceward_support::{Next, repeat, trace};
use sqlx::PgPool;
use tokio::{
    sync::Notify,
    time::{Instant, timeout},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::Instrument;

use super::{
    destination::{Destination, Failure, Settings, When},
    store::{self, Message, Retry},
};

/// For each destination, so that a message that hangs holds up neither the rest nor other places.
const WORKERS: usize = 4;
const BATCH: usize = 128;
/// A worker starts no send later than this after it took its batch, and hands the rest back.
const START_WITHIN: Duration = Duration::from_secs(2);
/// How often to look for retries, and for what other replicas have queued.
const POLL: Duration = Duration::from_secs(1);
const LONGEST_BACKOFF: Duration = Duration::from_secs(6 * 3600);
/// How long a destination gets messages after the last replica that had it stopped.
const ACTIVE_FOR: Duration = Duration::from_secs(3 * 24 * 3600);

/// Wakes this replica's workers after a commit. NOTIFY would serialise the commits.
#[derive(Clone)]
pub struct Notifier(Arc<[Arc<Notify>]>);

impl Notifier {
    pub fn notify(&self) {
        self.0.iter().for_each(|route| route.notify_one());
    }
}

/// Delivers to the destinations that this replica has, and leaves all other messages alone.
pub struct Dispatcher(Vec<Route>);

struct Route {
    destination: Destination,
    wake: Arc<Notify>,
    timeout: Duration,
    window: Duration,
}

impl Dispatcher {
    pub fn new(settings: &Settings) -> anyhow::Result<Self> {
        let (timeout, window) = (settings.delivery_timeout, settings.delivery_window);
        let route = |destination| Route { destination, wake: Arc::default(), timeout, window };
        Ok(Self(settings.destinations()?.into_iter().map(route).collect()))
    }

    pub fn notifier(&self) -> Notifier {
        Notifier(self.0.iter().map(|route| route.wake.clone()).collect())
    }

    /// Returns once every write from now on will be queued for these destinations.
    pub async fn start(
        self,
        pool: &PgPool,
        tasks: &TaskTracker,
        stop: &CancellationToken,
    ) -> sqlx::Result<()> {
        for route in self.0.into_iter().map(Arc::new) {
            route.keep_active(pool).await?;
            for _ in 0..WORKERS {
                let (route, pool, stop) = (route.clone(), pool.clone(), stop.clone());
                tasks.spawn(async move {
                    repeat("delivery", stop.clone(), || route.pass(&pool, &stop)).await;
                });
            }
            let (pool, stop) = (pool.clone(), stop.clone());
            tasks.spawn(async move {
                repeat("renewing a destination", stop, || route.keep_active(&pool)).await;
            });
        }
        Ok(())
    }
}

impl Route {
    async fn keep_active(&self, pool: &PgPool) -> sqlx::Result<Next> {
        store::activate(pool, &self.destination.name, ACTIVE_FOR).await?;
        Ok(Next::After(Duration::from_secs(60)))
    }

    async fn pass(&self, pool: &PgPool, stop: &CancellationToken) -> sqlx::Result<Next> {
        let name = &self.destination.name;
        let last_start = Instant::now() + START_WITHIN;
        let messages = store::take_due(pool, name, BATCH, self.timeout + 2 * START_WITHIN).await?;
        if messages.is_empty() {
            stop.run_until_cancelled(timeout(POLL, self.wake.notified())).await;
            return Ok(Next::Now);
        }
        if messages.len() == BATCH {
            self.wake.notify_one();
        }

        let attempt = |message: Message| async move {
            let in_time = Instant::now() < last_start && !stop.is_cancelled();
            (if in_time { Some(self.send(&message).await) } else { None }, message)
        };
        let mut attempts =
            stream::iter(messages).map(attempt).buffer_unordered(self.destination.concurrency());
        let (mut delivered, mut retries) = (Vec::new(), Vec::new());
        while let Some((result, Message { id, failures, .. })) = attempts.next().await {
            match result {
                Some(Ok(())) => delivered.push(id),
                Some(Err(Failure { cause, retry })) => {
                    retries.push(Retry { id, delay: delay(retry, failures), error: Some(cause) });
                }
                None => retries.push(Retry { id, delay: Some(Duration::ZERO), error: None }),
            }
        }

        let mut errors = retries.iter().filter_map(|retry| retry.error.as_ref());
        if let Some(error) = errors.next() {
            let count = 1 + errors.count();
            tracing::warn!(destination = name, count, error, "could not deliver messages");
        }
        store::remove(pool, name, &delivered).await?;
        store::reschedule(pool, name, &retries, self.window).await?;
        Ok(Next::Now)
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
        let sent = timeout(self.timeout, self.destination.send(message)).instrument(span).await;
        sent.unwrap_or_else(|_| Err(Failure::passing("no answer in time")))
    }
}

/// Doubles from one second, with jitter so that a backlog does not come back all at once.
fn delay(retry: When, earlier_failures: i32) -> Option<Duration> {
    let backoff = Duration::from_secs(1 << earlier_failures.clamp(0, 20)).min(LONGEST_BACKOFF);
    let backoff = backoff.mul_f64(0.75 + fastrand::f64() / 4.0);
    match retry {
        When::AfterBackoff => Some(backoff),
        When::NoSoonerThan(asked) => Some(backoff.max(asked.min(4 * LONGEST_BACKOFF))),
        When::Never => None,
    }
}
