//! How the engine's transactions begin.

use std::time::Duration;

use sqlx::{AssertSqlSafe, PgPool, PgTransaction};

/// An isolation level of PostgreSQL.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "they are PostgreSQL's")]
pub enum Isolation {
    ReadCommitted,
    RepeatableRead,
    Serializable,
}

/// Starts a transaction for a handler, at the session's default level if none is given. The idle
/// timeout frees the locks of a server that has stopped without dying.
pub(crate) fn begin(
    isolation: Option<Isolation>,
    lock_timeout: Duration,
    has_citus: bool,
) -> AssertSqlSafe<String> {
    let level = match isolation {
        None => "",
        Some(Isolation::ReadCommitted) => " ISOLATION LEVEL READ COMMITTED",
        Some(Isolation::RepeatableRead) => " ISOLATION LEVEL REPEATABLE READ",
        Some(Isolation::Serializable) => " ISOLATION LEVEL SERIALIZABLE",
    };
    let timeouts = format!(
        "SET LOCAL idle_in_transaction_session_timeout = '10s'; SET LOCAL lock_timeout = {}",
        lock_timeout.as_millis()
    );
    AssertSqlSafe(match has_citus {
        false => format!("BEGIN{level}; {timeouts}"),
        // Citus passes a SET to the worker with all the text around it, unless it is in a block.
        true => format!(
            "BEGIN{level}; SET LOCAL citus.propagate_set_commands = local; \
             DO $$ BEGIN {timeouts}; END $$"
        ),
    })
}

/// Starts a transaction for the engine's own upkeep, which needs READ COMMITTED whatever the
/// default is. Its statements are not `persistent`, so that each is planned for the size that its
/// table has now. Outside a transaction, a pooler could parse and run one on different connections.
pub(crate) async fn upkeep(pool: &PgPool) -> sqlx::Result<PgTransaction<'static>> {
    pool.begin_with(begin(Some(Isolation::ReadCommitted), Duration::from_secs(5), false)).await
}
