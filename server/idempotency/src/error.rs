//! The errors that the layer itself answers with.

use std::{
    sync::atomic::{AtomicU64, Ordering},
    time::{Duration, UNIX_EPOCH},
};

use tonic::{Code, Status};

use crate::problem::Reason;

pub(crate) const KEY_MISSING: Reason = Reason(Code::InvalidArgument, "IDEMPOTENCY_KEY_MISSING");
pub(crate) const KEY_INVALID: Reason = Reason(Code::InvalidArgument, "IDEMPOTENCY_KEY_INVALID");
pub(crate) const KEY_REUSED: Reason = Reason(Code::InvalidArgument, "IDEMPOTENCY_KEY_REUSED");
pub(crate) const KEY_VOID: Reason = Reason(Code::FailedPrecondition, "IDEMPOTENCY_KEY_VOID");
pub(crate) const KEY_TOO_OLD: Reason = Reason(Code::FailedPrecondition, "KEY_TOO_OLD");
pub(crate) const TOO_LARGE: Reason = Reason(Code::ResourceExhausted, "REQUEST_TOO_LARGE");
pub(crate) const UNKNOWN_ENCODING: Reason = Reason(Code::Unimplemented, "UNKNOWN_ENCODING");
const IN_PROGRESS: Reason = Reason(Code::Aborted, "REQUEST_IN_PROGRESS");
/// A field of the request is not acceptable.
pub const INVALID_FIELD: Reason = Reason(Code::InvalidArgument, "INVALID_FIELD");
/// The request is not a gRPC message of its method's type.
pub const MALFORMED: Reason = Reason(Code::InvalidArgument, "MALFORMED_REQUEST");
/// The server has no such method.
pub const UNKNOWN_METHOD: Reason = Reason(Code::Unimplemented, "UNKNOWN_METHOD");
/// The database cannot be used just now.
pub const DATABASE_UNAVAILABLE: Reason = Reason(Code::Unavailable, "DATABASE_UNAVAILABLE");
/// A fault of the server's own.
pub const INTERNAL: Reason = Reason(Code::Internal, "INTERNAL");

pub(crate) fn in_progress() -> Status {
    IN_PROGRESS
        .because("a request with this idempotency key is still running; retry with the same key")
        .retry_after(Duration::from_millis(250))
        .into()
}

/// Logs a fault in the server's code, and tells the caller no more than that there was one.
pub(crate) fn internal(fault: &str) -> Status {
    tracing::error!("{fault}");
    INTERNAL.because("the server failed; its log has the cause").into()
}

/// Logs a database error, and turns it into a status that shows the caller no SQL.
///
/// What may pass, such as a lost connection, a timeout or a deadlock, becomes `UNAVAILABLE`. The
/// rest becomes `INTERNAL`. Neither is recorded, so the key stays usable.
pub fn database_error(error: sqlx::Error) -> Status {
    if !may_pass(&error) {
        return internal(&format!("a query failed: {error}"));
    }
    // An outage fails every request, and one line a second says as much as thousands.
    static LAST_LOGGED: AtomicU64 = AtomicU64::new(0);
    let second = UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();
    if LAST_LOGGED.swap(second, Ordering::Relaxed) != second {
        tracing::warn!(%error, "the database is unavailable");
    }
    DATABASE_UNAVAILABLE
        .because("the database is unavailable; retry with the same key")
        .retry_after(Duration::from_millis(250))
        .into()
}

pub(crate) fn is_lock_timeout(error: &sqlx::Error) -> bool {
    error.as_database_error().and_then(|error| error.code()).is_some_and(|code| code == "55P03")
}

fn may_pass(error: &sqlx::Error) -> bool {
    use sqlx::Error::*;
    // Connection, rollback, resources, operator intervention, system; then a read-only server, an
    // idle transaction and a lock timeout.
    const SQLSTATES: [&str; 8] = ["08", "40", "53", "57", "58", "25006", "25P03", "55P03"];
    match error {
        Io(_) | Tls(_) | Protocol(_) | PoolTimedOut | PoolClosed => true,
        Database(error) => {
            error.code().is_some_and(|code| SQLSTATES.iter().any(|start| code.starts_with(start)))
        }
        _ => false,
    }
}
