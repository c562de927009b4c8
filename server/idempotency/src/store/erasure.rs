//! The statements that walk `keys` and `leases` in order, and erase answers.

use std::time::Duration;

use sqlx::{PgConnection, Row, postgres::PgRow};

use super::{Schema, keys::columns, time::interval};
use crate::key::Key;

/// A stored answer, or the request and progress of a write that is unfinished.
#[derive(Debug)]
#[non_exhaustive]
pub struct Recorded {
    /// Whose key it is.
    pub caller: String,
    /// The idempotency key.
    pub key: String,
    /// The name of the operation, such as a gRPC method's path.
    pub operation: String,
    /// Whether the write succeeded. If so, `body` is its response.
    pub succeeded: bool,
    /// The response, the details of a refusal, or the unfinished request.
    pub body: Vec<u8>,
    /// The encoded headers and the message of a refusal, or the unfinished write's progress.
    pub metadata: Vec<u8>,
}

impl Recorded {
    /// Whether these bytes, such as those of an id, appear anywhere in what is stored.
    pub fn contains(&self, needle: impl AsRef<[u8]>) -> bool {
        let finder = memchr::memmem::Finder::new(needle.as_ref());
        finder.find(&self.body).or_else(|| finder.find(&self.metadata)).is_some()
    }
}

/// Each query reads up to 1,000 rows after a key, and stops once it has about 8 MiB.
macro_rules! scan {
    ($table:literal, $columns:literal) => {
        concat!(
            "SELECT * FROM (
                 SELECT *, sum(coalesce(length(body), 0)) OVER (ORDER BY caller, key) AS bytes
                 FROM (
                     SELECT caller, key, coalesce(method, '') AS operation, ",
            $columns,
            " FROM onceward_idempotency.",
            $table,
            " WHERE (caller, key) > ($1, $2) ORDER BY caller, key LIMIT 1000
                 ) AS next
             ) AS counted
             WHERE bytes - coalesce(length(body), 0) < 8388608 ORDER BY caller, key"
        )
    };
}

pub(crate) const KEYS: &str =
    scan!("keys", "code IS NOT DISTINCT FROM 0 AS succeeded, body, metadata");
pub(crate) const LEASES: &str =
    scan!("leases", "false AS succeeded, request AS body, progress AS metadata");

/// The next rows of [`KEYS`] or [`LEASES`], each with whether it holds anything.
pub(crate) async fn scan(
    transaction: &mut PgConnection,
    schema: &Schema,
    table: &'static str,
    after: (&str, &str),
) -> sqlx::Result<Vec<(Recorded, bool)>> {
    let recorded = |row: PgRow| {
        let body: Option<Vec<u8>> = row.try_get("body")?;
        let has_body = body.is_some();
        let recorded = Recorded {
            caller: row.try_get("caller")?,
            key: row.try_get("key")?,
            operation: row.try_get("operation")?,
            succeeded: row.try_get("succeeded")?,
            body: body.unwrap_or_default(),
            metadata: row.try_get::<Option<_>, _>("metadata")?.unwrap_or_default(),
        };
        Ok((recorded, has_body))
    };
    let query = sqlx::query(schema.qualify(table)).bind(after.0).bind(after.1).persistent(false);
    query.try_map(recorded).fetch_all(transaction).await
}

pub(crate) async fn erase(
    transaction: &mut PgConnection,
    schema: &Schema,
    keys: &[&Key],
) -> sqlx::Result<u64> {
    let (callers, names) = columns(keys);
    let query = sqlx::query(schema.qualify(
        "UPDATE onceward_idempotency.keys SET body = NULL, metadata = NULL
         WHERE (caller, key) IN (SELECT * FROM unnest($1::text[], $2::text[])) AND body IS NOT NULL",
    ));
    let query = query.bind(callers).bind(names).persistent(false);
    Ok(query.execute(transaction).await?.rows_affected())
}

/// Notes that an erasure begins.
pub(crate) async fn begin(transaction: &mut PgConnection, schema: &Schema) -> sqlx::Result<()> {
    let sql = "UPDATE onceward_idempotency.expiry SET erase_time = statement_timestamp()";
    sqlx::query(schema.qualify(sql)).execute(transaction).await.map(drop)
}

/// Whether an erasure began in the last `period`, with some slack for the time that this query
/// takes to arrive.
pub(crate) async fn began_within(
    transaction: &mut PgConnection,
    schema: &Schema,
    period: Duration,
) -> sqlx::Result<bool> {
    let query = sqlx::query_scalar(schema.qualify(
        "SELECT erase_time BETWEEN clock_timestamp() - $1 AND clock_timestamp()
         FROM onceward_idempotency.expiry",
    ));
    query.bind(interval(period + Duration::from_millis(100))).fetch_one(transaction).await
}

/// Names each attempt that is under way: its transaction, or its hold on a lease. Leases of the
/// operations `except` are left out.
pub(crate) async fn attempts(
    connection: &mut PgConnection,
    schema: &Schema,
    except: &[String],
) -> sqlx::Result<Vec<String>> {
    let query = sqlx::query_scalar(schema.qualify(
        "SELECT virtualtransaction FROM pg_locks
         WHERE database = (SELECT oid FROM pg_database WHERE datname = current_database())
             AND relation IN
                 ('onceward_idempotency.keys'::regclass, 'onceward_idempotency.leases'::regclass)
             AND mode IN ('RowShareLock', 'RowExclusiveLock')
         UNION ALL
         SELECT id || ' ' || attempt FROM onceward_idempotency.leases
         WHERE held AND due_time > now() AND method <> ALL($1)",
    ));
    query.bind(except).fetch_all(connection).await
}
