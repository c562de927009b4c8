//! The statements on `keys`. Each takes a set, so that one request and a group share them.

use onceward_support::trace;
use sqlx::{PgConnection, PgPool, Row, postgres::PgRow};
use tracing::Instrument;
use uuid::Uuid;

use crate::{
    fingerprint::Fingerprint,
    key::Key,
    outcome::{Columns, Outcome},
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

/// How a claim went.
#[derive(Clone)]
pub(crate) enum Claimed {
    Won,
    /// With what is committed under the key, if anything is. That may be acted on once this
    /// transaction has committed too.
    Lost(Option<Stored>),
}

/// Tries to claim each key. No key may appear twice.
///
/// A claim without a method and fingerprint makes its key void.
pub(crate) async fn claim(
    connection: &mut PgConnection,
    method: Option<&str>,
    claims: &[(&Key, Option<&Fingerprint>)],
) -> sqlx::Result<Vec<Claimed>> {
    let (callers, names) = columns(claims.iter().map(|claim| claim.0));
    let fingerprints: Vec<_> = claims.iter().map(|c| c.1.map(Fingerprint::as_bytes)).collect();
    let losers = sqlx::query("SELECT * FROM onceward_idempotency.claim($1, $2, $3, $4)")
        .bind(callers)
        .bind(names)
        .bind(fingerprints)
        .bind(method)
        .fetch_all(connection)
        .instrument(trace::database("claim keys"))
        .await?;
    let mut claimed = vec![Claimed::Won; claims.len()];
    for row in losers {
        claimed[row.try_get::<i64, _>("ordinal")? as usize - 1] = Claimed::Lost(stored(&row)?);
    }
    Ok(claimed)
}

/// Reads what is committed under a key, with no transaction.
pub(crate) async fn find(pool: &PgPool, key: &Key) -> sqlx::Result<Option<Stored>> {
    // Reading to the end waits for the statement's commit, and so for a synchronous standby.
    let mut found = sqlx::query("SELECT * FROM onceward_idempotency.find(ARRAY[$1], ARRAY[$2])")
        .bind(&key.caller)
        .bind(&key.name)
        .try_map(|row| stored(&row))
        .fetch_all(pool)
        .instrument(trace::database("find a key"))
        .await?;
    Ok(found.pop().flatten())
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

fn stored(row: &PgRow) -> sqlx::Result<Option<Stored>> {
    if !row.try_get::<bool, _>("is_stored")? {
        return Ok(None);
    }
    let Some(method) = row.try_get("method")? else {
        return Ok(Some(Stored::Void));
    };
    let stage = match row.try_get("code")? {
        None => row.try_get::<Option<_>, _>("free_lease")?.map_or(Stage::Running, Stage::Free),
        Some(code) => {
            let (body, metadata) = (row.try_get("body")?, row.try_get("metadata")?);
            let outcome = Columns { code, body, metadata }.into_outcome();
            Stage::Finished(outcome.map_err(sqlx::Error::Decode)?)
        }
    };
    Ok(Some(Stored::Used { method, fingerprint: row.try_get("fingerprint")?, stage }))
}
