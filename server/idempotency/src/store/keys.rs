//! The statements on `keys`. Each takes a set, so that one request and a group share them.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use onceward_support::{ConnectionCache, trace};
use sqlx::{AssertSqlSafe, PgConnection, Row, postgres::PgRow};
use tracing::Instrument;
use uuid::Uuid;

use super::{
    Schema,
    time::{Timestamp, interval},
};
use crate::{guard::guarded, key::Key};

/// A larger outcome costs more to parse as text than the round trip that this would save.
const MAX_INLINE_BYTES: usize = 16 << 10;

/// How a write ended. Only its front end knows what the bytes mean.
#[derive(Clone, Debug, Default)]
pub(crate) struct Outcome {
    /// Zero for success, and otherwise the code of a refusal.
    pub code: i16,
    pub body: Bytes,
    pub metadata: Vec<u8>,
}

impl Outcome {
    pub fn success(body: impl Into<Bytes>) -> Self {
        Self { body: body.into(), ..Self::default() }
    }

    pub(super) fn metadata_column(&self) -> Option<&[u8]> {
        Some(&*self.metadata).filter(|metadata| !metadata.is_empty())
    }
}

/// What is committed under a key.
#[derive(Clone)]
pub(crate) enum Stored {
    Void,
    Used { operation: String, fingerprint: Vec<u8>, stage: Stage },
}

#[derive(Clone)]
pub(crate) enum Stage {
    Running,
    /// Unfinished, with nobody holding this lease.
    Free(Uuid),
    Finished(Outcome),
    /// Finished with this code.
    Erased(i16),
    /// A handler committed the claim itself, with its writes so far and no outcome.
    CommittedEarly,
}

/// The keys of one operation that a transaction is to claim. No key may appear twice.
pub(crate) struct Claims<'a> {
    /// `None` makes the keys void.
    pub operation: Option<&'a str>,
    pub keys: Vec<&'a Key>,
    pub fingerprints: Vec<&'a [u8]>,
}

/// How long the keys that finish now are kept.
#[derive(Clone, Copy)]
pub(crate) struct Retention {
    pub period: Duration,
    pub until: SystemTime,
}

#[derive(Clone)]
pub(crate) enum Claimed {
    Won,
    /// With what is committed under the key, if anything is. That may be acted on once this
    /// transaction has committed too.
    Lost(Option<Stored>),
}

/// Tries to claim each key. If any is won, the transaction cannot commit until [`record`] has run.
pub(crate) async fn claim(
    connection: &mut PgConnection,
    schema: &Schema,
    claims: &Claims<'_>,
    retention: Retention,
) -> sqlx::Result<Vec<Claimed>> {
    let (callers, names) = columns(&claims.keys);
    let sql = "SELECT * FROM onceward_idempotency.claim_keys($1, $2, $3, $4, $5, $6)";
    let losers = sqlx::query(schema.qualify(sql))
        .bind(callers)
        .bind(names)
        .bind(&claims.fingerprints)
        .bind(claims.operation)
        .bind(Timestamp(retention.until))
        .bind(interval(retention.period))
        .fetch_all(connection)
        .instrument(trace::database("claim keys"))
        .await?;
    let mut claimed = vec![Claimed::Won; claims.keys.len()];
    for row in losers {
        claimed[position(&row)?] = Claimed::Lost(stored(&row)?);
    }
    Ok(claimed)
}

/// Reads what is committed under each key, with no transaction.
pub(crate) async fn find(
    connections: &ConnectionCache,
    schema: &Schema,
    keys: &[&Key],
) -> sqlx::Result<Vec<Option<Stored>>> {
    let (callers, names) = columns(keys);
    let mut connection = connections.acquire().await?;
    // Reading to the end waits for the statement's commit, and so for a synchronous standby.
    let rows = sqlx::query(schema.qualify("SELECT * FROM onceward_idempotency.find_keys($1, $2)"))
        .bind(callers)
        .bind(names)
        .fetch_all(&mut *connection)
        .instrument(trace::database("find keys"))
        .await?;
    connection.keep();
    let mut found = vec![None; keys.len()];
    for row in rows {
        found[position(&row)?] = stored(&row)?;
    }
    Ok(found)
}

/// What [`record`] has left of its transaction.
pub(crate) enum Recording {
    Open,
    /// It has committed, and an empty one has taken its place.
    Committed,
}

/// Records the outcome of each claimed key. `None` marks a key as unfinished, so that it stays.
///
/// This is the last statement before a commit. sqlx does not notice when PostgreSQL answers COMMIT
/// with ROLLBACK, but this fails in such a transaction.
pub(crate) async fn record(
    connection: &mut PgConnection,
    schema: &Schema,
    keys: &[&Key],
    outcomes: &[Option<&Outcome>],
    retention: Retention,
) -> sqlx::Result<Recording> {
    if let ([key], [Some(outcome)]) = (keys, outcomes)
        && outcome.body.len() + outcome.metadata.len() <= MAX_INLINE_BYTES
    {
        return record_and_commit(connection, schema, key, outcome, retention)
            .await
            .map(|()| Recording::Committed);
    }
    let (callers, names) = columns(keys);
    let sql = "SELECT onceward_idempotency.record_outcomes($1, $2, $3, $4, $5, $6, $7)";
    let recorded: i64 = sqlx::query_scalar(schema.qualify(sql))
        .bind(callers)
        .bind(names)
        .bind(Vec::from_iter(outcomes.iter().map(|outcome| outcome.map(|o| o.code))))
        .bind(Vec::from_iter(outcomes.iter().map(|outcome| outcome.map(|o| &*o.body))))
        .bind(Vec::from_iter(
            outcomes.iter().map(|outcome| outcome.and_then(Outcome::metadata_column)),
        ))
        .bind(Timestamp(retention.until))
        .bind(interval(retention.period))
        .fetch_one(connection)
        .instrument(trace::database("record outcomes"))
        .await?;
    if recorded as usize != keys.len() {
        return Err(sqlx::Error::RowNotFound);
    }
    Ok(Recording::Open)
}

/// sqlx cannot pipeline, so two statements share a round trip only as text, here with every value
/// in hexadecimal. That makes a lone write about a tenth faster with the database a millisecond
/// away. `AND CHAIN` leaves a transaction open, as sqlx believes there is.
async fn record_and_commit(
    connection: &mut PgConnection,
    schema: &Schema,
    key: &Key,
    outcome: &Outcome,
    retention: Retention,
) -> sqlx::Result<()> {
    let bytes = |bytes: &[u8]| format!("decode('{}', 'hex')", hex::encode(bytes));
    let text = |text: &str| format!("convert_from({}, 'UTF8')", bytes(text.as_bytes()));
    let is_recorded = format!(
        "{schema}.record_outcomes(ARRAY[{}], ARRAY[{}], '{{{}}}', ARRAY[{}], ARRAY[{}], \
         to_timestamp({}), '{} microseconds') = 1",
        text(&key.caller),
        text(&key.name),
        outcome.code,
        bytes(&outcome.body),
        outcome.metadata_column().map_or("NULL::bytea".into(), bytes),
        retention.until.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64(),
        retention.period.as_micros(),
    );
    let sql = format!("SELECT {}; COMMIT AND CHAIN", guarded("true", &is_recorded));
    let query = sqlx::raw_sql(AssertSqlSafe(sql)).execute(connection);
    query.instrument(trace::database("record an outcome and COMMIT")).await.map(drop)
}

/// Whether [`record`] failed because the transaction that held the keys is no longer open.
pub(crate) fn transaction_was_ended(error: &sqlx::Error) -> bool {
    const NO_SUCH_CURSOR: &str = "34000";
    error.as_database_error().and_then(|error| error.code()).is_some_and(|c| c == NO_SUCH_CURSOR)
}

pub(super) fn columns<'a>(keys: &[&'a Key]) -> (Vec<&'a str>, Vec<&'a str>) {
    keys.iter().map(|key| (key.caller.as_str(), key.name.as_str())).unzip()
}

fn position(finding: &PgRow) -> sqlx::Result<usize> {
    Ok(finding.try_get::<i64, _>("ordinal")? as usize - 1)
}

fn stored(finding: &PgRow) -> sqlx::Result<Option<Stored>> {
    if !finding.try_get::<bool, _>("is_stored")? {
        return Ok(None);
    }
    let Some(operation) = finding.try_get("method")? else {
        return Ok(Some(Stored::Void));
    };
    let stage = match (finding.try_get("code")?, finding.try_get::<Option<Vec<u8>>, _>("body")?) {
        (Some(code), Some(body)) => {
            let metadata = finding.try_get::<Option<_>, _>("metadata")?.unwrap_or_default();
            Stage::Finished(Outcome { code, body: body.into(), metadata })
        }
        (Some(code), None) => Stage::Erased(code),
        // It looks like a claim of this transaction's, but is not among those that it has won.
        _ if finding.try_get("is_ours")? => Stage::CommittedEarly,
        _ => finding.try_get::<Option<_>, _>("free_lease")?.map_or(Stage::Running, Stage::Free),
    };
    Ok(Some(Stored::Used { operation, fingerprint: finding.try_get("fingerprint")?, stage }))
}
