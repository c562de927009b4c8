//! What the layer measures, through the global OpenTelemetry meter provider.

use std::{sync::Arc, time::Duration};

use opentelemetry::{
    KeyValue, global,
    metrics::{Counter, Histogram},
};

/// What the layer did with a request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Fate {
    Executed,
    Replayed,
    InProgress,
    Reused,
    Void,
    TakenOver,
    Recovered,
    /// It was turned away or failed before its key was decided.
    Rejected,
}

pub(crate) struct Metrics {
    requests: Counter<u64>,
    group_size: Histogram<u64>,
    pool_wait: Histogram<f64>,
}

impl Metrics {
    pub fn new() -> Self {
        let meter = global::meter("onceward-idempotency");
        Self {
            requests: (meter.u64_counter("onceward.writes"))
                .with_description("Writes, by what the idempotency layer did with them")
                .build(),
            group_size: (meter.u64_histogram("onceward.group.size"))
                .with_description("Requests that shared one transaction")
                .with_boundaries((0..=8).map(|power| f64::from(1 << power)).collect())
                .build(),
            pool_wait: (meter.f64_histogram("db.client.connection.wait_time"))
                .with_description("The time that a write waited for a connection")
                .with_unit("s")
                .with_boundaries(vec![0.0001, 0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1.0, 5.0])
                .build(),
        }
    }

    pub fn count(&self, method: &Arc<str>, fate: Fate) {
        let fate = match fate {
            Fate::Executed => "executed",
            Fate::Replayed => "replayed",
            Fate::InProgress => "in_progress",
            Fate::Reused => "reused",
            Fate::Void => "void",
            Fate::TakenOver => "taken_over",
            Fate::Recovered => "recovered",
            Fate::Rejected => "rejected",
        };
        self.requests
            .add(1, &[KeyValue::new("method", method.clone()), KeyValue::new("fate", fate)]);
    }

    pub fn group(&self, method: &str, members: usize) {
        self.group_size.record(members as u64, &[KeyValue::new("method", method.to_owned())]);
    }

    pub fn pool_wait(&self, wait: Duration) {
        self.pool_wait.record(wait.as_secs_f64(), &[]);
    }
}
