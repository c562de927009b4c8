//! Keeps connections out of their pool between uses that follow each other closely.
//!
//! sqlx spawns a task and pings the database for each connection that returns to a pool, which
//! costs about as much as a short query.

use std::{
    ops::{Deref, DerefMut},
    sync::{Arc, Mutex, Weak},
    time::{Duration, Instant},
};

use opentelemetry::{global, metrics::Histogram};
use sqlx::{PgConnection, PgPool, Postgres, pool::PoolConnection};

use crate::mutex::lock;

/// Bounds how long the pool's other users, and its checks of a connection, are put off.
const KEEP_FOR: Duration = Duration::from_millis(20);

/// The connections of one period of `KEEP_FOR`. All return to the pool when it ends.
type Idle = Mutex<Vec<PoolConnection<Postgres>>>;

/// A pool, and the connections that were just used. It measures every wait for a connection.
#[derive(Clone)]
pub struct ConnectionCache {
    pool: PgPool,
    idle: Arc<Mutex<Weak<Idle>>>,
    wait_time: Histogram<f64>,
}

/// A connection that returns to the pool when dropped, unless it is [kept](Self::keep).
pub struct CachedConnection<'a> {
    connection: PoolConnection<Postgres>,
    pool: &'a PgPool,
    idle: Weak<Idle>,
}

impl ConnectionCache {
    /// An empty cache in front of `pool`, which reports to the current global meter provider.
    pub fn new(pool: PgPool) -> Self {
        let wait_time = (global::meter("onceward").f64_histogram("db.client.connection.wait_time"))
            .with_description("The time that it took to get a connection")
            .with_unit("s")
            .with_boundaries(vec![0.0001, 0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1.0, 5.0])
            .build();
        Self { pool, idle: Arc::default(), wait_time }
    }

    /// A connection from the cache, or else from the pool.
    pub async fn acquire(&self) -> sqlx::Result<CachedConnection<'_>> {
        let idle = self.current_period();
        let kept = idle.upgrade().and_then(|idle| lock(&idle).pop());
        let connection = match kept {
            Some(connection) => {
                self.wait_time.record(0.0, &[]);
                connection
            }
            None => self.acquire_from_pool().await?,
        };
        Ok(CachedConnection { connection, pool: &self.pool, idle })
    }

    /// A connection that bypasses the cache, for work that needs to own it.
    pub async fn acquire_from_pool(&self) -> sqlx::Result<PoolConnection<Postgres>> {
        let start = Instant::now();
        let connection = self.pool.acquire().await;
        self.wait_time.record(start.elapsed().as_secs_f64(), &[]);
        connection
    }

    fn current_period(&self) -> Weak<Idle> {
        let mut current = lock(&self.idle);
        if current.strong_count() == 0 {
            let idle = Arc::default();
            *current = Arc::downgrade(&idle);
            tokio::spawn(async move {
                tokio::time::sleep(KEEP_FOR).await;
                drop(idle);
            });
        }
        current.clone()
    }
}

impl CachedConnection<'_> {
    /// Offers the connection for another use, unless the pool is short of them. Its last statement
    /// must have succeeded and been read to the end, outside a transaction.
    pub fn keep(self) {
        let Self { connection, pool, idle } = self;
        let has_spare = pool.num_idle() > 0 || pool.size() < pool.options().get_max_connections();
        if let Some(idle) = idle.upgrade().filter(|_| has_spare) {
            lock(&idle).push(connection);
        }
    }
}

impl Deref for CachedConnection<'_> {
    type Target = PgConnection;

    fn deref(&self) -> &PgConnection {
        &self.connection
    }
}

impl DerefMut for CachedConnection<'_> {
    fn deref_mut(&mut self) -> &mut PgConnection {
        &mut self.connection
    }
}
