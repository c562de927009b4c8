//! Turns the database's errors into the engine's, and logs them.

use std::{
    collections::BTreeMap,
    sync::Mutex,
    time::{Duration, Instant},
};

use onceward_support::{is_lock_timeout, is_lost_worker, lock};

use crate::{
    error::{Conflict, Error},
    reasons::{DATABASE_UNAVAILABLE, RETRY_AFTER, server_failed},
};

const SERIALIZATION_FAILURE: &str = "40001";
const DEADLOCK: &str = "40P01";

/// Logs the error, and shows the caller no SQL. A transient error, such as a lost connection, a
/// timeout or a deadlock, becomes `DATABASE_UNAVAILABLE`, and the rest `INTERNAL`. Neither is recorded.
impl From<sqlx::Error> for Error {
    fn from(cause: sqlx::Error) -> Self {
        let sqlstate = sqlstate(&cause);
        if !is_transient(&cause, &sqlstate) {
            tracing::error!("a query failed: {cause}");
        } else if !sqlstate.starts_with("40") && should_log(&sqlstate) {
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

/// Converts an error without logging it, for one that no caller will see.
pub(crate) fn unlogged(cause: sqlx::Error) -> Error {
    let sqlstate = sqlstate(&cause);
    let mut error = match is_transient(&cause, &sqlstate) {
        true => DATABASE_UNAVAILABLE
            .because("the database is unavailable; retry with the same key")
            .retry_after(RETRY_AFTER),
        false => server_failed(),
    };
    error.0.conflict = match &*sqlstate {
        SERIALIZATION_FAILURE | DEADLOCK => Some(Conflict::Serialization),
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
pub(crate) fn should_log(kind: &str) -> bool {
    static LAST_LOGGED: Mutex<BTreeMap<String, Instant>> = Mutex::new(BTreeMap::new());
    let mut last_logged = lock(&LAST_LOGGED);
    last_logged.retain(|_, time| time.elapsed() < Duration::from_secs(60));
    !last_logged.contains_key(kind) && last_logged.insert(kind.into(), Instant::now()).is_none()
}
