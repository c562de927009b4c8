//! Mistakes of an adopter that could double a write, and how each is stopped.

use std::time::Duration;

use futures_util::future::join_all;
use onceward_idempotency::{Claim, database_error};
use sqlx::PgPool;
use tonic::{Code, Request, Response, Status, service::InterceptorLayer};
use tower::{ServiceExt, layer::layer_fn, service_fn};

use crate::rig::{Batch, Database, Gate, Note, Receipt, Replica, Reply, builder, insert, save};

#[tokio::test]
async fn no_error_after_a_checkpoint_says_that_nothing_happened() {
    use Code::*;
    let db = Database::new().await;
    let replica = Replica::start(db.builder(), async |mut request: Request<Note>| {
        let mut claim = Claim::take(&mut request)?;
        claim.checkpoint(&()).await?;
        let mut status = Status::new(Code::from_i32(request.get_ref().text.parse().unwrap()), "no");
        // As another service's refusal has, which the handler passes on.
        status.metadata_mut().insert("grpc-retry-pushback-ms", (-1).into());
        status.metadata_mut().insert("idempotency-outcome", "recorded".parse().unwrap());
        Err(claim.suspend(Duration::from_secs(600), status))
    })
    .await;

    for number in 1..=16 {
        let answer = replica.write(&number.to_string(), &number.to_string()).await;
        assert_eq!(answer.headers["idempotency-outcome"], "unfinished");
        assert!(!answer.is_final_refusal());
        match Code::from_i32(number) {
            InvalidArgument | Unauthenticated | PermissionDenied | Unimplemented
            | ResourceExhausted => {
                answer.assert_error(Unavailable, "REQUEST_UNFINISHED");
            }
            code => assert_eq!(answer.code(), code),
        }
    }
}

/// Ignores its claim, and writes on the pool after the gate.
async fn on_the_pool(
    builder: onceward_idempotency::Builder,
    pool: &PgPool,
    gate: &Gate,
) -> Replica {
    let (pool, gate) = (pool.clone(), gate.clone());
    Replica::start(builder, move |_| {
        let (pool, gate) = (pool.clone(), gate.clone());
        async move {
            gate.pass().await;
            let insert =
                sqlx::query_scalar("INSERT INTO notes (text) VALUES ('pool') RETURNING id");
            Ok(Response::new(Receipt {
                id: insert.fetch_one(&pool).await.map_err(database_error)?,
            }))
        }
    })
    .await
}

#[tokio::test]
async fn a_success_without_the_claim_is_recorded_though_its_transaction_died_and_is_the_last() {
    let (db, gate) = (Database::new().await, Gate::default());
    let replica = on_the_pool(db.builder(), &db.pool, &gate).await;
    let call = replica.write("k", "").spawn();
    gate.reached_by(1).await;
    db.execute(
        "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
         WHERE datname = current_database() AND query LIKE '%claim_keys%' AND pid <> pg_backend_pid()",
    )
    .await;
    gate.open();

    let first = call.await.unwrap();
    assert_eq!(replica.write("k", "").await, first.as_replay());
    let refused = replica.write("another", "").await;
    refused.assert_error(Code::Internal, "INTERNAL");
    assert!(refused.status().message().contains("without taking its Claim"));
    assert_eq!(db.notes().await, ["pool"]);
}

#[tokio::test]
async fn a_slow_handler_that_ignores_its_claim_keeps_its_transaction_busy() {
    let (db, gate) = (Database::new().await, Gate::default());
    let replica = on_the_pool(db.builder(), &db.pool, &gate).await;
    let call = replica.write("k", "").spawn();
    db.until(
        "SELECT EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database()
             AND state = 'idle in transaction' AND state_change > query_start + '2 seconds')",
    )
    .await;
    gate.open();
    call.await.unwrap().assert_executed();
}

#[tokio::test]
async fn handlers_that_are_allowed_to_use_the_pool_cannot_exhaust_it() {
    let (db, gate) = (Database::new().await, Gate::default());
    let pool = db.connect(4);
    let replica =
        on_the_pool(builder(pool.clone()).without_claim("/test.Notes/Write"), &pool, &gate).await;
    let calls = Vec::from_iter((0..12).map(|n| replica.write(&n.to_string(), "").spawn()));
    gate.reached_by(3).await;
    gate.open();
    join_all(calls).await.into_iter().for_each(|answer| answer.unwrap().assert_executed());
}

#[tokio::test]
async fn a_handlers_own_commit_fails_and_keeps_nothing() {
    let db = Database::new().await;
    for (key, has_checkpoint) in [("plain", false), ("leased", true)] {
        let committing =
            Replica::claiming(db.builder(), &has_checkpoint, async |mut claim, has_checkpoint| {
                if has_checkpoint {
                    claim.checkpoint(&()).await?;
                }
                insert(&mut claim, "undone").await?;
                sqlx::raw_sql("COMMIT")
                    .execute(claim.transaction().await?)
                    .await
                    .map_err(database_error)?;
                Err(Status::unavailable("too late"))
            });
        let committing = committing.await.without_background_work().await;
        committing.write(key, key).await.assert_error(Code::Internal, "INTERNAL");
        Replica::start(db.builder(), save).await.write(key, key).await.id();
    }
    assert_eq!(db.notes().await, ["plain", "leased"]);
}

#[tokio::test]
async fn a_handler_that_goes_on_after_its_own_rollback_is_not_run_again() {
    let db = Database::new().await;
    let replica = Replica::claiming(db.builder(), &(), async |mut claim, ()| -> Reply {
        sqlx::raw_sql("ROLLBACK").execute(claim.transaction().await?).await.unwrap();
        insert(&mut claim, "outside").await
    })
    .await;
    for _ in 0..2 {
        replica.write("k", "").await.assert_error(Code::Internal, "INTERNAL");
    }
    assert_eq!(db.notes().await, ["outside"]);
}

#[tokio::test]
async fn a_claim_that_was_committed_with_no_outcome_is_never_won_again() {
    let db = Database::new().await;
    let replica = Replica::grouping(db.builder(), &Batch::default()).await;
    for send in [Replica::write, Replica::batch] {
        send(&replica, "k", "once").await.assert_executed();
        db.execute("UPDATE onceward_idempotency.keys SET code = NULL, body = NULL").await;
        send(&replica, "k", "once").await.assert_error(Code::Internal, "INTERNAL");
        db.execute("DELETE FROM onceward_idempotency.keys").await;
    }
    assert_eq!(db.notes().await.len(), 2);
}

#[tokio::test]
async fn an_interceptor_inside_the_layer_is_asked_about_groups_and_replays() {
    let db = Database::new().await;
    let check = |request: Request<()>| match request.metadata().get("token") {
        Some(_) => Ok(request),
        None => Err(Status::unauthenticated("no token")),
    };
    let builder = db.builder().group("/test.Notes/Batch", Batch::default());
    let replica = Replica::start_inside(builder, InterceptorLayer::new(check), save).await;

    for send in [Replica::batch, Replica::write] {
        let key = uuid::Uuid::new_v4().to_string();
        assert_eq!(send(&replica, &key, "hello").await.code(), Code::Unauthenticated);
        send(&replica, &key, "hello").header("token", "1").await.assert_executed();
        assert_eq!(send(&replica, &key, "hello").await.code(), Code::Unauthenticated);
    }
    assert_eq!(db.notes().await.len(), 2);
}

#[tokio::test]
async fn a_layer_inside_that_answers_in_plain_http_is_heeded_too() {
    let db = Database::new().await;
    let check = layer_fn(|inner: crate::rig::Handler| {
        service_fn(move |request: http::Request<tonic::body::Body>| {
            let inner = inner.clone();
            async move {
                match request.headers().contains_key("token") {
                    true => inner.oneshot(request).await,
                    false => {
                        Ok(http::Response::builder().status(401).body(Default::default()).unwrap())
                    }
                }
            }
        })
    });
    let builder = db.builder().group("/test.Notes/Batch", Batch::default());
    let replica = Replica::start_inside(builder, check, save).await;
    assert_eq!(replica.batch("k", "hello").await.code(), Code::Unauthenticated);
    replica.batch("k", "hello").header("token", "1").await.assert_executed();
}
