//! A workload on any servers of one site, and the check of what came of it.
//!
//! The servers must pay and deliver to the trial's [`Outside`], by its `flags`. Whoever starts a
//! trial allows its workload some operations, breaks what they like meanwhile, and finishes it.

use std::{
    fmt,
    sync::Arc,
    time::{Duration, SystemTime},
};

use fastrand::Rng;
use futures_util::future::join_all;
use tokio::task::JoinSet;

use super::{
    callers::Callers,
    checker::{self, Verdict},
    database::{Database, RETENTION},
    endpoint::Endpoint,
    facts::{self, Facts},
    history::{Answer, Operation},
    outside::Outside,
    tally::Tally,
    workload::{self, Mix, Workload},
};

pub struct Trial<'a> {
    pub workload: Workload,
    callers: Arc<Callers>,
    database: &'a Database,
    outside: &'a Outside,
    _sending_events: JoinSet<()>,
}

/// Displays the counts of operations and calls.
pub struct Report {
    pub history: Vec<Arc<Operation>>,
    pub facts: Facts,
    pub verdict: Verdict,
    /// By the write and how it ended, such as `CreateOrder OUT_OF_STOCK`.
    pub outcomes: Tally,
    pub calls: Tally,
    manners: Tally,
}

impl<'a> Trial<'a> {
    /// The site must be without posts, products and orders.
    pub async fn start(
        endpoints: &[Endpoint],
        database: &'a Database,
        outside: &'a Outside,
        mix: Mix,
        callers: usize,
        rng: &mut Rng,
    ) -> Self {
        let (tokens, count) = (database.add_clients().await, callers);
        let callers = Arc::new(Callers::new(&tokens, endpoints).with_json());
        let workload = Workload::start(&callers, outside.dashboard(), mix, count, rng).await;
        let _sending_events = outside.send_events(endpoints, rng);
        Self { workload, callers, database, outside, _sending_events }
    }

    /// Ends the retention of some keys that no caller will send again.
    pub async fn expire_keys(&self) {
        self.database.age_keys(&self.callers.take_expirable()).await;
    }

    /// Some callers place orders and open streams, and then read nothing for `length`.
    pub async fn stop_reading(&self, length: Duration, rng: &mut Rng) {
        let orders = (0..24).map(|_| workload::basket(rng)).collect();
        self.callers.stop_reading(orders, length, rng).await;
    }

    /// Waits for the operations that were allowed, and for the servers to finish what is open.
    pub async fn finish(self) -> Report {
        let Self { workload, callers, database, outside, .. } = self;
        workload.finish().await;
        // No caller helps from here on: what was abandoned is for recovery to finish.
        outside.behave();
        let mut connection = database.connect().await.unwrap();
        facts::until_settled(&mut connection, outside).await;

        let history = callers.history().await;
        let expired = history.iter().filter(|operation| operation.is_expired()).take(50);
        let (callers, since) = (&callers, history[0].start.elapsed() + RETENTION);
        join_all(expired.map(async |operation| {
            let mut rng = Rng::with_seed(operation.key.number as u64);
            callers.ask_after_expiry(operation, SystemTime::now() - since, &mut rng).await;
        }))
        .await;

        let facts = outside.add_to(Facts::of_database(&mut connection).await).await;
        Report {
            verdict: checker::check(&history, &facts),
            outcomes: outcomes(&history),
            calls: callers.calls.clone(),
            manners: callers.manners.clone(),
            history,
            facts,
        }
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { outcomes, manners, calls, .. } = self;
        write!(f, "Operations\n{outcomes}\nManners\n{manners}\nCalls\n{calls}")
    }
}

fn outcomes(history: &[Arc<Operation>]) -> Tally {
    let outcomes = Tally::default();
    for operation in history {
        let answer = operation.answer();
        let outcome = match &answer {
            Some(Answer::Done(_) | Answer::Erased) => "OK",
            Some(Answer::Refused { reason, .. }) => reason,
            Some(Answer::Void) => "void",
            Some(Answer::Wrong(_)) | None => "without an outcome",
        };
        outcomes.count(&format!("{} {outcome}", operation.write.name()));
    }
    outcomes
}
