//! Deletes keys that finished longer ago than the retention.

use onceward_support::{IndexedQuery, Next, repeat};
use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use crate::layer::Core;

const BATCH: i64 = 1000;
/// While a backlog goes, expiry rests this many times as long as it works.
const REST: u32 = 4;
const SHORTEST_IDLE_PAUSE: Duration = Duration::from_millis(25);
const USUAL_PAUSE: Duration = Duration::from_secs(10);

pub(crate) const DELETE_EXPIRED: IndexedQuery = IndexedQuery {
    name: "delete expired keys",
    sql: "WITH deleted AS (
              DELETE FROM onceward_idempotency.keys
              WHERE ctid = ANY(ARRAY(
                  SELECT ctid FROM onceward_idempotency.keys
                  WHERE finish_time < now() - make_interval(secs => $1)
                  ORDER BY finish_time LIMIT $2 FOR UPDATE SKIP LOCKED
              ))
              RETURNING finish_time
          ), noted AS (
              INSERT INTO onceward_idempotency.expiry AS expiry (deleted_through)
              SELECT max(finish_time) FROM deleted HAVING count(*) > 0
              ON CONFLICT (only_row) DO UPDATE
              SET deleted_through = greatest(expiry.deleted_through, excluded.deleted_through)
          )
          SELECT count(*) FROM deleted",
    index: "keys_by_finish_time",
    samples: &["SELECT 604800, 1000"],
};

pub(crate) async fn run(core: Arc<Core>) {
    repeat("key expiry", core.stop.clone(), || pass(&core)).await;
}

async fn pass(core: &Core) -> sqlx::Result<Next> {
    let (retention, start) = (core.settings.retention, Instant::now());
    let deleted: i64 = sqlx::query_scalar(DELETE_EXPIRED.sql)
        .bind(retention.as_secs_f64())
        .bind(BATCH)
        // Planned afresh, for the size that the table has now.
        .persistent(false)
        .fetch_one(&core.pool)
        .await?;
    let idle = (retention / 4).max(SHORTEST_IDLE_PAUSE);
    let pause = if deleted == BATCH { start.elapsed() * REST } else { idle };
    Ok(Next::After(pause.min(USUAL_PAUSE)))
}
