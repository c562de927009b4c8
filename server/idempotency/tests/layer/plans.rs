//! A plan that a connection cached while the tables were tiny must not scan them once they grow.

use onceward_idempotency::{BatchHandler, Claim};
use sqlx::PgPool;
use tonic::{Code, Status};

use crate::rig::{Batch, Database, LONG, Replica, builder, insert};

const ROWS: i64 = 5000;

/// Takes each statement of the layer past the five runs after which a generic plan may be kept.
async fn exercise(replica: &Replica, round: &str) {
    for n in 0..8 {
        let key = |name| format!("{round} {name} {n}");
        for _ in 0..2 {
            replica.batch(&key("grouped"), "hello").await.id();
            replica.write(&key("plain"), "hello").await.id();
            assert_eq!(replica.batch(&key("lost"), "unavailable").await.code(), Code::Unavailable);
        }
        assert_eq!(replica.write(&key("leased"), "lease").await.code(), Code::Unavailable);
        replica.write(&key("leased"), "lease").await.assert_executed();
    }
}

/// The rows and index entries of the layer's tables that scans have returned so far.
async fn rows_read(only_connection: &PgPool) -> i64 {
    sqlx::query("SELECT pg_stat_force_next_flush()").execute(only_connection).await.unwrap();
    let query = sqlx::query_scalar(
        "SELECT sum(pg_stat_get_tuples_returned(oid))::bigint FROM pg_class
         WHERE relnamespace = 'onceward_idempotency'::regnamespace",
    );
    query.fetch_one(only_connection).await.unwrap()
}

#[tokio::test]
async fn statements_stay_probes_as_the_tables_grow_from_empty() {
    let db = Database::new().await;
    let pool = db.connect(1);
    let builder = builder(pool.clone()).group("/test.Notes/Batch", Batch::default());
    let replica = Replica::start(builder, async |mut request| {
        if request.get_ref().text != "lease" {
            return Batch::default().run_alone(request).await;
        }
        let mut claim = Claim::take(&mut request)?;
        if claim.progress::<()>()?.is_some() {
            return insert(&mut claim, "resumed").await;
        }
        claim.checkpoint(&()).await?;
        Err(claim.suspend(LONG, Status::unavailable("later")))
    })
    .await;

    // Statistics that say "empty", and no autovacuum to correct them.
    db.execute(
        "ALTER TABLE onceward_idempotency.keys SET (autovacuum_enabled = off);
         ALTER TABLE onceward_idempotency.leases SET (autovacuum_enabled = off)",
    )
    .await;
    db.execute("VACUUM ANALYZE onceward_idempotency.keys, onceward_idempotency.leases").await;
    exercise(&replica, "tiny").await;

    let grow = sqlx::query(
        "WITH keys AS (
             INSERT INTO onceward_idempotency.keys (caller, key)
             SELECT 'ann', n FROM generate_series(1, $1) AS n RETURNING caller, key
         )
         INSERT INTO onceward_idempotency.leases
             (caller, key, id, due_time, realm, method, request, progress)
         SELECT caller, key, gen_random_uuid(), 'infinity', '', '', '', '' FROM keys",
    );
    grow.bind(ROWS).execute(&db.pool).await.unwrap();
    let before = rows_read(&pool).await;
    exercise(&replica, "grown").await;
    let read = rows_read(&pool).await - before;
    assert!((1..ROWS).contains(&read), "{read} rows were read");
}
