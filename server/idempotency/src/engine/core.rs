//! The state that all of an engine's writes share, and their connections.

use std::{
    collections::HashMap,
    ops::{Deref, DerefMut},
    sync::{Arc, Mutex},
    time::Duration,
};

use onceward_support::{ConnectionCache, FaultLog, trace};
use sqlx::{PgConnection, PgPool, PgTransaction, SqlSafeStr};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::Instrument;

use super::{in_flight::InFlightKeys, metrics::Metrics, settings::Settings};
use crate::{
    clock::Clock,
    error::Error,
    key::Key,
    lease::Recovery,
    store::{
        Schema,
        keys::{self, Retention, Stored},
        leases::Leases,
        transaction,
    },
};

/// Makes writes take effect once. Clones share everything.
///
/// Use it directly through [`once`](Self::once), or put a front end on it. One engine can serve all
/// three at once, and they share one table of keys.
#[derive(Clone)]
pub struct Engine(pub(crate) Arc<Core>);

impl Engine {
    /// Stops expiry and recovery, and waits for the work in flight, including that of callers who
    /// have hung up. Call it once the server has stopped taking requests.
    pub async fn shutdown(&self) {
        self.0.stop.cancel();
        self.0.tasks.close();
        self.0.tasks.wait().await;
    }

    /// The clock that this engine keeps current.
    pub fn clock(&self) -> Clock {
        self.0.clock.clone()
    }
}

pub(crate) struct Core {
    pub pool: PgPool,
    pub connections: ConnectionCache,
    pub settings: Settings,
    pub has_citus: bool,
    pub clock: Clock,
    pub leases: Leases,
    pub renewal_failures: FaultLog,
    pub recovery: Arc<Recovery>,
    pub in_flight: InFlightKeys,
    /// The mistakes of handlers under `Engine::once`, by operation. A `Definition` cannot remember
    /// them, since `once` makes a new one for each call.
    pub mistakes: Mutex<HashMap<String, &'static str>>,
    pub metrics: Metrics,
    pub tasks: TaskTracker,
    pub stop: CancellationToken,
    /// Transactions leave a connection free, or handlers that also query the pool could each hold
    /// one and wait for a second.
    transactions: Arc<Semaphore>,
    /// Writes that have timed out on a lock share a quarter of the pool.
    pub lock_retries: Semaphore,
}

impl Core {
    pub fn new(pool: PgPool, settings: Settings, has_citus: bool, clock: Clock) -> Self {
        let size = pool.options().get_max_connections() as usize;
        let (tasks, stop): (TaskTracker, CancellationToken) = Default::default();
        let leases = Leases {
            pool: pool.clone(),
            schema: settings.schema.clone(),
            realm: settings.realm.clone(),
            in_any_realm: settings.in_any_realm.clone(),
            duration: settings.lease,
        };
        Self {
            connections: ConnectionCache::new(pool.clone()),
            recovery: Recovery::new(leases.clone(), tasks.clone(), stop.clone()),
            in_flight: InFlightKeys::default(),
            renewal_failures: FaultLog::default(),
            mistakes: Mutex::default(),
            metrics: Metrics::new(),
            transactions: Arc::new(Semaphore::new(if size > 2 { size - 1 } else { size })),
            lock_retries: Semaphore::new(size.div_ceil(4)),
            pool,
            settings,
            has_citus,
            clock,
            leases,
            tasks,
            stop,
        }
    }

    pub fn schema(&self) -> &Schema {
        &self.settings.schema
    }

    /// What is committed under a key, if anything.
    pub async fn find(&self, key: &Key) -> Result<Option<Stored>, Error> {
        Ok(keys::find(&self.connections, self.schema(), &[key]).await?.remove(0))
    }

    /// Begins a transaction. It calls `lock_timeout` only once it has a connection.
    pub async fn begin(
        &self,
        lock_timeout: impl FnOnce() -> Duration,
    ) -> sqlx::Result<Transaction> {
        let permit = self.transactions.clone().acquire_owned();
        let permit = timeout(self.pool.options().get_acquire_timeout(), permit).await;
        let _permit = permit.ok().and_then(Result::ok).ok_or(sqlx::Error::PoolTimedOut)?;
        let connection = self.connections.acquire_from_pool().await?;
        let begin = transaction::begin(self.settings.isolation, lock_timeout(), self.has_citus)
            .into_sql_str();
        Ok(Transaction { inner: PgTransaction::begin(connection, Some(begin)).await?, _permit })
    }

    /// Runs the adopter's hook, before anything is done for `caller` in a transaction.
    pub async fn set_up(&self, transaction: &mut PgConnection, caller: &str) -> sqlx::Result<()> {
        match &self.settings.on_begin {
            Some(hook) => hook(transaction, caller).await,
            None => Ok(()),
        }
    }

    /// Counts from the later of the two clocks, so that one that is behind shortens nothing.
    pub fn retention(&self) -> Retention {
        let period = self.settings.retention;
        Retention { period, until: self.clock.latest() + period }
    }
}

/// Dropping it rolls it back.
pub(crate) struct Transaction {
    inner: PgTransaction<'static>,
    _permit: OwnedSemaphorePermit,
}

impl Transaction {
    pub async fn commit(self) -> sqlx::Result<()> {
        self.inner.commit().instrument(trace::database("COMMIT")).await
    }

    /// For a transaction that is empty, and whose end nobody needs to wait for.
    pub async fn close(self) {
        self.inner.commit().await.ok();
    }

    /// Returns once the keys are free again. A failure is harmless: a broken connection rolls back.
    pub async fn rollback(self) {
        self.inner.rollback().await.ok();
    }
}

impl Deref for Transaction {
    type Target = PgConnection;

    fn deref(&self) -> &PgConnection {
        &self.inner
    }
}

impl DerefMut for Transaction {
    fn deref_mut(&mut self) -> &mut PgConnection {
        &mut self.inner
    }
}
