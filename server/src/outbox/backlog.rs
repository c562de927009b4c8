//! What an operator can see of the outbox, and do to it.

use std::collections::HashMap;

use onceward_support::{IndexedQuery, PollWindow};
use sqlx::PgConnection;
use uuid::Uuid;

use super::event::event_type;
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
    /// Whether writes still queue messages for it.
    #[sqlx(skip)]
    pub is_active: bool,
    pub waiting: i64,
    pub dead: i64,
    /// How long the oldest waiting message has been queued, in seconds.
    pub oldest: f64,
    /// For how many seconds the first waiting message has been due.
    overdue: Option<f64>,
}

/// Up to `limit` messages: dead letters first, then the oldest.
pub async fn list(connection: &mut PgConnection, limit: u32) -> sqlx::Result<Vec<Entry>> {
    let sql = concat!(
        "SELECT id, destination, ",
        event_type!(),
        ", failures, due_time, last_error FROM outbox
               ORDER BY due_time IS NOT NULL, id LIMIT $1"
    );
    sqlx::query_as(sql).bind(i64::from(limit)).fetch_all(connection).await
}

/// Each `ORDER BY` makes the planner use the index. If the statistics say that the table is empty,
/// it might otherwise scan the primary key, with every deleted row that an old snapshot keeps.
pub(super) const COUNT: IndexedQuery = IndexedQuery {
    name: "count a destination's messages",
    sql: "SELECT $1::text AS destination, waiting.*, dead.* FROM (
              SELECT count(*) AS waiting,
                  greatest(extract(epoch FROM now() - min(queue_time)), 0)::float8 AS oldest,
                  extract(epoch FROM now() - min(due_time))::float8 AS overdue
              FROM (
                  SELECT queue_time, due_time FROM outbox
                  WHERE destination = $1 AND due_time >= now() - make_interval(secs => $2)
                  ORDER BY due_time
              ) AS messages
          ) AS waiting, (
              SELECT count(*) AS dead FROM (
                  SELECT FROM outbox WHERE destination = $1 AND due_time IS NULL
                  ORDER BY due_time
              ) AS messages
          ) AS dead",
    index: "outbox_by_due_time",
    samples: &["SELECT 'webhook', 3"],
};

/// Counts each destination's messages. Keep it between counts, so that it need not read again
/// through those that have been delivered.
#[derive(Default)]
pub struct Counter(HashMap<String, PollWindow>);

impl Counter {
    /// One row for each destination that was ever registered. It reads the whole backlog.
    pub async fn totals(&mut self, connection: &mut PgConnection) -> sqlx::Result<Vec<Totals>> {
        let sql = "SELECT name, active_until > '-infinity' FROM destinations ORDER BY name";
        let destinations: Vec<(String, bool)> =
            sqlx::query_as(sql).fetch_all(&mut *connection).await?;
        let mut all = Vec::new();
        for (name, is_active) in destinations {
            let poll = self.0.entry(name.clone()).or_default().begin();
            let query = sqlx::query_as(COUNT.sql).bind(name).bind(poll.lookback());
            let totals: Totals = query.fetch_one(&mut *connection).await?;
            poll.finish(totals.overdue);
            all.push(Totals { is_active, ..totals });
        }
        Ok(all)
    }
}

/// Makes messages that have failed due now, dead or not, and returns how many. With no `ids`, that
/// is all of them.
///
/// It commits in batches, so that sending begins at once. It skips a locked message rather than
/// wait with other locks held, which could deadlock.
pub async fn retry(
    connection: &mut PgConnection,
    destination: Option<&str>,
    ids: &[Uuid],
) -> sqlx::Result<u64> {
    let sql = "UPDATE outbox SET due_time = now(), queue_time = now(), failures = 0
               WHERE ctid = ANY(ARRAY(
                   SELECT ctid FROM outbox
                   WHERE (id, destination) > ($3, $4) AND failures > 0
                       AND ($1::text IS NULL OR destination = $1)
                       AND (cardinality($2::uuid[]) = 0 OR id = ANY($2))
                   ORDER BY id, destination LIMIT 1000 FOR NO KEY UPDATE SKIP LOCKED
               ))
               RETURNING id, destination";
    let (mut count, mut after) = (0, (Uuid::nil(), String::new()));
    loop {
        let query = sqlx::query_as(sql).bind(destination).bind(ids);
        let batch = query.bind(after.0).bind(after.1).fetch_all(&mut *connection).await?;
        count += batch.len() as u64;
        match batch.into_iter().max() {
            Some(last) => after = last,
            None => return Ok(count),
        }
    }
}

/// Deletes dead letters, and returns how many. With no `ids`, that is all of them.
pub async fn discard(
    connection: &mut PgConnection,
    destination: Option<&str>,
    ids: &[Uuid],
) -> sqlx::Result<u64> {
    let sql = "DELETE FROM outbox
               WHERE due_time IS NULL AND ($1::text IS NULL OR destination = $1)
                   AND (cardinality($2::uuid[]) = 0 OR id = ANY($2))";
    let query = sqlx::query(sql).bind(destination).bind(ids);
    Ok(query.execute(connection).await?.rows_affected())
}

/// Stops queueing for a destination and deletes its messages. Returns how many, or `None` if there
/// is no such destination.
pub async fn forget(connection: &mut PgConnection, destination: &str) -> sqlx::Result<Option<i64>> {
    let sql = "WITH deleted AS (DELETE FROM outbox WHERE destination = $1 RETURNING 1)
               UPDATE destinations SET active_until = '-infinity' WHERE name = $1
               RETURNING (SELECT count(*) FROM deleted)";
    sqlx::query_scalar(sql).bind(destination).fetch_optional(connection).await
}
