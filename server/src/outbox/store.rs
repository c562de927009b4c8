//! The statements on messages that are already queued. Each row has its own delivery state, so one
//! that commits late is never passed over.

use std::time::Duration;

use onceward_support::IndexedQuery;
use sqlx::{PgExecutor, PgPool};
use uuid::Uuid;

use crate::database::column;

#[derive(sqlx::FromRow)]
pub(super) struct Message {
    pub id: Uuid,
    #[sqlx(rename = "type")]
    pub kind: String,
    pub resource: Vec<u8>,
    pub traceparent: Option<String>,
    pub failures: i32,
}

/// Taking a message only moves its due time, so no transaction is open during a send, and the
/// message of a worker that dies comes due again.
pub(super) const TAKE_DUE: IndexedQuery = IndexedQuery {
    name: "take the messages that are due",
    sql: "UPDATE onceward.outbox SET due_time = now() + make_interval(secs => $3)
          WHERE ctid = ANY(ARRAY(
              SELECT ctid FROM onceward.outbox WHERE destination = $1 AND due_time <= now()
              ORDER BY due_time LIMIT $2 FOR NO KEY UPDATE SKIP LOCKED
          ))
          RETURNING id, type, resource, traceparent, failures",
    index: "outbox_by_due_time",
    samples: &["SELECT 'webhook', 128, 20"],
};

/// `IS TRUE` hides the destination from the planner, which would otherwise walk all its messages.
pub(super) const REMOVE: IndexedQuery = IndexedQuery {
    name: "remove delivered messages",
    sql: "DELETE FROM onceward.outbox WHERE id = ANY($2) AND (destination = $1) IS TRUE",
    index: "outbox_pkey",
    samples: &["SELECT 'webhook', ARRAY[gen_random_uuid()]"],
};

pub(super) const RESCHEDULE: IndexedQuery = IndexedQuery {
    name: "reschedule messages",
    sql: "UPDATE onceward.outbox
          SET (failures, last_error, due_time) = (
              SELECT failures + (error IS NOT NULL)::integer, coalesce(error, last_error),
                  CASE WHEN error IS NULL OR now() < queue_time + make_interval(secs => $5)
                      THEN now() + make_interval(secs => delay) END
              FROM unnest($2::uuid[], $3::float8[], $4::text[]) AS retry (id, delay, error)
              WHERE retry.id = outbox.id
          )
          WHERE id = ANY($2) AND (destination = $1) IS TRUE",
    index: "outbox_pkey",
    samples: &["SELECT 'webhook', ARRAY[gen_random_uuid()], ARRAY[1], ARRAY['error'], 259200"],
};

/// What to do with a message that was taken and not delivered.
pub(super) struct Retry {
    pub id: Uuid,
    /// `None` makes it a dead letter at once.
    pub delay: Option<Duration>,
    /// `None` if it was not tried.
    pub error: Option<String>,
}

/// Makes every replica queue messages for a destination for the next `duration`.
pub async fn activate(
    pool: impl PgExecutor<'_>,
    name: &str,
    duration: Duration,
) -> sqlx::Result<()> {
    let sql = "INSERT INTO onceward.destinations (name, active_until)
               VALUES ($1, now() + make_interval(secs => $2))
               ON CONFLICT (name) DO UPDATE SET active_until = excluded.active_until";
    sqlx::query(sql).bind(name).bind(duration.as_secs_f64()).execute(pool).await.map(drop)
}

pub(super) async fn take_due(
    pool: &PgPool,
    destination: &str,
    limit: usize,
    hold: Duration,
) -> sqlx::Result<Vec<Message>> {
    let query = sqlx::query_as(TAKE_DUE.sql).bind(destination).bind(limit as i64);
    query.bind(hold.as_secs_f64()).fetch_all(pool).await
}

pub(super) async fn remove(pool: &PgPool, destination: &str, ids: &[Uuid]) -> sqlx::Result<()> {
    if !ids.is_empty() {
        sqlx::query(REMOVE.sql).bind(destination).bind(ids).execute(pool).await?;
    }
    Ok(())
}

/// A message that fails after `give_up_after` in the queue becomes a dead letter.
pub(super) async fn reschedule(
    pool: &PgPool,
    destination: &str,
    retries: &[Retry],
    give_up_after: Duration,
) -> sqlx::Result<()> {
    if !retries.is_empty() {
        sqlx::query(RESCHEDULE.sql)
            .bind(destination)
            .bind(column(retries, |retry| retry.id))
            .bind(column(retries, |retry| retry.delay.map(|delay| delay.as_secs_f64())))
            .bind(column(retries, |retry| &retry.error))
            .bind(give_up_after.as_secs_f64())
            .execute(pool)
            .await?;
    }
    Ok(())
}
