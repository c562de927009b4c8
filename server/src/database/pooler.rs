//! Refuses a pooler in transaction or statement mode, through which our session settings, locks
//! and prepared statements would reach its other clients.

use sqlx::{ConnectOptions, Connection, Executor, PgConnection, Row, postgres::PgConnectOptions};

const ROUNDS: usize = 4;

/// Opens two connections, and checks that each keeps a backend process of its own. A pooler that
/// shares sessions gives both the same backend, or rotates them. No session's state is changed.
pub async fn require_own_sessions(options: &PgConnectOptions) -> sqlx::Result<()> {
    let (mut first, mut second) = (options.connect().await?, options.connect().await?);
    let (ours, theirs) = (backend(&mut first).await?, backend(&mut second).await?);
    let mut is_shared = ours == theirs;
    // Asking the two in turn would miss a pooler that rotates two backends.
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
