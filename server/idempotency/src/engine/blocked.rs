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

/// How long a write that is likely to be blocked waits for a lock.
pub(super) const BRIEF_LOCK_TIMEOUT: Duration = Duration::from_millis(20);
const REMEMBER_FOR: Duration = Duration::from_secs(2);

/// When each row last timed out. Writes that do not name their rows count as sharing one.
#[derive(Default)]
pub(crate) struct BlockedRows(Mutex<HashMap<String, Instant>>);

impl BlockedRows {
    pub fn has_any(&self, rows: &[String]) -> bool {
        let blocked = lock(&self.0);
        names(rows).any(|row| blocked.get(row).is_some_and(|time| time.elapsed() < REMEMBER_FOR))
    }

    /// Takes note of a write that timed out. If one of its rows is known to be blocked, that
    /// explains it. Otherwise any of them may be, until a write that needs it gets through.
    pub fn timed_out(&self, rows: &[String]) {
        let mut blocked = lock(&self.0);
        blocked.retain(|_, time| time.elapsed() < REMEMBER_FOR);
        let is_explained = names(rows).any(|row| blocked.contains_key(row));
        for row in names(rows) {
            if !is_explained || blocked.contains_key(row) {
                blocked.insert(row.to_owned(), Instant::now());
            }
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
        assert!(!blocked.has_any(free) && blocked.has_any(locked));
    }
}
