//! What an operator can see of unfinished work, and say about it.

use std::time::Duration;

use sqlx::{PgExecutor, Row, postgres::PgRow};

use crate::store::{Schema, leases::due_unless_held};

/// An operator's word on an outside effect that a handler could not confirm or rule out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The effect took place.
    Happened,
    /// It did not, and never will.
    DidNotHappen,
}

/// A request that has passed a checkpoint and has no outcome yet.
#[derive(Debug)]
#[non_exhaustive]
pub struct Unfinished {
    /// Whose key it is.
    pub caller: String,
    /// The idempotency key.
    pub key: String,
    /// The operation's name, such as a gRPC method's path.
    pub method: String,
    /// Only replicas in this realm work on it, or any if this is `*`.
    pub realm: String,
    /// The time since its first checkpoint.
    pub age: Duration,
    /// How often it has been started.
    pub attempts: u32,
    /// Whether a worker holds its lease just now.
    pub running: bool,
    /// How the last attempt ended.
    pub last_error: Option<String>,
}

/// Lists up to `limit` unfinished requests, oldest first.
pub async fn unfinished(
    executor: impl PgExecutor<'_>,
    limit: u32,
) -> sqlx::Result<Vec<Unfinished>> {
    Schema::default().unfinished(executor, limit).await
}

/// Stores an operator's verdict on an unfinished request, and says whether there is such a request.
///
/// The next attempt sees it in [`Claim::verdict`](crate::engine::Claim::verdict). Unless a worker holds
/// the lease, that attempt is due at once.
pub async fn resolve(
    executor: impl PgExecutor<'_>,
    caller: &str,
    key: &str,
    verdict: Verdict,
) -> sqlx::Result<bool> {
    Schema::default().resolve(executor, caller, key, verdict).await
}

/// Like [`resolve`], but tells the handler to follow the verdict without confirming it. See
/// [`Claim::is_verdict_forced`](crate::engine::Claim::is_verdict_forced).
pub async fn force(
    executor: impl PgExecutor<'_>,
    caller: &str,
    key: &str,
    verdict: Verdict,
) -> sqlx::Result<bool> {
    Schema::default().force(executor, caller, key, verdict).await
}

impl Schema {
    /// Like [`unfinished`], in this schema.
    pub async fn unfinished(
        &self,
        executor: impl PgExecutor<'_>,
        limit: u32,
    ) -> sqlx::Result<Vec<Unfinished>> {
        let unfinished = |row: PgRow| {
            Ok(Unfinished {
                caller: row.try_get("caller")?,
                key: row.try_get("key")?,
                method: row.try_get("method")?,
                realm: row.try_get("realm")?,
                age: Duration::try_from_secs_f64(row.try_get("age")?).unwrap_or_default(),
                attempts: row.try_get::<i32, _>("attempt")?.unsigned_abs(),
                running: row.try_get("running")?,
                last_error: row.try_get("last_error")?,
            })
        };
        sqlx::query(self.qualify(
            "SELECT caller, key, method, realm, attempt, last_error,
                 extract(epoch FROM now() - create_time)::float8 AS age,
                 held AND due_time > now() AS running
             FROM onceward_idempotency.leases ORDER BY create_time LIMIT $1",
        ))
        .bind(i64::from(limit))
        .try_map(unfinished)
        .fetch_all(executor)
        .await
    }

    /// Like [`resolve`], in this schema.
    pub async fn resolve(
        &self,
        executor: impl PgExecutor<'_>,
        caller: &str,
        key: &str,
        verdict: Verdict,
    ) -> sqlx::Result<bool> {
        self.store_verdict(executor, caller, key, verdict, false).await
    }

    /// Like [`force`], in this schema.
    pub async fn force(
        &self,
        executor: impl PgExecutor<'_>,
        caller: &str,
        key: &str,
        verdict: Verdict,
    ) -> sqlx::Result<bool> {
        self.store_verdict(executor, caller, key, verdict, true).await
    }

    async fn store_verdict(
        &self,
        executor: impl PgExecutor<'_>,
        caller: &str,
        key: &str,
        verdict: Verdict,
        is_forced: bool,
    ) -> sqlx::Result<bool> {
        let updated = sqlx::query(self.qualify(concat!(
            "UPDATE onceward_idempotency.leases SET happened = $3, forced = $4, ",
            due_unless_held!(),
            " WHERE caller = $1 AND key = $2"
        )))
        .bind(caller)
        .bind(key)
        .bind(verdict == Verdict::Happened)
        .bind(is_forced)
        .execute(executor)
        .await?;
        Ok(updated.rows_affected() > 0)
    }
}
