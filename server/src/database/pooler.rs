//! Refuses a pooler in transaction or statement mode, through which our session settings, locks
//! and prepared statements would reach its other clients.

use sqlx::{ConnectOptions, Connection, Executor, PgConnection, Row, postgres::PgConnectOptions};

const ROUNDS: usize = 4;

/// Two sessions of their own each keep one backend, and not the same. Such a pooler gives both the
/// backend that was freed last, or each in turn. This sets and prepares nothing.
pub async fn require_own_sessions(options: &PgConnectOptions) -> sqlx::Result<()> {
    let (mut first, mut second) = (options.connect().await?, options.connect().await?);
    let (ours, theirs) = (backend(&mut first).await?, backend(&mut second).await?);
    let mut is_shared = ours == theirs;
    // Not alternating: with two backends used in turn, each would always get the same one.
    for _ in 0..ROUNDS {
        is_shared |= backend(&mut first).await? != ours;
    }
    is_shared |= backend(&mut second).await? != theirs;
    first.close().await?;
    second.close().await?;
    if is_shared {
        let advice = "it is behind a pooler that shares sessions among clients; connect \
                      directly, or put the pooler in session mode";
        return Err(sqlx::Error::Configuration(advice.into()));
    }
    Ok(())
}

async fn backend(connection: &mut PgConnection) -> sqlx::Result<i32> {
    connection.fetch_one("SELECT pg_backend_pid()").await?.try_get(0)
}
