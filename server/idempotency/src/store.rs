//! The statements on `keys`. Each takes a set, so that one request and a group share them.

use std::collections::HashSet;

use sqlx::{PgConnection, PgExecutor, Row, postgres::PgRow};
use tracing::Instrument;
use uuid::Uuid;

use crate::{
    fingerprint::Fingerprint,
    key::Key,
    outcome::{Columns, Outcome},
    support::trace,
};

/// Starts a transaction for one request.
///
/// Reading a conflicting row after a claim needs READ COMMITTED. The idle timeout frees the locks
/// of a server that has stopped without dying.
pub(crate) const BEGIN: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; \
    SET LOCAL idle_in_transaction_session_timeout = '10s'; SET LOCAL lock_timeout = '5s'";

/// Starts a transaction for a group, which gives up on a lock sooner: its members all wait.
pub(crate) const BEGIN_GROUP: &str = "BEGIN ISOLATION LEVEL READ COMMITTED; \
    SET LOCAL idle_in_transaction_session_timeout = '10s'; SET LOCAL lock_timeout = '500ms'";

/// What is stored under a key.
#[derive(Clone)]
pub(crate) enum Stored {
    Void,
    Used { method: String, fingerprint: Vec<u8>, stage: Stage },
}

#[derive(Clone)]
pub(crate) enum Stage {
    Running,
    /// Unfinished, with nobody holding this lease.
    Free(Uuid),
    Finished(Outcome),
}

/// Tries to claim each key, and says which claims won. No key may appear twice.
///
/// A claim without a method and fingerprint makes its key void. The advisory lock only keeps the
/// insert from waiting on another transaction's claim; the primary key decides.
pub(crate) async fn claim(
    connection: &mut PgConnection,
    method: Option<&str>,
    claims: &[(&Key, Option<&Fingerprint>)],
) -> sqlx::Result<Vec<bool>> {
    let (callers, names) = columns(claims.iter().map(|claim| claim.0));
    let fingerprints: Vec<_> = claims.iter().map(|c| c.1.map(Fingerprint::as_bytes)).collect();
    let rows = sqlx::query(
        "INSERT INTO onceward_idempotency.keys (caller, key, fingerprint, method, finish_time)
         SELECT caller, key, fingerprint, $4, now()
         FROM unnest($1::text[], $2::text[], $3::bytea[]) AS claim (caller, key, fingerprint)
         WHERE pg_try_advisory_xact_lock(hashtextextended(key, hashtextextended(caller, 0)))
         ON CONFLICT DO NOTHING
         RETURNING caller, key",
    )
    .bind(&callers)
    .bind(&names)
    .bind(fingerprints)
    .bind(method)
    .fetch_all(connection)
    .instrument(trace::database("claim keys"))
    .await?;

    if rows.len() == claims.len() {
        return Ok(vec![true; claims.len()]);
    }
    let won: HashSet<(&str, &str)> = rows.iter().map(|row| (row.get(0), row.get(1))).collect();
    Ok(callers.into_iter().zip(names).map(|key| won.contains(&key)).collect())
}

/// Reads what is committed under each key. It may be acted on once this transaction has committed.
pub(crate) async fn find(
    executor: impl PgExecutor<'_>,
    keys: &[&Key],
) -> sqlx::Result<Vec<Option<Stored>>> {
    let mut found = vec![None; keys.len()];
    if keys.is_empty() {
        return Ok(found);
    }
    let (callers, names) = columns(keys.iter().copied());
    let rows = sqlx::query("SELECT * FROM onceward_idempotency.find($1, $2)")
        .bind(callers)
        .bind(names)
        .fetch_all(executor)
        .instrument(trace::database("find keys"))
        .await?;
    for row in rows {
        found[row.try_get::<i64, _>("ordinal")? as usize - 1] = Some(stored(&row)?);
    }
    Ok(found)
}

pub(crate) async fn find_one(
    executor: impl PgExecutor<'_>,
    key: &Key,
) -> sqlx::Result<Option<Stored>> {
    Ok(find(executor, &[key]).await?.pop().flatten())
}

/// Records the outcome of each claimed key. `None` marks a key as unfinished, so that it stays.
///
/// This is the last statement before a commit. sqlx does not notice when PostgreSQL answers COMMIT
/// with ROLLBACK, but this fails in such a transaction.
pub(crate) async fn record(
    connection: &mut PgConnection,
    outcomes: &[(&Key, Option<&Outcome>)],
) -> sqlx::Result<()> {
    if outcomes.is_empty() {
        return Ok(());
    }
    let (callers, names) = columns(outcomes.iter().map(|outcome| outcome.0));
    let (codes, bodies, metadata): (Vec<_>, Vec<_>, Vec<_>) = outcomes
        .iter()
        .map(|(_, outcome)| match outcome.map(Columns::new) {
            Some(columns) => (Some(columns.code), Some(columns.body), columns.metadata),
            None => (None, None, None),
        })
        .collect();
    let recorded: i64 =
        sqlx::query_scalar("SELECT onceward_idempotency.record($1, $2, $3, $4, $5)")
            .bind(callers)
            .bind(names)
            .bind(codes)
            .bind(bodies)
            .bind(metadata)
            .fetch_one(connection)
            .instrument(trace::database("record outcomes"))
            .await?;
    if recorded as usize != outcomes.len() {
        return Err(sqlx::Error::RowNotFound);
    }
    Ok(())
}

/// Takes back claims of this transaction, so that their keys stay usable after it commits.
pub(crate) async fn unclaim(connection: &mut PgConnection, keys: &[&Key]) -> sqlx::Result<()> {
    if keys.is_empty() {
        return Ok(());
    }
    let (callers, names) = columns(keys.iter().copied());
    sqlx::query(
        "DELETE FROM onceward_idempotency.keys
         WHERE (caller, key) IN (SELECT * FROM unnest($1::text[], $2::text[]))",
    )
    .bind(callers)
    .bind(names)
    // Planned afresh, for the size that the table has now.
    .persistent(false)
    .execute(connection)
    .await?;
    Ok(())
}

fn columns<'a>(keys: impl Iterator<Item = &'a Key>) -> (Vec<&'a str>, Vec<&'a str>) {
    keys.map(|key| (key.caller.as_str(), key.name.as_str())).unzip()
}

fn stored(row: &PgRow) -> sqlx::Result<Stored> {
    let Some(method) = row.try_get("method")? else {
        return Ok(Stored::Void);
    };
    let stage = match row.try_get("code")? {
        None => row.try_get::<Option<_>, _>("free_lease")?.map_or(Stage::Running, Stage::Free),
        Some(code) => {
            let (body, metadata) = (row.try_get("body")?, row.try_get("metadata")?);
            let outcome = Columns { code, body, metadata }.into_outcome();
            Stage::Finished(outcome.map_err(sqlx::Error::Decode)?)
        }
    };
    Ok(Stored::Used { method, fingerprint: row.try_get("fingerprint")?, stage })
}
