//! Keeps a worker's polls cheap while PostgreSQL cannot remove dead rows.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use crate::lock;

/// Consecutive polls overlap by this much, since a row is visible a little later than its time.
const OVERLAP: Duration = Duration::from_secs(1);
/// Longer ago than the year 1, and still within the range of a `timestamptz`.
const WHOLE_INDEX: Duration = Duration::from_secs(4000 * 365 * 24 * 3600);
/// The pause between two scans of the whole index, as a multiple of the time that one takes.
const PAUSE_PER_SCAN: u32 = 2000;
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// How far back a worker looks when it polls an index on time for rows that are due.
///
/// While a snapshot is held, as by `pg_dump`, the rows that a worker has handled stay at the front
/// of its index, and `time <= now() ORDER BY time` reads through all of them. So a poll adds
/// `time >= now() - make_interval(secs => $lookback)`, and starts where the last one ended.
///
/// A row can turn up behind that point: it was locked, it committed late, or the clock was set. To
/// find those, a poll now and then scans the whole index: about once a second while that is cheap,
/// and at least every 30 seconds.
pub struct PollWindow(Mutex<State>);

struct State {
    /// When the last successful poll began.
    polled_at: Instant,
    /// How long before that the next poll starts.
    behind: Duration,
    next_full_scan: Instant,
    last_full_scan_took: Duration,
}

/// One poll. If it is dropped before [`finish`](Self::finish), the next one starts where it started,
/// so no row that it could see is left behind.
pub struct Poll<'a> {
    window: &'a PollWindow,
    start: Instant,
    lookback: Duration,
}

impl Default for PollWindow {
    fn default() -> Self {
        let now = Instant::now();
        Self(Mutex::new(State {
            polled_at: now,
            behind: WHOLE_INDEX,
            next_full_scan: now,
            last_full_scan_took: Duration::ZERO,
        }))
    }
}

impl PollWindow {
    /// Call this with a connection in hand, just before the query.
    pub fn begin(&self) -> Poll<'_> {
        let (mut state, start) = (lock(&self.0), Instant::now());
        if start >= state.next_full_scan {
            state.behind = WHOLE_INDEX;
        }
        let lookback = (state.behind + (start - state.polled_at) + OVERLAP).min(WHOLE_INDEX);
        Poll { window: self, start, lookback }
    }
}

impl Poll<'_> {
    /// The query's `$lookback`, in seconds.
    pub fn lookback(&self) -> f64 {
        self.lookback.as_secs_f64()
    }

    /// `behind` is where the next poll must start, in seconds before this one's `now()`: the time
    /// of the last row that it took, or `None` if it found none.
    pub fn finish(self, behind: Option<f64>) {
        let mut state = lock(&self.window.0);
        state.polled_at = self.start;
        state.behind =
            Duration::from_secs_f64(behind.unwrap_or(0.0).clamp(0.0, WHOLE_INDEX.as_secs_f64()));
    }
}

impl Drop for Poll<'_> {
    fn drop(&mut self) {
        if self.lookback == WHOLE_INDEX {
            let (mut state, took) = (lock(&self.window.0), self.start.elapsed());
            // One slow scan may only mean a busy machine, so the quicker of the last two counts.
            let cost = took.min(std::mem::replace(&mut state.last_full_scan_took, took));
            state.next_full_scan = Instant::now() + (cost * PAUSE_PER_SCAN).min(LONGEST_PAUSE);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ALL: f64 = WHOLE_INDEX.as_secs_f64();

    fn after_two_slow_scans() -> PollWindow {
        let window = PollWindow::default();
        for _ in 0..2 {
            let mut poll = window.begin();
            assert_eq!(poll.lookback(), ALL);
            poll.start -= Duration::from_secs(1);
            poll.finish(None);
        }
        window
    }

    #[test]
    fn a_poll_starts_where_the_last_successful_one_ended() {
        let window = after_two_slow_scans();
        assert!((1.0..60.0).contains(&window.begin().lookback()));

        window.begin().finish(Some(3600.0));
        drop(window.begin());
        assert!((3601.0..3660.0).contains(&window.begin().lookback()));
    }

    #[test]
    fn the_whole_index_is_scanned_again_however_slow_that_is() {
        let window = after_two_slow_scans();
        lock(&window.0).next_full_scan -= LONGEST_PAUSE;
        assert_eq!(window.begin().lookback(), ALL);
    }

    #[test]
    fn a_scan_of_the_whole_index_is_repeated_until_one_finishes() {
        let window = after_two_slow_scans();
        lock(&window.0).next_full_scan -= LONGEST_PAUSE;
        for _ in 0..3 {
            let mut poll = window.begin();
            assert_eq!(poll.lookback(), ALL);
            poll.start -= Duration::from_secs(1);
        }
        window.begin().finish(Some(3600.0));
        assert_eq!(lock(&window.0).behind, Duration::from_secs(3600));
    }
}
