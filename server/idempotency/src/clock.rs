//! The time, from two clocks of which either may be wrong.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant, SystemTime},
};

use onceward_support::lock;

/// Clocks that differ by no more than this agree.
const TOLERANCE: Duration = Duration::from_secs(5);

/// The database's clock without a round trip, checked against this machine's.
///
/// The engine keeps it current. While the two disagree, it logs that, and goes by the one that has
/// kept pace with monotonic time since they last agreed.
///
/// | For | Use |
/// |---|---|
/// | The time of a new row | [`now`](Self::now) |
/// | A time that queries will compare with SQL's `now()` | [`database_time`](Self::database_time) |
/// | Deciding that something has expired | [`confirmed_time`](Self::confirmed_time) |
#[derive(Clone, Default)]
pub struct Clock(Arc<Mutex<State>>);

#[derive(Clone, Copy, Default)]
struct State {
    database: Option<Reading>,
    last_agreed: Option<Reading>,
    disagree: bool,
}

/// What a clock showed at some instant.
#[derive(Clone, Copy)]
struct Reading(SystemTime, Instant);

impl Reading {
    fn at(self, instant: Instant) -> SystemTime {
        self.0 + instant.saturating_duration_since(self.1)
    }
}

impl Clock {
    /// The time for a new row: the database's, unless that is known to be wrong.
    pub fn now(&self) -> SystemTime {
        lock(&self.0).now(Reading::system())
    }

    /// The database's time, for what its queries will compare with `now()`. It is never ahead of
    /// the database's clock when a [prepared](crate::Writes) write that used it commits.
    pub fn database_time(&self) -> SystemTime {
        lock(&self.0).database(Reading::system())
    }

    /// A time that has certainly come, for a step that cannot be undone, such as expiring a row.
    pub fn confirmed_time(&self) -> SystemTime {
        lock(&self.0).confirmed(Reading::system())
    }

    /// The later of the two clocks.
    pub(crate) fn latest(&self) -> SystemTime {
        self.database_time().max(SystemTime::now())
    }

    /// How far this machine's clock is ahead of the database's, in seconds.
    pub(crate) fn offset(&self) -> f64 {
        match SystemTime::now().duration_since(self.database_time()) {
            Ok(ahead) => ahead.as_secs_f64(),
            Err(behind) => -behind.duration().as_secs_f64(),
        }
    }

    /// Takes in the time that the database gave to a query that was sent at `sent`.
    pub(crate) fn observe(&self, reported: SystemTime, sent: Instant) {
        lock(&self.0).observe(reported, sent, Reading::system());
    }

    /// Replaces an estimate that the database has rejected.
    pub(crate) fn reset(&self, reported: SystemTime) {
        let system = Reading::system();
        lock(&self.0).observe(reported, system.1, system);
    }
}

impl Reading {
    fn system() -> Self {
        Self(SystemTime::now(), Instant::now())
    }
}

impl State {
    fn database(&self, system: Reading) -> SystemTime {
        self.database.map_or(system.0, |reading| reading.at(system.1))
    }

    fn now(&self, system: Reading) -> SystemTime {
        let database = self.database(system);
        match self.last_agreed.map(|agreed| agreed.at(system.1)) {
            Some(expected)
                if distance(database, system.0) > TOLERANCE
                    && distance(system.0, expected) < distance(database, expected) =>
            {
                system.0
            }
            _ => database,
        }
    }

    fn confirmed(&self, system: Reading) -> SystemTime {
        match self.last_agreed {
            Some(_) => self.database(system).min(self.now(system)),
            None => self.database(system).min(system.0),
        }
    }

    fn observe(&mut self, reported: SystemTime, sent: Instant, system: Reading) {
        // The database's clock has moved on since it was read, by at most the query's duration.
        // An estimate within those bounds is kept, so that a slow answer does not set it back.
        let latest = reported + system.1.saturating_duration_since(sent);
        let estimate = self.database.map_or(reported, |reading| reading.at(system.1));
        let time = if (reported..=latest).contains(&estimate) { estimate } else { reported };
        self.database = Some(Reading(time, system.1));

        let offset = distance(time, system.0);
        match (offset > TOLERANCE, self.disagree) {
            (true, false) => tracing::warn!(
                seconds = offset.as_secs(),
                "the clocks of this machine and the database disagree"
            ),
            (false, true) => {
                tracing::info!("the clocks of this machine and the database agree again")
            }
            _ => {}
        }
        self.disagree = offset > TOLERANCE;
        if !self.disagree {
            self.last_agreed = self.database;
        }
    }
}

fn distance(a: SystemTime, b: SystemTime) -> Duration {
    a.duration_since(b).unwrap_or_else(|error| error.duration())
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: Duration = Duration::from_secs(24 * 3600);

    fn after(mut state: State, database: SystemTime, system: Reading) -> State {
        state.observe(database, system.1, system);
        state
    }

    #[test]
    fn the_clock_that_steps_is_ignored() {
        let start @ Reading(time, instant) = Reading::system();
        let agreed = after(State::default(), time, start);
        let (right, later) = (time + DAY / 24, instant + DAY / 24);
        for wrong in [right + DAY, right - DAY] {
            for (database, system) in [(wrong, right), (right, wrong)] {
                let system = Reading(system, later);
                let state = after(agreed, database, system);
                assert_eq!(
                    (state.now(system), state.confirmed(system)),
                    (right, right.min(database))
                );
                assert_eq!(state.database(system), database);
            }
        }
    }

    #[test]
    fn of_clocks_that_never_agreed_only_the_earlier_time_is_confirmed() {
        let system @ Reading(time, _) = Reading::system();
        for database in [time + DAY, time - DAY] {
            let state = after(State::default(), database, system);
            assert_eq!(
                (state.now(system), state.confirmed(system)),
                (database, database.min(time))
            );
        }
    }

    #[test]
    fn a_slow_answer_does_not_set_the_estimate_back() {
        let start @ Reading(time, sent) = Reading::system();
        let mut state = after(State::default(), time, start);
        let answered = Reading(time + Duration::from_secs(2), sent + Duration::from_secs(2));
        state.observe(time, sent, answered);
        assert_eq!(state.database(answered), answered.0);
    }
}
