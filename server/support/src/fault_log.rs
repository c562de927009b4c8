//! Decides when a fault is worth a line in the log.

use std::{
    sync::Mutex,
    time::{Duration, Instant},
};

use crate::lock;

/// A fault is over at the first success this long after its last failure.
const QUIET_FOR: Duration = Duration::from_secs(60);

/// Tells when a fault begins and when it ends, so that it is logged once however many calls meet
/// it, and even if some calls succeed meanwhile.
#[derive(Default)]
pub struct FaultLog {
    last_failure: Mutex<Option<Instant>>,
}

impl FaultLog {
    /// Notes a failure, and returns whether a fault begins with it.
    pub fn failed(&self) -> bool {
        lock(&self.last_failure).replace(Instant::now()).is_none()
    }

    /// Notes a success, and returns whether a fault ends with it.
    pub fn succeeded(&self) -> bool {
        lock(&self.last_failure).take_if(|time| time.elapsed() >= QUIET_FOR).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fault_lasts_until_a_success_after_a_quiet_minute() {
        let log = FaultLog::default();
        assert!(!log.succeeded());
        assert_eq!([log.failed(), log.succeeded(), log.failed()], [true, false, false]);

        *lock(&log.last_failure).as_mut().unwrap() -= QUIET_FOR;
        assert_eq!([log.succeeded(), log.succeeded(), log.failed()], [true, false, true]);
    }
}
