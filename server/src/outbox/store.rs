//! The workers' statements on messages that are already queued.
//!
//! Each row has its own delivery state, so one that commits late is never passed over. Every
//! statement skips locked rows, so a lock holds up no other message and cannot cause a deadlock.

use std::time::Duration;

use chrono::Utc;
use onceward_support::{IndexedQuery, PollWindow};
use sqlx::PgPool;
use uuid::Uuid;

use super::event::event_type;
use crate::database::column;

#[derive(sqlx::FromRow)]
pub struct Message {
    pub id: Uuid,
    #[sqlx(rename = "type")]
    pub kind: String,
    pub resource: Vec<u8>,
    pub traceparent: Option<String>,
    pub failures: i32,
    pub last_error: Option<String>,
    /// For how many seconds the last message of its batch had been due.
    batch_overdue: f64,
}

/// What to do with a message that was taken and not delivered.
pub struct Undelivered {
    /// `None` makes it a dead letter at once.
    pub delay: Option<Duration>,
    /// `None` if it was not tried.
    pub error: Option<String>,
    /// Whether it has failed often enough to exhaust the delivery window.
    pub may_give_up: bool,
}

/// Taking a message only moves its due time, so no transaction is open during a send, and the
/// message of a worker that dies comes due again.
pub const TAKE_DUE: IndexedQuery = IndexedQuery {
    name: "take the messages that are due",
    sql: concat!(
        "WITH due AS (
              SELECT ctid AS row_id, due_time FROM outbox
              WHERE destination = $1
                  AND due_time BETWEEN now() - make_interval(secs => $4) AND now()
              ORDER BY due_time LIMIT $2 FOR NO KEY UPDATE SKIP LOCKED
          )
          UPDATE outbox
          SET due_time = now() + make_interval(secs => $3), schedule_time = now()
          WHERE ctid = ANY(ARRAY(SELECT row_id FROM due))
          RETURNING id, ",
        event_type!(),
        ", resource, traceparent, failures, last_error,
              (SELECT extract(epoch FROM now() - max(due_time))::float8 FROM due) AS batch_overdue"
    ),
    index: "outbox_by_due_time",
    samples: &["SELECT 'webhook', 256, 20, 2"],
};

/// `IS TRUE` hides the destination from the planner, which would otherwise walk all its messages.
pub const REMOVE: IndexedQuery = IndexedQuery {
    name: "remove delivered messages",
    sql: "DELETE FROM outbox
          WHERE ctid = ANY(ARRAY(
              SELECT ctid FROM outbox WHERE id = ANY($2) AND (destination = $1) IS TRUE
              FOR UPDATE SKIP LOCKED
          ))
          RETURNING id",
    index: "outbox_pkey",
    samples: &["SELECT 'webhook', ARRAY[gen_random_uuid()]"],
};

/// No message is given up for its age while the server's clock, `$7`, disagrees with the database's.
pub const RESCHEDULE: IndexedQuery = IndexedQuery {
    name: "reschedule messages",
    sql: "UPDATE outbox
          SET schedule_time = now(), (failures, last_error, due_time) = (
              SELECT failures + (error IS NOT NULL)::integer, coalesce(error, last_error),
                  CASE WHEN NOT (may_give_up AND now() >= queue_time + make_interval(secs => $6)
                          AND abs(extract(epoch FROM now() - $7::timestamptz)) < 300)
                      THEN now() + make_interval(secs => delay) END
              FROM unnest($2::uuid[], $3::float8[], $4::text[], $5::boolean[])
                  AS undelivered (id, delay, error, may_give_up)
              WHERE undelivered.id = outbox.id
          )
          WHERE ctid = ANY(ARRAY(
              SELECT ctid FROM outbox WHERE id = ANY($2) AND (destination = $1) IS TRUE
              FOR NO KEY UPDATE SKIP LOCKED
          ))
          RETURNING id, due_time IS NULL",
    index: "outbox_pkey",
    samples: &[
        "SELECT 'webhook', ARRAY[gen_random_uuid()], ARRAY[1], ARRAY['error'], ARRAY[false], 259200, now()",
    ],
};

/// A message that was scheduled while the database's clock was ahead would otherwise wait until
/// that time really comes. An error of less than a minute is not corrected.
pub const CORRECT_DUE_TIMES: IndexedQuery = IndexedQuery {
    name: "correct due times after the clock went back",
    sql: "UPDATE outbox
          SET due_time = now(), schedule_time = now(), queue_time = least(queue_time, now())
          WHERE ctid = ANY(ARRAY(
              SELECT ctid FROM outbox
              WHERE destination = $1 AND due_time > now() + interval '1 minute'
                  AND coalesce(schedule_time, queue_time) > now() + interval '1 minute'
              ORDER BY due_time LIMIT $2 FOR NO KEY UPDATE SKIP LOCKED
          ))",
    index: "outbox_by_due_time",
    samples: &["SELECT 'webhook', 1000"],
};

/// Takes up to `limit` messages, which no other worker gets for the time of `hold`.
pub async fn take_due(
    pool: &PgPool,
    destination: &str,
    window: &PollWindow,
    limit: usize,
    hold: Duration,
) -> sqlx::Result<Vec<Message>> {
    let mut connection = pool.acquire().await?;
    let poll = window.begin();
    let messages: Vec<Message> = sqlx::query_as(TAKE_DUE.sql)
        .bind(destination)
        .bind(limit as i64)
        .bind(hold.as_secs_f64())
        .bind(poll.lookback())
        .fetch_all(&mut *connection)
        .await?;
    poll.finish(messages.first().map(|message| message.batch_overdue));
    Ok(messages)
}

/// Returns the ids of the messages that it removed.
pub async fn remove(pool: &PgPool, destination: &str, ids: &[Uuid]) -> sqlx::Result<Vec<Uuid>> {
    if ids.is_empty() {
        return Ok(Vec::new());
    }
    sqlx::query_scalar(REMOVE.sql).bind(destination).bind(ids).fetch_all(pool).await
}

/// Returns the id of each message that it changed, and whether that is now a dead letter.
pub async fn reschedule(
    pool: &PgPool,
    destination: &str,
    messages: &[(Uuid, &Undelivered)],
    delivery_window: Duration,
) -> sqlx::Result<Vec<(Uuid, bool)>> {
    if messages.is_empty() {
        return Ok(Vec::new());
    }
    sqlx::query_as(RESCHEDULE.sql)
        .bind(destination)
        .bind(column(messages, |(id, _)| id))
        .bind(column(messages, |(_, message)| message.delay.map(|delay| delay.as_secs_f64())))
        .bind(column(messages, |(_, message)| &message.error))
        .bind(column(messages, |(_, message)| message.may_give_up))
        .bind(delivery_window.as_secs_f64())
        .bind(Utc::now())
        .fetch_all(pool)
        .await
}

/// Corrects up to `limit` messages, and returns how many.
pub async fn correct_due_times(pool: &PgPool, destination: &str, limit: u32) -> sqlx::Result<u64> {
    let query = sqlx::query(CORRECT_DUE_TIMES.sql).bind(destination).bind(i64::from(limit));
    Ok(query.execute(pool).await?.rows_affected())
}
