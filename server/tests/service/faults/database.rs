//! A site's tables, reached without the servers.

use std::{sync::Arc, time::Duration};

use fastrand::Rng;
use onceward::{
    auth::{Scope, Token, clients},
    site::Site,
};
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use tokio::time::{sleep, timeout};

use super::history::Operation;
use crate::harness::eventually;

const CLIENTS: usize = 3;

/// How long the servers keep keys.
pub const RETENTION: Duration = Duration::from_secs(7 * 24 * 3600);

/// Rows that the servers are likely to want soon.
const LOCKS: [&str; 5] = [
    "SELECT FROM products ORDER BY random() LIMIT 2 FOR UPDATE",
    "SELECT FROM posts WHERE slug IN ('post-0', 'page-0', 'page-1') FOR UPDATE",
    "SELECT FROM orders WHERE state = 1 ORDER BY id DESC LIMIT 20 FOR UPDATE",
    "SELECT FROM outbox LIMIT 20 FOR UPDATE",
    "SELECT FROM leases LIMIT 5 FOR UPDATE",
];

pub struct Database {
    url: String,
    site: Site,
}

impl Database {
    /// The site must have been migrated.
    pub fn new(url: &str, site: Site) -> Self {
        Self { url: url.into(), site }
    }

    /// A connection on which the site's tables, the keys among them, need no schema.
    pub async fn connect(&self) -> sqlx::Result<PgConnection> {
        let mut connection = PgConnection::connect(&self.url).await?;
        let [tables, keys, _] = self.site.schemas();
        let path = AssertSqlSafe(format!(r#"SET search_path = "{tables}", "{keys}""#));
        sqlx::raw_sql(path).execute(&mut connection).await?;
        Ok(connection)
    }

    /// Adds the callers' clients, each named by its number, and returns their tokens.
    pub async fn add_clients(&self) -> Vec<String> {
        let mut connection = self.connect().await.unwrap();
        let tokens = [(); CLIENTS].map(|()| Token::generate());
        for (number, token) in tokens.iter().enumerate() {
            clients::add(&mut connection, &number.to_string(), &[Scope::All], token).await.unwrap();
        }
        tokens.map(|token| token.expose().to_owned()).into()
    }

    /// Runs a statement until it has committed, through whatever faults.
    pub async fn execute(&self, sql: &str) {
        let execute =
            async || sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut self.connect().await?).await;
        eventually("a statement commits", async || execute().await.is_ok()).await;
    }

    /// Locks some rows for `length`, as an operator's open transaction would, unless a fault or a
    /// deadlock prevents it. Says whether it did.
    pub async fn lock_rows(&self, length: Duration, rng: &mut Rng) -> bool {
        let lock = async {
            let mut connection = self.connect().await?;
            let sql = AssertSqlSafe(format!("BEGIN; {}", rng.choice(LOCKS).unwrap()));
            sqlx::raw_sql(sql).execute(&mut connection).await.map(|_| connection)
        };
        let Ok(Ok(_holder)) = timeout(Duration::from_secs(3), lock).await else { return false };
        sleep(length).await;
        true
    }

    /// Makes it seem that these keys finished a whole retention ago. Deleting them is the servers' job.
    pub async fn age_keys(&self, operations: &[Arc<Operation>]) {
        for client in 0..CLIENTS {
            let own = operations.iter().filter(|operation| operation.key.client == client);
            let keys = Vec::from_iter(own.map(|operation| operation.key.number.to_string()));
            let sql = format!(
                "UPDATE keys SET finish_time = now(), retention = interval '{} seconds'
                 WHERE caller = (SELECT id::text FROM clients WHERE name = '{client}')
                     AND key = ANY('{{{}}}')",
                RETENTION.as_secs(),
                keys.join(","),
            );
            self.execute(&sql).await;
        }
    }
}
