//! Lets one process at a time change a database's schema.

use std::time::{Duration, Instant};

use anyhow::ensure;
use sqlx::PgConnection;

const KEY: i64 = i64::from_be_bytes(*b"oncewmig");
const POLL: Duration = Duration::from_millis(50);
/// Long enough for another replica to index a large table.
const MAX_WAIT: Duration = Duration::from_hours(1);

/// Polls, because a statement that blocked on the lock would keep its snapshot. The holder's
/// `CREATE INDEX CONCURRENTLY` waits for every older snapshot, and the two would deadlock.
pub(super) async fn acquire(connection: &mut PgConnection) -> anyhow::Result<()> {
    if try_acquire(connection).await? {
        return Ok(());
    }
    tracing::info!("waiting for another process to finish migrating");
    let started = Instant::now();
    while !try_acquire(connection).await? {
        ensure!(
            started.elapsed() < MAX_WAIT,
            "another process has been migrating for {}: `onceward migrate status` shows what it runs",
            humantime::format_duration(MAX_WAIT)
        );
        tokio::time::sleep(POLL).await;
    }
    Ok(())
}

async fn try_acquire(connection: &mut PgConnection) -> sqlx::Result<bool> {
    sqlx::query_scalar("SELECT pg_try_advisory_lock($1)").bind(KEY).fetch_one(connection).await
}

/// Gives the lock up and passes on the outcome of the work, whose error matters more.
pub(super) async fn release<T>(
    connection: &mut PgConnection,
    outcome: anyhow::Result<T>,
) -> anyhow::Result<T> {
    let released = sqlx::query("SELECT pg_advisory_unlock($1)").bind(KEY).execute(connection).await;
    let value = outcome?;
    released?;
    Ok(value)
}

pub(super) async fn is_held(connection: &mut PgConnection) -> sqlx::Result<bool> {
    sqlx::query_scalar(
        "SELECT EXISTS (
             SELECT FROM pg_locks JOIN pg_database ON pg_database.oid = pg_locks.database
             WHERE datname = current_database() AND locktype = 'advisory' AND objsubid = 1
               AND (classid::bigint << 32 | objid::bigint) = $1)",
    )
    .bind(KEY)
    .fetch_one(connection)
    .await
}
