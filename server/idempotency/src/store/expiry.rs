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
/// is given $3 instead. Returns how many seconds before $1 the next batch must start, or null if
/// no more are due, and the latest finish time of each operation.
pub(super) const DELETE_EXPIRED: IndexedQuery = IndexedQuery {
    name: "delete expired keys",
    sql: "WITH due AS (
              SELECT ctid, finish_time, retention FROM onceward_idempotency.keys
              WHERE finish_time BETWEEN $1::timestamptz - make_interval(secs => $4) AND $1
              ORDER BY finish_time LIMIT $2 FOR UPDATE SKIP LOCKED
          ), extended AS (
              UPDATE onceward_idempotency.keys SET retention = $3,
                  finish_time = (finish_time AT TIME ZONE 'UTC' + $3::interval) AT TIME ZONE 'UTC'
              WHERE ctid = ANY(ARRAY(SELECT ctid FROM due WHERE retention IS NULL))
          ), deleted AS (
              DELETE FROM onceward_idempotency.keys
              WHERE ctid = ANY(ARRAY(SELECT ctid FROM due WHERE retention IS NOT NULL))
              RETURNING method, finish_time, retention
          )
          SELECT (
                  SELECT extract(epoch FROM $1 - coalesce(
                      min(finish_time) FILTER (WHERE retention IS NULL),
                      CASE WHEN count(*) = $2 THEN max(finish_time) END
                  ))::float8 FROM due
              ),
              array_agg(method), array_agg(latest)
          FROM (SELECT method, max(finish_time - retention) AS latest FROM deleted GROUP BY method) AS d",
    index: "keys_by_finish_time",
    samples: &["SELECT now(), 1000, interval '7 days', 60"],
};

/// A statement of its own, since Citus sends none with an `INSERT` in its `WITH` to a worker whole.
const NOTE_DELETED: &str = "
    WITH noted AS (
        INSERT INTO onceward_idempotency.expiry_by_operation AS noted
        SELECT * FROM unnest($1::text[], $2::timestamptz[]) AS deleted (operation)
        WHERE operation IS NOT NULL ORDER BY operation
        ON CONFLICT (operation) DO UPDATE
        SET deleted_through = greatest(noted.deleted_through, excluded.deleted_through)
    )
    UPDATE onceward_idempotency.expiry SET deleted_through = $3
    WHERE only_row AND deleted_through < $3";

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
    type Deleted = (Option<f64>, Option<Vec<Option<String>>>, Option<Vec<Timestamp>>);
    let (behind, operations, times): Deleted = sqlx::query_as(schema.qualify(DELETE_EXPIRED.sql))
        .bind(Timestamp(expired_before))
        .bind(BATCH)
        .bind(interval(default_retention))
        .bind(poll.lookback())
        .persistent(false)
        .fetch_one(&mut *transaction)
        .await?;
    if let Some(latest) = times.iter().flatten().map(|time| time.0).max() {
        let note = sqlx::query(schema.qualify(NOTE_DELETED)).bind(operations).bind(times);
        note.bind(Timestamp(latest)).persistent(false).execute(&mut *transaction).await?;
    }
    transaction.commit().await?;
    poll.finish(behind);
    Ok(behind.is_some())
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

#[cfg(test)]
mod tests {
    use onceward_postgres::testing::TestDatabase;

    use super::*;

    #[tokio::test]
    async fn a_backlog_behind_the_last_poll_goes_without_waiting_for_further_full_scans() {
        let database = TestDatabase::new().await;
        let (pool, schema) = (PgPool::connect(database.url()).await.unwrap(), Schema::default());
        schema.migrate(&mut pool.acquire().await.unwrap()).await.unwrap();
        // One slow poll that finds nothing. The next is the last for a while to scan the whole index.
        let window = PollWindow::default();
        let poll = window.begin();
        tokio::time::sleep(Duration::from_millis(20)).await;
        poll.finish(None);

        // As after a step of the clocks. Half of the keys have no retention, as 0.1.0 left them.
        let fill =
            "INSERT INTO onceward_idempotency.keys (caller, key, code, finish_time, retention)
            SELECT 'ann', n, 9, now() - n * interval '1 hour' - interval '2 hours',
                CASE WHEN n % 2 = 0 THEN interval '1 hour' END
            FROM generate_series(1, 2500) AS n";
        sqlx::query(fill).execute(&pool).await.unwrap();
        let hour = Duration::from_secs(3600);
        while delete(&pool, &schema, &window, SystemTime::now(), hour).await.unwrap() {}

        let left = sqlx::query_scalar::<_, i64>("SELECT count(*) FROM onceward_idempotency.keys");
        assert_eq!(left.fetch_one(&pool).await.unwrap(), 0);
    }
}
