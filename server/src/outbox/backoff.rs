//! When a failed delivery is tried again.

use std::time::Duration;

const LONGEST_BACKOFF: Duration = Duration::from_hours(6);
const LONGEST_RETRY_AFTER: Duration = Duration::from_hours(24);

#[derive(Clone, Copy)]
pub enum Retry {
    AfterBackoff,
    NoSoonerThan(Duration),
    Never,
}

impl Retry {
    /// Has jitter, so that a backlog does not come back all at once.
    pub fn delay(self, earlier_failures: i32) -> Option<Duration> {
        let backoff = backoff(earlier_failures).mul_f64(0.75 + fastrand::f64() / 4.0);
        match self {
            Self::AfterBackoff => Some(backoff),
            Self::NoSoonerThan(asked) => Some(backoff.max(asked.min(LONGEST_RETRY_AFTER))),
            Self::Never => None,
        }
    }
}

/// Whether the backoffs after this many failures add up to `window`. Counting failures, unlike
/// taking a message's age, does not depend on a clock.
pub fn exhausts(window: Duration, failures: i32) -> bool {
    (0..failures).map(backoff).sum::<Duration>() >= window
}

/// Doubles from one second.
fn backoff(earlier_failures: i32) -> Duration {
    Duration::from_secs(1 << earlier_failures.clamp(0, 20)).min(LONGEST_BACKOFF)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn three_days_take_26_failures() {
        let window = Duration::from_hours(3 * 24);
        assert!(!exhausts(window, 25) && exhausts(window, 26));
    }
}
