//! The statements on `leases`. Every time here is read from the database's clock.
//!
//! The table is tiny until an outside system fails, and a plan cached from those days would scan
//! it. So a statement that searches it is either an SQL function that forbids scans, or is not
//! `persistent` and is planned each time.

use std::time::Duration;

use onceward_support::{IndexedQuery, trace};
use sqlx::{PgConnection, Row, postgres::PgRow};
use tonic::Status;
use uuid::Uuid;

use crate::{claim::Verdict, key::Key, layer::Core, write::Call};

/// Names one attempt at one claim. Once a takeover has moved the attempt on, it matches nothing.
#[derive(Clone, Copy)]
pub(crate) struct Fence {
    pub id: Uuid,
    pub attempt: i32,
}

pub(crate) struct Lease {
    pub fence: Fence,
    pub progress: Vec<u8>,
    pub verdict: Option<Verdict>,
}

impl Lease {
    pub fn new() -> Self {
        Self { fence: Fence { id: Uuid::new_v4(), attempt: 1 }, progress: vec![], verdict: None }
    }

    fn from_row(row: &PgRow) -> sqlx::Result<Self> {
        let verdict = |happened| if happened { Verdict::Happened } else { Verdict::DidNotHappen };
        Ok(Self {
            fence: Fence { id: row.try_get("id")?, attempt: row.try_get("attempt")? },
            progress: row.try_get("progress")?,
            verdict: row.try_get::<Option<bool>, _>("happened")?.map(verdict),
        })
    }
}

/// An unfinished request that recovery has taken over.
pub(crate) struct Recovered {
    pub key: Key,
    pub method: String,
    pub request: Vec<u8>,
    pub traceparent: Option<String>,
    pub lease: Lease,
}

/// Stores a checkpoint and extends the lease, in a transaction that claimed or fenced the key.
pub(crate) async fn save(
    core: &Core,
    connection: &mut PgConnection,
    call: &Call,
    lease: &Lease,
) -> sqlx::Result<()> {
    sqlx::query(
        "INSERT INTO onceward_idempotency.leases
             (caller, key, id, realm, method, request, progress, traceparent, due_time)
         VALUES ($1, $2, $3, $4, $5, $6, $7, $8, clock_timestamp() + make_interval(secs => $9))
         ON CONFLICT (caller, key)
         DO UPDATE SET progress = excluded.progress, due_time = excluded.due_time",
    )
    .bind(&call.key.caller)
    .bind(&call.key.name)
    .bind(lease.fence.id)
    .bind(&core.settings.realm)
    .bind(call.method())
    .bind(&*call.message)
    .bind(&lease.progress)
    .bind(trace::current())
    .bind(core.settings.lease.as_secs_f64())
    .execute(connection)
    .await?;
    Ok(())
}

/// Locks the lease until the transaction ends, and says whether it is still this attempt's.
pub(crate) async fn fence(
    connection: &mut PgConnection,
    key: &Key,
    fence: Fence,
) -> sqlx::Result<bool> {
    sqlx::query_scalar("SELECT onceward_idempotency.fence($1, $2, $3, $4)")
        .bind(&key.caller)
        .bind(&key.name)
        .bind(fence.id)
        .bind(fence.attempt)
        .fetch_one(connection)
        .await
}

/// Extends a lease. A locked one is skipped: nobody can take that over, and its locker may be our
/// own handler.
pub(crate) async fn renew(core: &Core, key: &Key, fence: Fence) -> sqlx::Result<()> {
    sqlx::query(
        "UPDATE onceward_idempotency.leases
         SET due_time = clock_timestamp() + make_interval(secs => $5)
         WHERE (caller, key) = (
             SELECT caller, key FROM onceward_idempotency.leases
             WHERE caller = $1 AND key = $2 AND id = $3 AND attempt = $4 AND held
             FOR NO KEY UPDATE SKIP LOCKED
         )",
    )
    .bind(&key.caller)
    .bind(&key.name)
    .bind(fence.id)
    .bind(fence.attempt)
    .bind(core.settings.lease.as_secs_f64())
    .persistent(false)
    .execute(&core.pool)
    .await?;
    Ok(())
}

/// Gives up a lease and keeps the claim. A verdict that this attempt has not seen is due at once.
pub(crate) async fn release(
    core: &Core,
    key: &Key,
    lease: &Lease,
    look_again: Duration,
    cause: &Status,
) -> sqlx::Result<()> {
    sqlx::query(
        "UPDATE onceward_idempotency.leases
         SET held = false, last_error = $6, due_time = clock_timestamp()
             + make_interval(secs => CASE WHEN happened IS DISTINCT FROM $7 THEN 0 ELSE $5 END)
         WHERE caller = $1 AND key = $2 AND id = $3 AND attempt = $4",
    )
    .bind(&key.caller)
    .bind(&key.name)
    .bind(lease.fence.id)
    .bind(lease.fence.attempt)
    .bind(look_again.as_secs_f64())
    .bind(format!("{:?}: {}", cause.code(), cause.message().replace('\0', "")))
    .bind(lease.verdict.map(|verdict| verdict == Verdict::Happened))
    .persistent(false)
    .execute(&core.pool)
    .await?;
    Ok(())
}

/// Ends a lease, in the fenced transaction that records its outcome.
pub(crate) async fn remove(connection: &mut PgConnection, key: &Key) -> sqlx::Result<()> {
    sqlx::query("SELECT onceward_idempotency.end_lease($1, $2)")
        .bind(&key.caller)
        .bind(&key.name)
        .execute(connection)
        .await?;
    Ok(())
}

/// Takes over for a retry, if the lease was given up or has run out.
pub(crate) async fn take(core: &Core, key: &Key, id: Uuid) -> sqlx::Result<Option<Lease>> {
    let rows = sqlx::query(
        "UPDATE onceward_idempotency.leases
         SET attempt = attempt + 1, held = true,
             due_time = clock_timestamp() + make_interval(secs => $5)
         WHERE (caller, key) = (
             SELECT caller, key FROM onceward_idempotency.leases
             WHERE caller = $1 AND key = $2 AND id = $3 AND realm = $4
                 AND (NOT held OR due_time <= clock_timestamp())
             FOR NO KEY UPDATE SKIP LOCKED
         )
         RETURNING id, attempt, progress, happened",
    )
    .bind(&key.caller)
    .bind(&key.name)
    .bind(id)
    .bind(&core.settings.realm)
    .bind(core.settings.lease.as_secs_f64())
    .persistent(false)
    .fetch_all(&core.pool)
    .await?;
    rows.first().map(Lease::from_row).transpose()
}

pub(crate) const TAKE_DUE: IndexedQuery = IndexedQuery {
    name: "take the leases that are due",
    sql: "UPDATE onceward_idempotency.leases
          SET attempt = attempt + 1, held = true,
              due_time = clock_timestamp() + make_interval(secs => $3)
          WHERE ctid = ANY(ARRAY(
              SELECT ctid FROM onceward_idempotency.leases
              WHERE realm = $1 AND due_time <= now()
              ORDER BY due_time LIMIT $2 FOR NO KEY UPDATE SKIP LOCKED
          ))
          RETURNING caller, key, method, request, traceparent, id, attempt, progress, happened",
    index: "leases_by_due_time",
    samples: &["SELECT '', 64, 30"],
};

/// Takes over up to `limit` requests for recovery, those that have been due longest first.
pub(crate) async fn take_due(core: &Core, limit: usize) -> sqlx::Result<Vec<Recovered>> {
    let recovered = |row: PgRow| {
        Ok(Recovered {
            key: Key { caller: row.try_get("caller")?, name: row.try_get("key")? },
            method: row.try_get("method")?,
            request: row.try_get("request")?,
            traceparent: row.try_get("traceparent")?,
            lease: Lease::from_row(&row)?,
        })
    };
    sqlx::query(TAKE_DUE.sql)
        .bind(&core.settings.realm)
        .bind(limit as i64)
        .bind(core.settings.lease.as_secs_f64())
        .persistent(false)
        .try_map(recovered)
        .fetch_all(&core.pool)
        .await
}
