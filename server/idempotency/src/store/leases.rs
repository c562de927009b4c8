//! The statements on `leases`. Every time here is read from the database's clock.
//!
//! The table is tiny until an outside system fails, and a plan cached from those days would scan
//! it. So a statement that searches it is either an SQL function that forbids scans, or is planned
//! each time.

use std::time::Duration;

use onceward_support::{IndexedQuery, trace};
use sqlx::{
    PgConnection, PgPool, Postgres, Row,
    postgres::{PgArguments, PgRow},
    query::Query,
};
use uuid::Uuid;

use super::{Schema, time::interval, transaction::upkeep};
use crate::key::Key;

/// The realm of a lease that a replica in any realm may take.
const ANY_REALM: &str = "*";

/// The assignments that make a lease due now, unless a worker holds it. Citus takes `now()` in a
/// `CASE` only as a subquery.
macro_rules! due_unless_held {
    () => {
        "due_time = CASE WHEN held THEN due_time ELSE (SELECT now()) END,
         schedule_time = CASE WHEN held THEN schedule_time ELSE (SELECT now()) END"
    };
}

pub(crate) use due_unless_held;

/// Names one attempt at one claim. Once a takeover has moved the attempt on, it matches nothing.
#[derive(Clone, Copy)]
pub(crate) struct Fence {
    pub id: Uuid,
    pub attempt: i32,
}

pub(crate) struct Lease {
    pub fence: Fence,
    pub progress: Vec<u8>,
    /// An operator's verdict.
    pub happened: Option<bool>,
    pub forced: bool,
}

impl Lease {
    fn from_row(row: &PgRow) -> sqlx::Result<Self> {
        Ok(Self {
            fence: Fence { id: row.try_get("id")?, attempt: row.try_get("attempt")? },
            progress: row.try_get("progress")?,
            happened: row.try_get("happened")?,
            forced: row.try_get("forced")?,
        })
    }
}

/// An unfinished request that recovery has taken over.
pub(crate) struct Recovered {
    pub key: Key,
    pub operation: String,
    pub request: Vec<u8>,
    pub traceparent: Option<String>,
    pub lease: Lease,
}

/// What is stored of an unfinished request.
#[derive(Debug)]
#[non_exhaustive]
pub struct Checkpoint {
    /// The request, such as an encoded gRPC message.
    pub request: Vec<u8>,
    /// The encoded progress of its last checkpoint.
    pub progress: Vec<u8>,
}

/// The leases that one replica works on.
#[derive(Clone)]
pub(crate) struct Leases {
    pub pool: PgPool,
    pub schema: Schema,
    pub realm: String,
    /// The operations whose leases belong to no realm.
    pub in_any_realm: Vec<String>,
    pub duration: Duration,
}

pub(super) const TAKE_DUE: IndexedQuery = IndexedQuery {
    name: "take the leases that are due",
    sql: "UPDATE onceward_idempotency.leases
          SET attempt = attempt + 1, guarded_attempt = attempt + 1, held = true, woken = false,
              schedule_time = statement_timestamp(), due_time = statement_timestamp() + $3::interval
          WHERE ctid = ANY(ARRAY(
              SELECT ctid FROM onceward_idempotency.leases
              WHERE realm = ANY($1) AND method = ANY($4)
                  AND due_time BETWEEN now() - make_interval(secs => $5) AND now()
              ORDER BY realm, due_time LIMIT $2 FOR NO KEY UPDATE SKIP LOCKED
          ))
          RETURNING caller, key, method, request, traceparent, id, attempt, progress, happened, forced",
    index: "leases_by_due_time",
    samples: &["SELECT ARRAY['', '*'], 64, interval '30 seconds', ARRAY['operation'], 60"],
};

/// A lease that was scheduled while the database's clock was ahead would otherwise wait until that
/// time really comes. If a worker still holds it, the fence makes an early takeover safe.
pub(super) const CORRECT_DUE_TIMES: IndexedQuery = IndexedQuery {
    name: "correct leases after the clock went back",
    sql: "UPDATE onceward_idempotency.leases
          SET schedule_time = statement_timestamp(), due_time = statement_timestamp()
          WHERE ctid = ANY(ARRAY(
              SELECT ctid FROM onceward_idempotency.leases
              WHERE schedule_time > now() + interval '5 seconds'
              ORDER BY schedule_time LIMIT $1 FOR NO KEY UPDATE SKIP LOCKED
          ))",
    index: "leases_by_schedule_time",
    samples: &["SELECT 1000"],
};

impl Leases {
    /// The realms whose leases this replica may take.
    fn realms(&self) -> [&str; 2] {
        [&self.realm, ANY_REALM]
    }

    /// Stores a checkpoint and extends the lease, in a transaction that claimed or fenced the key.
    pub async fn save(
        &self,
        transaction: &mut PgConnection,
        key: &Key,
        lease: &Lease,
        operation: &str,
        request: &[u8],
    ) -> sqlx::Result<()> {
        let sql = "INSERT INTO onceward_idempotency.leases
                (caller, key, id, attempt, guarded_attempt, realm, method, request, progress,
                    traceparent, schedule_time, due_time)
            VALUES ($1, $2, $3, $4, $4, $5, $6, $7, $8, $9, statement_timestamp(),
                statement_timestamp() + $10)
            ON CONFLICT (caller, key) DO UPDATE
            SET progress = excluded.progress, schedule_time = excluded.schedule_time,
                due_time = excluded.due_time";
        let is_in_any_realm = self.in_any_realm.iter().any(|name| name == operation);
        let realm = if is_in_any_realm { ANY_REALM } else { &self.realm };
        let query = self.fenced(sql, key, lease.fence).bind(realm).bind(operation).bind(request);
        let query =
            query.bind(&lease.progress).bind(trace::current()).bind(interval(self.duration));
        query.execute(transaction).await.map(drop)
    }

    /// Extends a lease. A locked one is skipped: nobody can take that over, and its locker may be
    /// our own handler.
    pub async fn renew(&self, key: &Key, fence: Fence) -> sqlx::Result<()> {
        let sql = "UPDATE onceward_idempotency.leases
            SET schedule_time = statement_timestamp(), due_time = statement_timestamp() + $5
            WHERE (caller, key) = (
                SELECT caller, key FROM onceward_idempotency.leases
                WHERE caller = $1 AND key = $2 AND id = $3 AND attempt = $4 AND held
                FOR NO KEY UPDATE SKIP LOCKED
            )";
        self.commit(self.fenced(sql, key, fence).bind(interval(self.duration))).await.map(drop)
    }

    /// Gives up a lease and keeps the claim. It is due at once if it was woken meanwhile, or has a
    /// verdict that this attempt has not seen.
    pub async fn release(
        &self,
        key: &Key,
        lease: &Lease,
        look_again: Duration,
        cause: &str,
    ) -> sqlx::Result<()> {
        let sql = "UPDATE onceward_idempotency.leases
            SET held = false, last_error = $6, schedule_time = statement_timestamp(),
                due_time = statement_timestamp() + CASE
                    WHEN (happened, forced, woken) IS DISTINCT FROM ($7, $8, false) THEN '0' ELSE $5
                END
            WHERE caller = $1 AND key = $2 AND id = $3 AND attempt = $4";
        let query = self.fenced(sql, key, lease.fence).bind(interval(look_again));
        let query = query.bind(cause.replace('\0', "")).bind(lease.happened).bind(lease.forced);
        self.commit(query).await.map(drop)
    }

    pub async fn wake(&self, transaction: &mut PgConnection, text: &str) -> sqlx::Result<()> {
        let sql = concat!(
            "UPDATE onceward_idempotency.leases SET woken = true, ",
            due_unless_held!(),
            " WHERE realm = ANY($1) AND position($2 IN progress) > 0"
        );
        let query = sqlx::query(self.schema.qualify(sql)).bind(self.realms()).bind(text.as_bytes());
        query.execute(transaction).await.map(drop)
    }

    pub async fn search(
        &self,
        transaction: &mut PgConnection,
        operation: &str,
        text: &str,
    ) -> sqlx::Result<Vec<Checkpoint>> {
        let sql = "SELECT request, progress FROM onceward_idempotency.leases
            WHERE realm = ANY($1) AND method = $2 AND position($3 IN request || progress) > 0";
        let query = sqlx::query_as(self.schema.qualify(sql)).bind(self.realms()).bind(operation);
        let rows = query.bind(text.as_bytes()).fetch_all(transaction).await?;
        Ok(rows.into_iter().map(|(request, progress)| Checkpoint { request, progress }).collect())
    }

    /// Takes over for a retry, if the lease was given up or has run out.
    pub async fn take(&self, key: &Key, id: Uuid) -> sqlx::Result<Option<Lease>> {
        let query = sqlx::query(self.schema.qualify(
            "UPDATE onceward_idempotency.leases
             SET attempt = attempt + 1, guarded_attempt = attempt + 1, held = true, woken = false,
                 schedule_time = statement_timestamp(), due_time = statement_timestamp() + $5
             WHERE (caller, key) = (
                 SELECT caller, key FROM onceward_idempotency.leases
                 WHERE caller = $1 AND key = $2 AND id = $3 AND realm = ANY($4)
                     AND (NOT held OR due_time <= statement_timestamp())
                 FOR NO KEY UPDATE SKIP LOCKED
             )
             RETURNING id, attempt, progress, happened, forced",
        ));
        let query = query.bind(&key.caller).bind(&key.name).bind(id).bind(self.realms());
        let rows = self.commit(query.bind(interval(self.duration))).await?;
        rows.first().map(Lease::from_row).transpose()
    }

    /// Takes over up to `limit` requests for recovery. In each realm, those due longest come first.
    pub async fn take_due(
        &self,
        operations: &[String],
        limit: usize,
        lookback: f64,
    ) -> sqlx::Result<Vec<Recovered>> {
        let recovered = |row: &PgRow| {
            Ok(Recovered {
                key: Key { caller: row.try_get("caller")?, name: row.try_get("key")? },
                operation: row.try_get("method")?,
                request: row.try_get("request")?,
                traceparent: row.try_get("traceparent")?,
                lease: Lease::from_row(row)?,
            })
        };
        let query =
            sqlx::query(self.schema.qualify(TAKE_DUE.sql)).bind(self.realms()).bind(limit as i64);
        let rows = self
            .commit(query.bind(interval(self.duration)).bind(operations).bind(lookback))
            .await?;
        rows.iter().map(recovered).collect()
    }

    pub async fn correct_due_times(&self) -> sqlx::Result<()> {
        let query = sqlx::query(self.schema.qualify(CORRECT_DUE_TIMES.sql));
        self.commit(query.bind(1000_i64)).await.map(drop)
    }

    async fn commit(&self, query: Query<'_, Postgres, PgArguments>) -> sqlx::Result<Vec<PgRow>> {
        let mut transaction = upkeep(&self.pool).await?;
        let rows = query.persistent(false).fetch_all(&mut *transaction).await?;
        transaction.commit().await.and(Ok(rows))
    }

    /// Locks the lease until the transaction ends, and says whether it is still this attempt's. If so,
    /// the transaction cannot commit until its key has been recorded.
    pub async fn fence(
        &self,
        transaction: &mut PgConnection,
        key: &Key,
        fence: Fence,
    ) -> sqlx::Result<bool> {
        let sql = "SELECT onceward_idempotency.forbid_commit()
            WHERE onceward_idempotency.fence($1, $2, $3, $4)";
        Ok(self.fenced(sql, key, fence).fetch_optional(transaction).await?.is_some())
    }

    /// Ends a lease, in the fenced transaction that records its outcome.
    pub async fn remove(&self, transaction: &mut PgConnection, key: &Key) -> sqlx::Result<()> {
        let query =
            sqlx::query(self.schema.qualify("SELECT onceward_idempotency.end_lease($1, $2)"));
        query.bind(&key.caller).bind(&key.name).execute(transaction).await.map(drop)
    }

    /// Binds $1 to $4.
    fn fenced<'a>(
        &self,
        sql: &'static str,
        key: &'a Key,
        fence: Fence,
    ) -> Query<'a, Postgres, PgArguments> {
        let query = sqlx::query(self.schema.qualify(sql));
        query.bind(&key.caller).bind(&key.name).bind(fence.id).bind(fence.attempt)
    }
}
