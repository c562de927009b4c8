//! Remembers the rows on which an operation's writes have timed out.
//!
//! A write that needs such a row stays out of groups and waits only briefly, so that it holds up
//! no other write and keeps no connection for long.

use std::{
    collections::HashMap,
    sync::Mutex,
    time::{Duration, Instant},
};

use onceward_support::lock;

use super::settings::Settings;
use crate::error::{Conflict, Error};

/// The lock timeout of a write that names a blocked row. It holds its other rows while it waits.
const KNOWN_TO_BE_BLOCKED: Duration = Duration::from_millis(1);
/// That of a write that names no rows, while another of its operation is blocked.
const PERHAPS_BLOCKED: Duration = Duration::from_millis(20);
const REMEMBER_FOR: Duration = Duration::from_secs(2);

pub(crate) struct BlockedRows {
    /// When each row last timed out. Writes that do not name their rows count as sharing one.
    timeouts: Mutex<HashMap<String, Instant>>,
    /// A write that is not tried again needs its whole lock timeout, so nothing is remembered then.
    is_enabled: bool,
}

impl BlockedRows {
    pub fn new(settings: &Settings) -> Self {
        Self { timeouts: Mutex::default(), is_enabled: settings.retries_lock_timeouts() }
    }

    pub fn has_any(&self, rows: &[String]) -> bool {
        let blocked = lock(&self.timeouts);
        names(rows).any(|row| blocked.get(row).is_some_and(|time| time.elapsed() < REMEMBER_FOR))
    }

    /// The short lock timeout of a write that has a blocked row.
    pub fn lock_timeout(&self, rows: &[String]) -> Option<Duration> {
        self.has_any(rows).then_some(if rows.is_empty() {
            PERHAPS_BLOCKED
        } else {
            KNOWN_TO_BE_BLOCKED
        })
    }

    /// Takes note of an error, if it is a lock timeout. `short_timeout` is what
    /// [`lock_timeout`](Self::lock_timeout) gave the write's transaction.
    pub fn failed(&self, rows: &[String], error: &Error, short_timeout: Option<Duration>) {
        if !self.is_enabled || error.0.conflict != Some(Conflict::LockTimeout) {
            return;
        }
        let (mut blocked, now) = (lock(&self.timeouts), Instant::now());
        if short_timeout.is_some() {
            // A row that is merely busy can cause a short timeout, so this blocks no new row.
            for row in names(rows) {
                if let Some(time) = blocked.get_mut(row) {
                    *time = now;
                }
            }
            return;
        }
        // If one of the rows is known to be blocked, that explains the timeout. Otherwise any of
        // them may be, until a write that needs it succeeds.
        blocked.retain(|_, time| time.elapsed() < REMEMBER_FOR);
        if !names(rows).any(|row| blocked.contains_key(row)) {
            blocked.extend(names(rows).map(|row| (row.to_owned(), now)));
        }
    }

    pub fn succeeded(&self, rows: &[String]) {
        let mut blocked = lock(&self.timeouts);
        if !blocked.is_empty() {
            rows.iter().for_each(|row| _ = blocked.remove(row));
        }
    }
}

fn names(rows: &[String]) -> impl Iterator<Item = &str> {
    rows.iter().map(String::as_str).chain(rows.is_empty().then_some(""))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lock_timeout() -> Error {
        let mut error = crate::reasons::server_failed();
        error.0.conflict = Some(Conflict::LockTimeout);
        error
    }

    #[test]
    fn only_the_row_that_nothing_gets_through_stays_blocked() {
        let settings = Settings { lock_timeout: Duration::from_millis(200), ..Settings::default() };
        let (blocked, both) =
            (BlockedRows::new(&settings), ["free".to_owned(), "locked".to_owned()]);
        let (free, locked) = both.split_at(1);
        blocked.failed(&both, &crate::reasons::server_failed(), None);
        assert!(!blocked.has_any(&both));
        blocked.failed(&both, &lock_timeout(), None);
        assert!(blocked.has_any(free) && blocked.has_any(locked));

        blocked.succeeded(free);
        blocked.failed(&both, &lock_timeout(), None);
        blocked.failed(&both, &lock_timeout(), blocked.lock_timeout(&both));
        assert!(!blocked.has_any(free) && blocked.has_any(locked));
    }

    #[test]
    fn no_row_is_blocked_where_lock_timeouts_are_not_retried() {
        let blocked = BlockedRows::new(&Settings::default());
        blocked.failed(&[], &lock_timeout(), None);
        assert_eq!(blocked.lock_timeout(&[]), None);
    }
}
