//! What the engine measures, through the global OpenTelemetry meter provider.

use std::sync::Arc;

use opentelemetry::{
    KeyValue, global,
    metrics::{Counter, Gauge, Histogram},
};

/// What the engine did with a request.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum MetricLabel {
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
    prepared: Counter<u64>,
    group_size: Histogram<u64>,
    clock_offset: Gauge<f64>,
}

impl Metrics {
    pub fn new() -> Self {
        let meter = global::meter("onceward-idempotency");
        Self {
            requests: (meter.u64_counter("onceward.writes"))
                .with_description("Writes, by what the idempotency layer did with them")
                .build(),
            prepared: (meter.u64_counter("onceward.prepared.writes"))
                .with_description(
                    "Writes of prepared groups, by whether one statement committed them",
                )
                .build(),
            group_size: (meter.u64_histogram("onceward.group.size"))
                .with_description("Requests that shared one transaction")
                .with_boundaries((0..=8).map(|power| f64::from(1 << power)).collect())
                .build(),
            clock_offset: (meter.f64_gauge("onceward.clock.offset"))
                .with_description("How far this machine's clock is ahead of the database's")
                .with_unit("s")
                .build(),
        }
    }

    pub fn count(&self, method: &Arc<str>, label: MetricLabel) {
        let label = match label {
            MetricLabel::Executed => "executed",
            MetricLabel::Replayed => "replayed",
            MetricLabel::InProgress => "in_progress",
            MetricLabel::Reused => "reused",
            MetricLabel::Void => "void",
            MetricLabel::TakenOver => "taken_over",
            MetricLabel::Recovered => "recovered",
            MetricLabel::Rejected => "rejected",
        };
        self.requests
            .add(1, &[KeyValue::new("method", method.clone()), KeyValue::new("fate", label)]);
    }

    pub fn prepared(&self, method: &Arc<str>, result: &'static str, members: usize) {
        let labels = [KeyValue::new("method", method.clone()), KeyValue::new("result", result)];
        self.prepared.add(members as u64, &labels);
    }

    pub fn group(&self, method: &Arc<str>, members: usize) {
        self.group_size.record(members as u64, &[KeyValue::new("method", method.clone())]);
    }

    pub fn clock_offset(&self, seconds: f64) {
        self.clock_offset.record(seconds, &[]);
    }
}
