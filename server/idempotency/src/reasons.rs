//! The errors that the engine and its front ends answer with.

use std::{
    collections::BTreeMap,
    sync::Mutex,
    time::{Duration, Instant},
};

use onceward_support::{is_lock_timeout, is_lost_worker, lock};

use crate::error::{Code, Conflict, Error, Finality, Reason};

/// A write came without a key.
pub const KEY_MISSING: Reason = Reason(Code::InvalidArgument, "IDEMPOTENCY_KEY_MISSING");
/// A key is not 1 to 255 printable ASCII characters.
pub const KEY_INVALID: Reason = Reason(Code::InvalidArgument, "IDEMPOTENCY_KEY_INVALID");
/// The key belongs to a different request.
pub const KEY_REUSED: Reason = Reason(Code::InvalidArgument, "IDEMPOTENCY_KEY_REUSED");
/// The key was settled before any request used it.
pub const KEY_VOID: Reason = Reason(Code::FailedPrecondition, "IDEMPOTENCY_KEY_VOID");
/// An unknown key cannot be settled, because it may have expired.
pub const KEY_TOO_OLD: Reason = Reason(Code::FailedPrecondition, "KEY_TOO_OLD");
/// The write succeeded earlier, and its answer has been erased since.
pub const ANSWER_ERASED: Reason = Reason(Code::AlreadyExists, "ANSWER_ERASED");
/// Another attempt has the key just now.
pub const IN_PROGRESS: Reason = Reason(Code::Aborted, "REQUEST_IN_PROGRESS");
/// The write failed after a checkpoint, and will be resumed.
pub const UNFINISHED: Reason = Reason(Code::Unavailable, "REQUEST_UNFINISHED");
/// A request is over a limit.
pub const TOO_LARGE: Reason = Reason(Code::ResourceExhausted, "REQUEST_TOO_LARGE");
/// A request is compressed with something other than gzip.
pub const UNKNOWN_ENCODING: Reason = Reason(Code::Unimplemented, "UNKNOWN_ENCODING");
/// A field of the request is not acceptable.
pub const INVALID_FIELD: Reason = Reason(Code::InvalidArgument, "INVALID_FIELD");
/// The request is not a message of its method's type.
pub const MALFORMED: Reason = Reason(Code::InvalidArgument, "MALFORMED_REQUEST");
/// The server has no such method.
pub const UNKNOWN_METHOD: Reason = Reason(Code::Unimplemented, "UNKNOWN_METHOD");
/// The database cannot be used just now.
pub const DATABASE_UNAVAILABLE: Reason = Reason(Code::Unavailable, "DATABASE_UNAVAILABLE");
/// A fault of the server's own.
pub const INTERNAL: Reason = Reason(Code::Internal, "INTERNAL");

const SERIALIZATION_FAILURE: &str = "40001";
const RETRY_AFTER: Duration = Duration::from_millis(250);

pub(crate) fn in_progress() -> Error {
    IN_PROGRESS
        .because("a request with this idempotency key is still running; retry with the same key")
        .retry_after(RETRY_AFTER)
}

/// Logs a fault in the server's code, and tells the caller no more than that there was one.
pub(crate) fn internal(fault: &str) -> Error {
    tracing::error!("{fault}");
    server_failed().caused_by(std::io::Error::other(fault))
}

pub(crate) fn server_failed() -> Error {
    INTERNAL.because("the server failed; its log has the cause")
}

/// The error of work that has passed a checkpoint. Callers take some codes to mean that nothing
/// happened, and would send the write again under a new key, so those are replaced.
pub(crate) fn unfinished(cause: Error) -> Error {
    use Code::*;
    let error = match cause.code() {
        InvalidArgument | Unauthenticated | PermissionDenied | Unimplemented
        | ResourceExhausted => {
            let message = format!("the write has begun, so retry with the same key: {cause}");
            UNFINISHED.because(message).retry_after(Duration::from_secs(1))
        }
        _ => cause,
    };
    error.marked(Finality::Unfinished)
}

/// Logs the error, and shows the caller no SQL. What may pass, such as a lost connection, a timeout
/// or a deadlock, becomes `DATABASE_UNAVAILABLE`, and the rest `INTERNAL`. Neither is recorded.
impl From<sqlx::Error> for Error {
    fn from(cause: sqlx::Error) -> Self {
        let sqlstate = sqlstate(&cause);
        if !is_transient(&cause, &sqlstate) {
            tracing::error!("a query failed: {cause}");
        } else if !sqlstate.starts_with("40") && is_due_in_log(&sqlstate) {
            let fault = if is_lock_timeout(&cause) {
                "a row or table stays locked"
            } else {
                "the database is unavailable"
            };
            tracing::warn!(error = %cause, "{fault}");
        }
        unlogged(cause)
    }
}

/// For a database error that no caller will see.
pub(crate) fn unlogged(cause: sqlx::Error) -> Error {
    let sqlstate = sqlstate(&cause);
    let mut error = match is_transient(&cause, &sqlstate) {
        true => DATABASE_UNAVAILABLE
            .because("the database is unavailable; retry with the same key")
            .retry_after(RETRY_AFTER),
        false => server_failed(),
    };
    error.0.conflict = match &*sqlstate {
        SERIALIZATION_FAILURE | "40P01" => Some(Conflict::Serialization),
        _ if is_lock_timeout(&cause) => Some(Conflict::LockTimeout),
        _ => None,
    };
    error.caused_by(cause)
}

/// A guard that fails counts as a serialization failure.
fn sqlstate(error: &sqlx::Error) -> String {
    match error.as_database_error() {
        Some(error) if crate::guard::has_failed(error) => SERIALIZATION_FAILURE.into(),
        error => error.and_then(|error| error.code()).unwrap_or_default().into_owned(),
    }
}

fn is_transient(error: &sqlx::Error, sqlstate: &str) -> bool {
    use sqlx::Error::*;
    // Connection, rollback, resources, operator intervention, system; then a read-only server and
    // an idle transaction.
    const SQLSTATES: [&str; 7] = ["08", "40", "53", "57", "58", "25006", "25P03"];
    matches!(error, Io(_) | Tls(_) | Protocol(_) | PoolTimedOut | PoolClosed)
        || is_lock_timeout(error)
        || is_lost_worker(error)
        || SQLSTATES.iter().any(|start| sqlstate.starts_with(start))
}

/// An outage fails every request, so each kind of failure is logged once a minute.
pub(crate) fn is_due_in_log(kind: &str) -> bool {
    static LAST_LOGGED: Mutex<BTreeMap<String, Instant>> = Mutex::new(BTreeMap::new());
    let mut last_logged = lock(&LAST_LOGGED);
    last_logged.retain(|_, time| time.elapsed() < Duration::from_secs(60));
    !last_logged.contains_key(kind) && last_logged.insert(kind.into(), Instant::now()).is_none()
}
