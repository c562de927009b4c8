//! Gauges of the work that is waiting in the database. Every replica reports the same values.

use std::time::Duration;

use onceward_idempotency::Schema;
use onceward_support::{Next, repeat};
use opentelemetry::{KeyValue, global};
use sqlx::PgPool;
use tokio::{sync::Mutex, time::Instant};
use tokio_util::sync::CancellationToken;

use crate::outbox::backlog;

pub async fn watch(pool: PgPool, keys: Schema, stop: CancellationToken) {
    let meter = global::meter("onceward");
    let age = |name, what| meter.f64_gauge(name).with_description(what).with_unit("s").build();
    let count = |name, what| meter.i64_gauge(name).with_description(what).build();
    let oldest_claim = age("onceward.claim.oldest_age", "The age of the oldest unfinished claim");
    let oldest_message = age("onceward.outbox.oldest_age", "The age of the oldest waiting message");
    let waiting = count("onceward.outbox.waiting", "Messages that are still to be delivered");
    let dead = count("onceward.outbox.dead_letters", "Messages that were given up");

    let counter = Mutex::new(backlog::Counter::default());
    let pass = || async {
        let start = Instant::now();
        let oldest = keys.unfinished(&pool, 1).await?;
        oldest_claim.record(oldest.first().map_or(0.0, |claim| claim.age.as_secs_f64()), &[]);
        let mut connection = pool.acquire().await?;
        // A gauge keeps its last value, so a destination that was forgotten must report zeros.
        for totals in counter.lock().await.totals(&mut connection).await? {
            let labels = [KeyValue::new("destination", totals.destination)];
            oldest_message.record(totals.oldest, &labels);
            waiting.record(totals.waiting, &labels);
            dead.record(totals.dead, &labels);
        }
        // Counting a large backlog takes at most a fiftieth of one connection's time.
        Ok::<_, sqlx::Error>(Next::After((start.elapsed() * 50).max(Duration::from_secs(2))))
    };
    stop.run_until_cancelled(repeat("measuring backlogs", stop.clone(), pass)).await;
}
