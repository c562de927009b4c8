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

/// The lock timeout of a write that names a blocked row. It holds its other rows while it waits.
const KNOWN_TO_BE_BLOCKED: Duration = Duration::from_millis(1);
/// That of a write that names no rows, while another of its operation is blocked.
const PERHAPS_BLOCKED: Duration = Duration::from_millis(20);
const REMEMBER_FOR: Duration = Duration::from_secs(2);

/// When each row last timed out. Writes that do not name their rows count as sharing one.
#[derive(Default)]
pub(crate) struct BlockedRows(Mutex<HashMap<String, Instant>>);

impl BlockedRows {
    pub fn has_any(&self, rows: &[String]) -> bool {
        let blocked = lock(&self.0);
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

    /// Takes note of a short timeout. That blocks no new row, since a busy one can cause it too.
    pub fn still_blocked(&self, rows: &[String]) {
        let mut blocked = lock(&self.0);
        for row in names(rows) {
            if let Some(time) = blocked.get_mut(row) {
                *time = Instant::now();
            }
        }
    }

    /// Takes note of a full timeout. If one of the write's rows is known to be blocked, that
    /// explains it. Otherwise any of them may be, until a write that needs it gets through.
    pub fn timed_out(&self, rows: &[String]) {
        let mut blocked = lock(&self.0);
        blocked.retain(|_, time| time.elapsed() < REMEMBER_FOR);
        if !names(rows).any(|row| blocked.contains_key(row)) {
            blocked.extend(names(rows).map(|row| (row.to_owned(), Instant::now())));
        }
    }

    pub fn got_through(&self, rows: &[String]) {
        let mut blocked = lock(&self.0);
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

    #[test]
    fn only_the_row_that_nothing_gets_through_stays_blocked() {
        let (blocked, both) = (BlockedRows::default(), ["free".to_owned(), "locked".to_owned()]);
        let (free, locked) = both.split_at(1);
        blocked.timed_out(&both);
        assert!(blocked.has_any(free) && blocked.has_any(locked));

        blocked.got_through(free);
        blocked.timed_out(&both);
        blocked.still_blocked(&both);
        assert!(!blocked.has_any(free) && blocked.has_any(locked));
    }
}
