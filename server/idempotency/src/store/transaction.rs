//! How the engine's transactions begin.

use std::time::Duration;

use onceward_support::begin_statement;
use sqlx::{AssertSqlSafe, PgPool, PgTransaction};

/// An isolation level of PostgreSQL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "they are PostgreSQL's")]
pub enum Isolation {
    ReadCommitted,
    RepeatableRead,
    Serializable,
}

/// Starts a transaction for a handler, at the session's default level if none is given.
pub(crate) fn begin(
    isolation: Option<Isolation>,
    lock_timeout: Duration,
    has_citus: bool,
) -> AssertSqlSafe<String> {
    let level = match isolation {
        None => "",
        Some(Isolation::ReadCommitted) => "ISOLATION LEVEL READ COMMITTED",
        Some(Isolation::RepeatableRead) => "ISOLATION LEVEL REPEATABLE READ",
        Some(Isolation::Serializable) => "ISOLATION LEVEL SERIALIZABLE",
    };
    begin_statement(level, lock_timeout, has_citus)
}

/// Starts a transaction for the engine's own upkeep, which needs READ COMMITTED whatever the
/// default is. Its statements are not `persistent`, so that each is planned for the size that its
/// table has now. Outside a transaction, a pooler could parse and run one on different connections.
pub(crate) async fn upkeep(pool: &PgPool) -> sqlx::Result<PgTransaction<'static>> {
    pool.begin_with(begin(Some(Isolation::ReadCommitted), Duration::from_secs(5), true)).await
}
