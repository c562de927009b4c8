//! Keeps the waits for a connection in one series.

use opentelemetry_sdk::metrics::{Aggregation, Instrument, Stream};

/// Drops the idempotency layer's instrument of the same name, which sees only writes.
pub fn view(instrument: &Instrument) -> Option<Stream> {
    let is_duplicate = instrument.name() == "db.client.connection.wait_time"
        && instrument.scope().name() != "onceward";
    is_duplicate.then(|| Stream::builder().with_aggregation(Aggregation::Drop).build().ok())?
}
