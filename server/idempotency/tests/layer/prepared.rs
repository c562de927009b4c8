//! Groups that are one statement, and the ways out of it.

use futures_util::future::join_all;
use onceward_idempotency::{Builder, Isolation};
use tonic::Code;

use crate::rig::{Batch, Database, Gate, Replica, save_then_wait};

async fn start(builder: Builder) -> Replica {
    let batch = Batch::default();
    Replica::of_batch(builder.group_prepared("/test.Notes/Batch", batch.clone()), &batch).await
}

/// `Batch::prepare` gives ids from here up, and the table gives smaller ones.
const PREPARED: i64 = Batch::FIRST_PREPARED_ID;

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn copies_among_new_requests_on_two_replicas_take_effect_once() {
    let db = Database::new().await;
    let replicas =
        [start(db.builder()).await, start(db.builder().isolation(Isolation::ReadCommitted)).await];
    let calls =
        (0..600).map(|n| replicas[n % 2].batch(&(n % 75).to_string(), "hello").into_future());
    let answers = join_all(calls).await;

    for (n, answer) in answers.iter().enumerate() {
        assert_eq!(answer.as_replay(), answers[n % 75].as_replay());
    }
    assert_eq!(answers.iter().filter(|answer| !answer.replayed).count(), 75);
    assert_eq!(db.notes().await.len(), 75);
    assert!(answers.iter().any(|answer| answer.id() >= PREPARED));
}

#[tokio::test]
async fn a_repeat_costs_no_rollback_and_is_checked_like_any_other() {
    let db = Database::new().await;
    let pool = db.connect(1);
    let replica = start(crate::rig::builder(pool.clone())).await.without_background_work().await;
    let first = replica.batch("k", "hello").await;
    assert!(first.id() >= PREPARED);

    let rollbacks = async || {
        sqlx::query("SELECT pg_stat_force_next_flush()").execute(&pool).await.unwrap();
        db.count("SELECT xact_rollback FROM pg_stat_database WHERE datname = current_database()")
            .await
    };
    let before = rollbacks().await;
    assert_eq!(replica.batch("k", "hello").await, first.as_replay());
    replica.batch("k", "other").await.assert_error(Code::InvalidArgument, "IDEMPOTENCY_KEY_REUSED");
    assert_eq!((rollbacks().await, db.notes().await.len()), (before, 1));
}

#[tokio::test]
async fn a_failed_guard_leaves_nothing_and_the_request_runs_in_a_transaction() {
    let db = Database::new().await;
    let replica = start(db.builder()).await;
    for text in ["wrong guess", "bad sql in prepare", "panic in prepare"] {
        assert!(replica.batch(text, text).await.id() < PREPARED);
    }
    assert_eq!(db.notes().await, ["wrong guess", "bad sql in prepare", "panic in prepare"]);
}

#[tokio::test]
async fn only_a_transaction_records_a_refusal() {
    let db = Database::new().await;
    let replica = start(db.builder()).await;
    let (refusal, other) = tokio::join!(replica.batch("a", "refuse"), replica.batch("b", "hello"));
    assert!(refusal.is_final_refusal() && other.id() >= PREPARED);
    assert_eq!(replica.batch("a", "refuse").await, refusal.as_replay());
}

#[tokio::test]
async fn a_write_that_ignores_its_input_is_undone_when_the_claim_is_lost() {
    let db = Database::new().await;
    let replica = start(db.builder()).await;
    let first = replica.batch("k", "ignore input").await;
    assert_eq!(replica.batch("k", "ignore input").await, first.as_replay());
    assert_eq!(db.notes().await.len(), 2);
}

#[tokio::test]
async fn a_key_that_another_transaction_is_claiming_holds_up_only_its_own_request() {
    let (db, gate) = (Database::new().await, Gate::default());
    let other = Replica::start(db.builder(), save_then_wait(&gate)).await;
    let first = other.batch("shared", "hello").spawn();
    gate.reached_by(1).await;

    let replica = start(db.builder()).await;
    let copy = replica.batch("shared", "hello").spawn();
    replica.batch("free", "hello").await.assert_executed();
    gate.open();
    assert_eq!(copy.await.unwrap(), first.await.unwrap().as_replay());
}

#[tokio::test]
async fn the_statement_writes_nothing_for_a_time_that_is_off() {
    let db = Database::new().await;
    db.builder().build().await.unwrap();
    for (offset, expected) in [("1 minute", false), ("-1 minute", false), ("0", true)] {
        let claim = sqlx::query_scalar::<_, bool>(
            "SELECT won FROM onceward_idempotency.claim_with_outcomes('{ann}', '{k}', '{f}', 'm',
                 '{b}', '{m}', 'infinity', '1 day', clock_timestamp() + $1::interval, '1s')",
        );
        assert_eq!(claim.bind(offset).fetch_one(&db.pool).await.unwrap(), expected);
    }
}
