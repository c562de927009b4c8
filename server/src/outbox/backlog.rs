//! What an operator can see of the outbox, and do to it.

use sqlx::{PgConnection, PgExecutor};
use uuid::Uuid;

use crate::rpc::time::Time;

#[derive(sqlx::FromRow)]
pub struct Entry {
    pub id: Uuid,
    pub destination: String,
    #[sqlx(rename = "type")]
    pub kind: String,
    pub failures: i32,
    /// `None` for a dead letter.
    pub due_time: Option<Time>,
    pub last_error: Option<String>,
}

#[derive(sqlx::FromRow)]
pub struct Totals {
    pub destination: String,
    pub waiting: i64,
    pub dead: i64,
    /// How long the oldest waiting message has been queued, in seconds.
    pub oldest: f64,
}

/// Up to `limit` messages: dead letters first, then the oldest.
pub async fn list(connection: &mut PgConnection, limit: u32) -> sqlx::Result<Vec<Entry>> {
    let sql = "SELECT id, destination, type, failures, due_time, last_error FROM onceward.outbox
               ORDER BY due_time IS NOT NULL, id LIMIT $1";
    sqlx::query_as(sql).bind(i64::from(limit)).fetch_all(connection).await
}

/// One row for each destination that is active or has messages. It reads the whole backlog.
pub async fn totals(executor: impl PgExecutor<'_>) -> sqlx::Result<Vec<Totals>> {
    sqlx::query_as(
        "SELECT name AS destination, totals.* FROM onceward.destinations, LATERAL (
             SELECT count(due_time) AS waiting, count(*) - count(due_time) AS dead,
                 coalesce(extract(epoch FROM
                     now() - min(queue_time) FILTER (WHERE due_time IS NOT NULL)), 0)::float8 AS oldest
             FROM onceward.outbox WHERE destination = name
         ) AS totals
         WHERE active_until > now() OR waiting + dead > 0 ORDER BY name",
    )
    .fetch_all(executor)
    .await
}

/// Makes messages that have failed due now, dead or not, and returns how many. With no `ids`, that
/// is all of them.
pub async fn retry(
    connection: &mut PgConnection,
    destination: Option<&str>,
    ids: &[Uuid],
) -> sqlx::Result<u64> {
    let sql = "UPDATE onceward.outbox SET due_time = now(), queue_time = now(), failures = 0
               WHERE failures > 0 AND ($1::text IS NULL OR destination = $1)
                   AND (cardinality($2::uuid[]) = 0 OR id = ANY($2))";
    Ok(sqlx::query(sql).bind(destination).bind(ids).execute(connection).await?.rows_affected())
}

/// Stops queueing for a destination and deletes its messages. Returns how many, or `None` if there
/// is no such destination.
pub async fn forget(connection: &mut PgConnection, destination: &str) -> sqlx::Result<Option<i64>> {
    let sql = "WITH deleted AS (DELETE FROM onceward.outbox WHERE destination = $1 RETURNING 1)
               UPDATE onceward.destinations SET active_until = '-infinity' WHERE name = $1
               RETURNING (SELECT count(*) FROM deleted)";
    sqlx::query_scalar(sql).bind(destination).fetch_optional(connection).await
}
