//! Copies of a request that arrive while it is running.

use std::time::Duration;

use futures_util::future::join_all;
use tonic::{Code, Status};
use tonic_types::StatusExt;

use crate::rig::{Batch, Database, Gate, Replica, builder, insert, save, save_then_wait};

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn copies_over_two_replicas_take_effect_once_and_get_one_answer() {
    let (db, batch) = (Database::new().await, Batch::default());
    let replicas = [
        Replica::grouping(db.builder(), &batch).await,
        Replica::grouping(db.builder(), &batch).await,
    ];
    for send in [Replica::write, Replica::batch] {
        for text in ["hello", "refuse"] {
            let key = uuid::Uuid::new_v4().to_string();
            let copies = (0..100).map(|n| send(&replicas[n % 2], &key, text).into_future());
            let answers = join_all(copies).await;
            assert_eq!(answers.iter().filter(|answer| !answer.replayed).count(), 1);
            assert!(answers.iter().all(|answer| answer.as_replay() == answers[0].as_replay()));
        }
    }
    assert_eq!(db.notes().await, ["hello", "hello"]);
}

#[tokio::test]
async fn a_copy_that_waits_too_long_is_told_to_retry() {
    let (db, gate) = (Database::new().await, Gate::default());
    let hasty = || db.builder().wait(Duration::from_millis(20));
    let busy = Replica::start(hasty(), save_then_wait(&gate)).await;
    let other = Replica::start(hasty(), save).await;
    let first = busy.write("k", "hello").spawn();
    gate.reached_by(1).await;

    for replica in [&busy, &other] {
        let answer = replica.write("k", "hello").await;
        answer.assert_error(Code::Aborted, "REQUEST_IN_PROGRESS");
        assert_eq!(answer.headers["grpc-retry-pushback-ms"], "250");
        assert!(answer.status().get_details_retry_info().is_some());
    }
    gate.open();
    let first = first.await.unwrap();
    assert_eq!(other.write("k", "hello").await, first.as_replay());
}

#[tokio::test]
async fn waiting_copies_hold_no_connection_and_are_checked_like_any_repeat() {
    let (db, gate) = (Database::new().await, Gate::default());
    let busy = Replica::start(builder(db.connect(2)), save_then_wait(&gate)).await;
    let other = Replica::start(builder(db.connect(1)), save).await;
    let first = busy.write("k", "hello").spawn();
    gate.reached_by(1).await;

    let copies: Vec<_> =
        [&busy, &other].repeat(10).iter().map(|to| to.write("k", "hello").spawn()).collect();
    let impostor = busy.write("k", "hullo").spawn();
    other.write("elsewhere", "passes").await.assert_executed();
    let here = busy.write("here", "passes").spawn();
    gate.reached_by(2).await;

    gate.open();
    here.await.unwrap().assert_executed();
    let first = first.await.unwrap();
    for copy in copies {
        assert_eq!(copy.await.unwrap(), first.as_replay());
    }
    impostor.await.unwrap().assert_error(Code::InvalidArgument, "IDEMPOTENCY_KEY_REUSED");
}

#[tokio::test]
async fn a_waiting_copy_runs_when_the_first_fails() {
    let (db, gate) = (Database::new().await, Gate::default());
    let replica = Replica::claiming(db.builder(), &gate, async |mut claim, gate| {
        let is_first = gate.arrivals() == 0;
        gate.pass().await;
        if is_first { Err(Status::unavailable("no")) } else { insert(&mut claim, "hello").await }
    })
    .await;
    let first = replica.write("k", "").spawn();
    gate.reached_by(1).await;
    let copy = replica.write("k", "").spawn();
    // Requests share a connection, so the copy has arrived once a later request has.
    let later = replica.write("later", "").spawn();
    gate.reached_by(2).await;

    gate.open();
    assert_eq!(first.await.unwrap().code(), Code::Unavailable);
    copy.await.unwrap().assert_executed();
    later.await.unwrap().assert_executed();
}

#[tokio::test]
async fn a_refusal_that_loses_its_key_to_a_success_is_dropped() {
    let (db, gate) = (Database::new().await, Gate::default());
    let pool = db.connect(1);
    let refusing = Replica::claiming(builder(pool.clone()), &gate, async |_claim, gate| {
        gate.pass().await;
        Err(Status::not_found("gone"))
    })
    .await;
    let refused = refusing.write("k", "hello").spawn();
    gate.reached_by(1).await;

    // Next in line for the only connection, so it comes between the rollback and the new claim.
    let (between, ()) = tokio::join!(biased; pool.acquire(), async { gate.open() });
    let success = Replica::start(db.builder(), save).await.write("k", "hello").await;
    success.assert_executed();
    drop(between);
    assert_eq!(refused.await.unwrap(), success.as_replay());
}
