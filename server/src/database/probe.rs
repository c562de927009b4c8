//! A connection of the monitor's own, and the questions that it asks the database.

use std::net::SocketAddr;

use onceward_support::has_citus;
use sqlx::{
    AssertSqlSafe, ConnectOptions, Connection, Executor, PgConnection, postgres::PgConnectOptions,
};
use tokio::net::lookup_host;

use crate::site::Site;

const DISK_FULL: &str = "53100";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Writable,
    ReadOnly,
    DiskFull,
    /// Commits are waiting for a synchronous standby that does not confirm them.
    Unreplicated,
    Down,
}

pub struct Probe {
    connection: PgConnection,
    has_citus: bool,
    /// Where the host's name led when the connection was made.
    pub peers: Vec<SocketAddr>,
    /// Tells one running server from another behind the same address.
    pub start_time: String,
}

impl Probe {
    pub async fn connect(options: &PgConnectOptions, site: &Site) -> sqlx::Result<Self> {
        let mut connection = options.connect().await?;
        connection.execute("SET idle_session_timeout = 0; SET statement_timeout = '3s'").await?;
        site.enter(&mut connection).await?;
        let peers = match options.get_socket() {
            Some(_) => None,
            None => {
                let host = options.get_host().trim_matches(['[', ']']);
                lookup_host((host, options.get_port())).await.ok()
            }
        };
        let start_time = sqlx::query_scalar("SELECT pg_postmaster_start_time()::text");
        let start_time = start_time.fetch_one(&mut connection).await?;
        let has_citus = has_citus(&mut connection).await?;
        Ok(Self { connection, has_citus, peers: peers.into_iter().flatten().collect(), start_time })
    }

    /// Only `with_disk` can find a full disk, and it costs a write of a megabyte.
    pub async fn examine(&mut self, with_disk: bool) -> sqlx::Result<Condition> {
        if self.has_citus {
            // Only a statement on one of the site's tables reaches its worker.
            self.connection.execute("SELECT FROM migrations LIMIT 1").await?;
        }
        if is_read_only(&mut self.connection).await? {
            Ok(Condition::ReadOnly)
        } else if self.is_unreplicated().await? {
            Ok(Condition::Unreplicated)
        } else if with_disk && self.is_disk_full().await? {
            Ok(Condition::DiskFull)
        } else {
            Ok(Condition::Writable)
        }
    }

    /// Any role sees what its own sessions wait for, whichever replica they belong to.
    async fn is_unreplicated(&mut self) -> sqlx::Result<bool> {
        let sql = "SELECT current_setting('synchronous_standby_names') <> '' AND EXISTS (
                       SELECT FROM pg_stat_activity
                       WHERE datname = current_database() AND wait_event = 'SyncRep'
                         AND query_start < now() - interval '5 seconds')";
        sqlx::query_scalar(sql).fetch_one(&mut self.connection).await
    }

    /// PostgreSQL does not report free space, so this makes a table and rolls it back.
    async fn is_disk_full(&mut self) -> sqlx::Result<bool> {
        let fill = format!(
            "CREATE UNLOGGED TABLE disk_probe_{} AS SELECT generate_series(1, 30000)",
            fastrand::u64(..)
        );
        let mut transaction = self.connection.begin().await?;
        let filled = transaction.execute(AssertSqlSafe(fill)).await;
        transaction.rollback().await?;
        let code = filled.as_ref().err().and_then(|error| error.as_database_error()?.code());
        Ok(code.is_some_and(|code| code == DISK_FULL))
    }
}

pub async fn is_read_only(connection: &mut PgConnection) -> sqlx::Result<bool> {
    let sql = "SELECT current_setting('transaction_read_only')::boolean";
    sqlx::query_scalar(sql).fetch_one(connection).await
}
