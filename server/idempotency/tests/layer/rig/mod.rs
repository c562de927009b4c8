//! A database, replicas whose handler each test writes, and a client that sees the wire.

mod client;
mod gate;
mod replica;
mod service;

use std::time::Duration;

pub use client::{Answer, Call, frame};
pub use gate::Gate;
use onceward_idempotency::Engine;
use onceward_postgres::testing::TestDatabase;
pub use replica::{Handler, Replica, builder, descriptors};
pub use service::{Batch, Note, Receipt, Reply, insert, save, save_then_wait};
use sqlx::{PgPool, postgres::PgPoolOptions};

/// Longer than any test, for a wait that must not run out.
pub const LONG: Duration = Duration::from_secs(120);

/// A database with a table `notes`, in which handlers leave their effects.
pub struct Database {
    /// The test's own connections. Each replica has others.
    pub pool: PgPool,
    url: String,
    _database: Option<TestDatabase>,
}

impl Database {
    pub async fn new() -> Self {
        let database = TestDatabase::new().await;
        let db = Self::at(database.url()).await;
        Self { _database: Some(database), ..db }
    }

    pub async fn at(url: &str) -> Self {
        let db = Self { pool: connect(url, 4), url: url.to_owned(), _database: None };
        db.execute(
            "CREATE TABLE notes (id bigserial, text text, transaction xid8 DEFAULT pg_current_xact_id())",
        )
        .await;
        db
    }

    pub fn connect(&self, connections: u32) -> PgPool {
        connect(&self.url, connections)
    }

    pub async fn engine(&self) -> Engine {
        Engine::builder(self.connect(6)).wait(LONG).lease(LONG).build().await.unwrap()
    }

    pub async fn execute(&self, sql: &'static str) {
        sqlx::raw_sql(sql).execute(&self.pool).await.unwrap();
    }

    pub async fn count(&self, sql: &'static str) -> i64 {
        sqlx::query_scalar(sql).fetch_one(&self.pool).await.unwrap()
    }

    /// The committed effects, oldest first.
    pub async fn notes(&self) -> Vec<String> {
        let query = sqlx::query_scalar("SELECT text FROM notes ORDER BY id");
        query.fetch_all(&self.pool).await.unwrap()
    }

    /// Waits for a query of one boolean to give true.
    pub async fn until(&self, sql: &'static str) {
        let holds = async || sqlx::query_scalar(sql).fetch_one(&self.pool).await.unwrap();
        eventually(sql, holds).await;
    }
}

fn connect(url: &str, connections: u32) -> PgPool {
    let options = PgPoolOptions::new().max_connections(connections).acquire_timeout(LONG);
    options.connect_lazy(url).unwrap()
}

pub async fn eventually(what: &str, holds: impl AsyncFn() -> bool) {
    let polling = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    in_time(what, polling).await;
}

/// Turns a hang into a failure.
pub async fn in_time<T>(what: &str, future: impl Future<Output = T>) -> T {
    let result = tokio::time::timeout(LONG / 2, future).await;
    result.unwrap_or_else(|_| panic!("gave up waiting for: {what}"))
}
