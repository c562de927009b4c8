//! The statements that delete old keys, and remember how far that has gone.

use std::time::{Duration, SystemTime};

use onceward_support::{IndexedQuery, PollWindow};
use sqlx::{PgConnection, PgPool};

use super::{
    Schema,
    time::{Timestamp, interval},
    transaction::upkeep,
};

/// Deletes up to $2 keys that expired before $1. One that 0.1.0 recorded has no retention yet, so it
/// is given $3 instead.
pub(super) const DELETE_EXPIRED: IndexedQuery = IndexedQuery {
    name: "delete expired keys",
    sql: "WITH due AS (
              SELECT ctid, retention FROM onceward_idempotency.keys
              WHERE finish_time BETWEEN $1::timestamptz - make_interval(secs => $4) AND $1
              ORDER BY finish_time LIMIT $2 FOR UPDATE SKIP LOCKED
          ), extended AS (
              UPDATE onceward_idempotency.keys SET finish_time = finish_time + $3::interval, retention = $3
              WHERE ctid = ANY(ARRAY(SELECT ctid FROM due WHERE retention IS NULL))
          ), deleted AS (
              DELETE FROM onceward_idempotency.keys
              WHERE ctid = ANY(ARRAY(SELECT ctid FROM due WHERE retention IS NOT NULL))
              RETURNING method, finish_time - retention AS finish_time
          ), noted AS (
              INSERT INTO onceward_idempotency.expiry_by_operation AS noted
              SELECT method, max(finish_time) FROM deleted WHERE method IS NOT NULL
              GROUP BY method ORDER BY method
              ON CONFLICT (operation) DO UPDATE
              SET deleted_through = greatest(noted.deleted_through, excluded.deleted_through)
          ), noted_for_all AS (
              UPDATE onceward_idempotency.expiry
              SET deleted_through = (SELECT max(finish_time) FROM deleted)
              WHERE only_row AND deleted_through < (SELECT max(finish_time) FROM deleted)
          )
          SELECT count(*) = $2 OR count(retention) < count(*) FROM due",
    index: "keys_by_finish_time",
    samples: &["SELECT now(), 1000, interval '7 days', 60"],
};

/// Deletes one batch, and says whether more may be due.
pub(crate) async fn delete(
    pool: &PgPool,
    schema: &Schema,
    window: &PollWindow,
    expired_before: SystemTime,
    default_retention: Duration,
) -> sqlx::Result<bool> {
    const BATCH: i64 = 1000;
    let mut transaction = upkeep(pool).await?;
    let poll = window.begin();
    let more: bool = sqlx::query_scalar(schema.qualify(DELETE_EXPIRED.sql))
        .bind(Timestamp(expired_before))
        .bind(BATCH)
        .bind(interval(default_retention))
        .bind(poll.lookback())
        .persistent(false)
        .fetch_one(&mut *transaction)
        .await?;
    transaction.commit().await?;
    if !more {
        poll.finish(None);
    }
    Ok(more)
}

/// Whether a key that finished at `time` would be gone, or be due to go under `retention`. Without
/// `operations`, it may have been any operation's.
pub(crate) async fn may_have_expired(
    connection: &mut PgConnection,
    schema: &Schema,
    time: SystemTime,
    retention: Duration,
    operations: Option<&[&str]>,
) -> sqlx::Result<bool> {
    let query = sqlx::query_scalar(schema.qualify(
        "SELECT $1 <= greatest(max(deleted_through), now() - $2)
         FROM onceward_idempotency.expiry_by_operation
         WHERE $3::text[] IS NULL OR operation = ANY($3 || ''::text)",
    ));
    query
        .bind(Timestamp(time))
        .bind(interval(retention))
        .bind(operations)
        .fetch_one(connection)
        .await
}

pub(crate) async fn database_time(connection: &mut PgConnection) -> sqlx::Result<SystemTime> {
    let query = sqlx::query_scalar::<_, Timestamp>("SELECT clock_timestamp()");
    Ok(query.fetch_one(connection).await?.0)
}
