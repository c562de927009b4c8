//! Real PostgreSQL for tests and benchmarks. Everything here panics on failure.
//!
//! Take a [`TestDatabase`] unless the test stops, breaks or reconfigures its server, which is what
//! a [`Cluster`] is for.

mod cluster;
mod database;

use std::path::PathBuf;

pub use cluster::Cluster;
pub use database::TestDatabase;
use sqlx::{AssertSqlSafe, Connection, PgConnection};

use crate::account::Account;
use crate::binaries::Binaries;
use crate::{Error, folder};

/// No test cluster outlives a reboot, so `initdb` need not flush. The servers still do.
const INITDB_FLAGS: [&str; 1] = ["--no-sync"];

/// The folder for all of this user's test clusters, and the binaries to make them with.
fn workspace() -> Result<(PathBuf, Binaries), Error> {
    let dir = std::env::temp_dir().join(format!("onceward-tests-{}", nix::unistd::geteuid()));
    let account = Account::for_new_cluster()?;
    folder::create(&dir)?;
    folder::check(&dir, account)?;
    Ok((dir, Binaries::find(account, None)?))
}

/// Runs SQL that this module wrote, on a connection of its own.
async fn execute(url: &str, sql: String) -> sqlx::Result<()> {
    let mut connection = PgConnection::connect(url).await?;
    sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut connection).await?;
    connection.close().await
}

#[track_caller]
fn or_panic<T>(result: Result<T, impl std::fmt::Display>) -> T {
    match result {
        Ok(value) => value,
        Err(error) => panic!("PostgreSQL for tests: {error}"),
    }
}
