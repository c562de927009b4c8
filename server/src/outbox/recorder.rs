//! Writes the outcomes of one destination's sends to the database, many in a statement.

use std::{collections::HashSet, time::Duration};

use onceward_support::FaultLog;
use sqlx::PgPool;
use tokio::{
    sync::mpsc,
    time::{Instant, sleep},
};
use uuid::Uuid;

use super::{
    destination::Destination,
    store::{self, Undelivered},
};

const BATCH: usize = 512;
/// How long outcomes are collected before a batch that is not full is written.
const COLLECT_FOR: Duration = Duration::from_millis(5);
/// An outcome whose row is locked, or that meets a database error, is tried again for this long.
/// After that the message comes due again, as if its server had died.
const RETRY_FOR: Duration = Duration::from_secs(4);
const RETRY_PAUSE: Duration = Duration::from_millis(100);

pub struct Outcome {
    id: Uuid,
    /// `None` if the message was delivered.
    undelivered: Option<Undelivered>,
    time: Instant,
}

impl Outcome {
    pub fn new(id: Uuid, undelivered: Option<Undelivered>) -> Self {
        Self { id, undelivered, time: Instant::now() }
    }
}

pub struct Recorder {
    destination: String,
    delivery_window: Duration,
    pool: PgPool,
    outcomes: mpsc::Receiver<Outcome>,
    failures: FaultLog,
    dead_letters: FaultLog,
    database_errors: FaultLog,
}

impl Recorder {
    pub fn new(destination: &Destination, pool: PgPool) -> (Self, mpsc::Sender<Outcome>) {
        let (sender, outcomes) = mpsc::channel(BATCH);
        let recorder = Self {
            destination: destination.name.clone(),
            delivery_window: destination.window,
            pool,
            outcomes,
            failures: FaultLog::default(),
            dead_letters: FaultLog::default(),
            database_errors: FaultLog::default(),
        };
        (recorder, sender)
    }

    /// Runs until every sender has gone and the last outcome is written.
    pub async fn run(mut self) {
        let mut pending = Vec::new();
        loop {
            if pending.is_empty() {
                let Some(first) = self.outcomes.recv().await else { return };
                pending.push(first);
                if self.outcomes.len() < BATCH / 4 {
                    sleep(COLLECT_FOR).await;
                }
            } else if self.outcomes.len() < BATCH / 4 {
                sleep(RETRY_PAUSE).await;
            }
            pending.extend(std::iter::from_fn(|| self.outcomes.try_recv().ok()).take(BATCH));

            if let Err(error) = self.record(&mut pending).await {
                if self.database_errors.failed() {
                    tracing::warn!(destination = self.destination, %error, "could not record deliveries");
                }
                sleep(RETRY_PAUSE).await;
            }
            pending.retain(|outcome| outcome.time.elapsed() < RETRY_FOR);
        }
    }

    /// Leaves in `pending` what could not be written.
    async fn record(&self, pending: &mut Vec<Outcome>) -> sqlx::Result<()> {
        let (pool, destination) = (&self.pool, &self.destination);
        let delivered = pending.iter().filter(|outcome| outcome.undelivered.is_none());
        let delivered: Vec<_> = delivered.map(|outcome| outcome.id).collect();
        let removed = HashSet::<_>::from_iter(store::remove(pool, destination, &delivered).await?);
        pending.retain(|outcome| !removed.contains(&outcome.id));

        // If the clock jumps forward, a message may be sent twice at once. One outcome is enough.
        let mut seen = HashSet::new();
        let undelivered: Vec<_> = (pending.iter())
            .filter_map(|outcome| Some((outcome.id, outcome.undelivered.as_ref()?)))
            .filter(|(id, _)| seen.insert(*id))
            .collect();
        let changed = store::reschedule(pool, destination, &undelivered, self.delivery_window);
        let changed = changed.await?;
        self.log(
            undelivered.iter().find_map(|(_, message)| message.error.as_deref()),
            !removed.is_empty(),
            changed.iter().any(|&(_, is_dead)| is_dead),
        );
        let changed: HashSet<_> = changed.into_iter().map(|(id, _)| id).collect();
        pending.retain(|outcome| outcome.undelivered.is_none() || !changed.contains(&outcome.id));
        Ok(())
    }

    fn log(&self, error: Option<&str>, any_delivered: bool, any_dead: bool) {
        let destination = &self.destination;
        if error.is_some() && self.failures.failed() {
            tracing::warn!(destination, error, "could not deliver messages");
        }
        if any_dead && self.dead_letters.failed() {
            tracing::warn!(destination, "gave up messages; see `onceward outbox list`");
        }
        if any_delivered {
            self.database_errors.succeeded();
            self.dead_letters.succeeded();
            if self.failures.succeeded() {
                tracing::info!(destination, "delivery works again");
            }
        }
    }
}
