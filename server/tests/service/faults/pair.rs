//! A PostgreSQL primary with a synchronous standby.

use std::net::{Ipv4Addr, SocketAddr};

use onceward_postgres::testing::Cluster;
use sqlx::{Connection, PgConnection};
use url::Url;

use crate::harness::{Proxy, eventually};

const SETTINGS: [(&str, &str); 4] = [
    ("fsync", "on"),
    // Frequent checkpoints keep recovery short.
    ("max_wal_size", "256MB"),
    ("wal_keep_size", "128MB"),
    // After a crash, no write commits until the standby has connected again.
    ("wal_retrieve_retry_interval", "50ms"),
];

/// Faults make servers reconnect all the time, and SCRAM is slow in a debug build.
const ACCESS: &str = "local all all trust
host all,replication all 127.0.0.1/32 password
";

pub struct Pair {
    pub primary: Cluster,
    pub standby: Cluster,
}

impl Pair {
    pub async fn new() -> Self {
        let primary = Cluster::with_files(&[("pg_hba.conf", ACCESS)], &SETTINGS).await;
        Self { standby: synchronous_standby(&primary).await, primary }
    }

    /// Where the primary listens.
    pub fn address(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.primary.port()).into()
    }

    /// A URL that stays right after a failover, once `proxy` is pointed at the new primary.
    pub fn url_through(&self, proxy: &Proxy) -> String {
        let mut url = Url::parse(self.primary.url()).unwrap();
        url.set_port(Some(proxy.address.port())).unwrap();
        url.into()
    }

    pub async fn connect(&self) -> PgConnection {
        PgConnection::connect(self.primary.url()).await.unwrap()
    }

    /// Crashes the primary for good, and promotes the standby with whatever it has received.
    pub async fn fail_over(&mut self) {
        self.primary.crash().await;
        self.standby.start().await;
        self.standby.promote().await;
        std::mem::swap(&mut self.primary, &mut self.standby);
    }

    /// Makes another failover possible.
    pub async fn replace_standby(&mut self) {
        self.standby = synchronous_standby(&self.primary).await;
    }
}

/// Returns once the standby has every commit that was acknowledged, and will have every later one.
async fn synchronous_standby(primary: &Cluster) -> Cluster {
    let standby = primary.standby().await;
    let mut connection = PgConnection::connect(primary.url()).await.unwrap();
    for sql in ["ALTER SYSTEM SET synchronous_standby_names = standby", "SELECT pg_reload_conf()"] {
        sqlx::raw_sql(sql).execute(&mut connection).await.unwrap();
    }
    let mut holds = async |sql: &'static str| {
        sqlx::query_scalar::<_, bool>(sql).fetch_one(&mut connection).await.unwrap()
    };
    // Commits begin to wait when the checkpointer has read the setting, which it does before it
    // starts a checkpoint.
    let is_synchronous =
        "SELECT EXISTS (SELECT FROM pg_stat_replication WHERE sync_state = 'sync')";
    eventually("the standby is synchronous", async || holds(is_synchronous).await).await;
    for sql in ["CHECKPOINT", "SELECT pg_logical_emit_message(true, 'barrier', '')"] {
        sqlx::raw_sql(sql).execute(&mut connection).await.unwrap();
    }
    standby
}
