//! Transactions that wait for locks only briefly.

use std::time::Duration;

use sqlx::AssertSqlSafe;

/// A statement may rely on an index for the order in which it locks rows. With scans discouraged,
/// estimates are high enough to start the JIT compiler, so its setting goes along.
const REPEAT_PLANNER_SETTINGS: &str = "
    EXECUTE 'SET LOCAL enable_seqscan = ' || current_setting('enable_seqscan');
    EXECUTE 'SET LOCAL enable_bitmapscan = ' || current_setting('enable_bitmapscan');
    EXECUTE 'SET LOCAL jit = ' || current_setting('jit')";

/// The SQL that begins a transaction with these `modes`, such as `ISOLATION LEVEL SERIALIZABLE`.
/// Its idle timeout frees the locks of a server that has stopped without dying.
///
/// With `reach_workers`, the timeouts and the session's choice of scans also hold on the workers of
/// a Citus cluster. That form works on any database, and costs it a little more.
pub fn begin_statement(
    modes: &'static str,
    lock_timeout: Duration,
    reach_workers: bool,
) -> AssertSqlSafe<String> {
    let timeouts = format!(
        "SET LOCAL idle_in_transaction_session_timeout = '10s'; SET LOCAL lock_timeout = {}",
        lock_timeout.as_millis()
    );
    AssertSqlSafe(match reach_workers {
        false => format!("BEGIN {modes}; {timeouts}"),
        // Citus passes a SET to the worker with all the text around it, unless it is in a block.
        true => format!(
            "BEGIN {modes}; SET LOCAL citus.propagate_set_commands = local; \
             DO $$ BEGIN {timeouts}; {REPEAT_PLANNER_SETTINGS}; END $$"
        ),
    })
}

/// Whether a statement gave up waiting for a lock.
pub fn is_lock_timeout(error: &sqlx::Error) -> bool {
    has_code(error, "55P03")
}

/// Whether a statement timed out on a lock, or was in a deadlock.
pub fn is_contended(error: &sqlx::Error) -> bool {
    is_lock_timeout(error) || has_code(error, "40P01")
}

fn has_code(error: &sqlx::Error, sqlstate: &str) -> bool {
    error.as_database_error().and_then(|error| error.code()).is_some_and(|code| code == sqlstate)
}
