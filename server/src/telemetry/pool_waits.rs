//! Measures every wait for a connection, from the event that sqlx's pools emit.

use std::fmt::Debug;

use opentelemetry::{global, metrics::Histogram};
use opentelemetry_sdk::metrics::{Aggregation, Instrument, Stream};
use tracing::{
    Event, Level, Subscriber,
    field::{Field, Visit},
};
use tracing_subscriber::{Layer, filter::Targets, layer::Context, registry::LookupSpan};

const NAME: &str = "db.client.connection.wait_time";
const METER: &str = "onceward";

struct Waits(Histogram<f64>);

pub fn layer<S: Subscriber + for<'a> LookupSpan<'a>>() -> impl Layer<S> {
    let histogram = (global::meter(METER).f64_histogram(NAME).with_unit("s"))
        .with_description("The time that it took to get a connection from a pool")
        .with_boundaries(vec![0.0001, 0.001, 0.005, 0.01, 0.05, 0.1, 0.5, 1.0, 5.0])
        .build();
    Waits(histogram).with_filter(Targets::new().with_target("sqlx::pool::acquire", Level::DEBUG))
}

/// Drops the idempotency layer's instrument of the same name, which sees only writes.
pub fn view(instrument: &Instrument) -> Option<Stream> {
    let is_twin = instrument.name() == NAME && instrument.scope().name() != METER;
    is_twin.then(|| Stream::builder().with_aggregation(Aggregation::Drop).build().ok())?
}

impl<S: Subscriber> Layer<S> for Waits {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        event.record(&mut &*self);
    }
}

impl Visit for &Waits {
    fn record_f64(&mut self, field: &Field, seconds: f64) {
        if field.name() == "acquired_after_secs" {
            self.0.record(seconds, &[]);
        }
    }

    fn record_debug(&mut self, _: &Field, _: &dyn Debug) {}
}
