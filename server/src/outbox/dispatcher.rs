//! Starts the outbox's background work.

use std::{sync::Arc, time::Duration};

use chrono::Utc;
use onceward_support::{Next, repeat};
use sqlx::PgPool;
use tokio::{
    sync::Notify,
    time::{Instant, sleep},
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    destination::Destination, recorder::Recorder, registry, sender::Sender, settings::Settings,
    store,
};

const RENEW_EVERY: Duration = Duration::from_secs(60);

/// Wakes this replica's senders after a commit. NOTIFY would serialise the commits.
#[derive(Clone, Default)]
pub struct Notifier(Arc<[Arc<Notify>]>);

impl Notifier {
    pub fn notify(&self) {
        self.0.iter().for_each(|sender| sender.notify_one());
    }
}

/// Delivers to the destinations that this replica has, and leaves all other messages alone.
pub struct Dispatcher {
    destinations: Vec<Destination>,
    /// Has one entry for each destination.
    notifier: Notifier,
}

impl Dispatcher {
    pub fn new(settings: &Settings) -> anyhow::Result<Self> {
        let destinations = settings.destinations()?;
        let notifier = Notifier(destinations.iter().map(|_| Arc::default()).collect());
        Ok(Self { destinations, notifier })
    }

    pub fn notifier(&self) -> Notifier {
        self.notifier.clone()
    }

    /// Returns once every write from now on will be queued for these destinations.
    pub async fn start(
        mut self,
        pool: &PgPool,
        tasks: &TaskTracker,
        stop: &CancellationToken,
    ) -> sqlx::Result<()> {
        registry::register(pool, &mut self.destinations).await?;
        for (destination, wake) in self.destinations.into_iter().zip(self.notifier.0.iter()) {
            destination.log_name();
            tasks.spawn(deliver(destination, wake.clone(), pool.clone(), stop.clone()));
        }
        registry::retire_unused(pool, Utc::now()).await?;
        let (pool, stop) = (pool.clone(), stop.clone());
        tasks.spawn(async move {
            let retiring = repeat("retiring destinations", stop.clone(), || retire_later(&pool));
            stop.run_until_cancelled(retiring).await;
        });
        Ok(())
    }
}

/// All the work for one destination. After `stop`, it finishes and records the sends that are open.
async fn deliver(
    destination: Destination,
    wake: Arc<Notify>,
    pool: PgPool,
    stop: CancellationToken,
) {
    let name = destination.name.clone();
    let (recorder, outcomes) = Recorder::new(&destination, pool.clone());
    let sender = Sender::new(destination, outcomes, wake, pool.clone(), stop.clone());
    let renew =
        || async { registry::activate(&pool, &name).await.map(|()| Next::After(RENEW_EVERY)) };
    tokio::join!(
        sender.run(),
        recorder.run(),
        repeat("renewing a destination", stop.clone(), renew),
        repeat("correcting due times", stop.clone(), || correct_due_times(&pool, &name)),
    );
}

/// Reads the server's clock, waits for five renewals, and retires what had expired by that reading.
/// So if a clock that the server and the database share jumps forward, the replicas that have a
/// destination can renew it first.
async fn retire_later(pool: &PgPool) -> sqlx::Result<Next> {
    let server_time = Utc::now();
    sleep(5 * RENEW_EVERY).await;
    registry::retire_unused(pool, server_time).await?;
    Ok(Next::Now)
}

async fn correct_due_times(pool: &PgPool, destination: &str) -> sqlx::Result<Next> {
    let start = Instant::now();
    if store::correct_due_times(pool, destination, 1000).await? > 0 {
        return Ok(Next::Now);
    }
    // It reads every message that waits for a retry, so it runs less often when there are many.
    let pause = (start.elapsed() * 200).clamp(Duration::from_secs(3), Duration::from_secs(300));
    Ok(Next::After(pause))
}
