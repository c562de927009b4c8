//! Keeps connections out of their pool between uses that follow each other closely.
//!
//! sqlx spawns a task and pings the database for each connection that returns to a pool, which
//! costs about as much as a short query.

use std::{
    ops::{Deref, DerefMut},
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use sqlx::{PgConnection, PgPool, Postgres, pool::PoolConnection};

use super::lock;

/// Bounds how long the pool's other users, and its checks of a connection, are put off.
const KEEP_FOR: Duration = Duration::from_millis(20);

/// Its only owner is a timer, which sends every connection in it back to the pool.
type Row = Mutex<Vec<PoolConnection<Postgres>>>;

/// A pool, and the connections that were just used.
#[derive(Clone)]
pub struct Shelf {
    pool: PgPool,
    row: Arc<Mutex<Weak<Row>>>,
}

/// A connection that returns to the pool when dropped, unless it is [put back](Self::put_back).
pub struct Borrowed<'a> {
    connection: PoolConnection<Postgres>,
    pool: &'a PgPool,
    row: Weak<Row>,
}

impl Shelf {
    /// An empty shelf in front of `pool`.
    pub fn new(pool: PgPool) -> Self {
        Self { pool, row: Arc::default() }
    }

    /// A connection from the shelf, or else from the pool.
    pub async fn take(&self) -> sqlx::Result<Borrowed<'_>> {
        let row = self.row();
        let kept = row.upgrade().and_then(|row| lock(&row).pop());
        let connection = match kept {
            Some(connection) => connection,
            None => self.pool.acquire().await?,
        };
        Ok(Borrowed { connection, pool: &self.pool, row })
    }

    fn row(&self) -> Weak<Row> {
        let mut current = lock(&self.row);
        if current.strong_count() == 0 {
            let row = Arc::default();
            *current = Arc::downgrade(&row);
            tokio::spawn(async move {
                tokio::time::sleep(KEEP_FOR).await;
                drop(row);
            });
        }
        current.clone()
    }
}

impl Borrowed<'_> {
    /// Offers the connection for another use, unless the pool is short of them. Its last statement
    /// must have succeeded and been read to the end, outside a transaction.
    pub fn put_back(self) {
        let Self { connection, pool, row } = self;
        let has_spare = pool.num_idle() > 0 || pool.size() < pool.options().get_max_connections();
        if let Some(row) = row.upgrade().filter(|_| has_spare) {
            lock(&row).push(connection);
        }
    }
}

impl Deref for Borrowed<'_> {
    type Target = PgConnection;

    fn deref(&self) -> &PgConnection {
        &self.connection
    }
}

impl DerefMut for Borrowed<'_> {
    fn deref_mut(&mut self) -> &mut PgConnection {
        &mut self.connection
    }
}
