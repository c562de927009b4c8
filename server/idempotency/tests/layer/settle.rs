//! Asking what became of a key, and closing the question.

use std::time::{Duration, SystemTime};

use futures_util::future::join_all;
use onceward_idempotency::KeyState;
use tonic::Code;
use tonic_types::StatusExt;

use crate::rig::{Batch, Database, Gate, Replica, save, save_then_wait};

const DAY: Duration = Duration::from_secs(24 * 3600);

async fn settle(replica: &Replica, key: &str) -> KeyState {
    replica.layer.settle("ann", key, SystemTime::now()).await.unwrap()
}

#[tokio::test]
async fn an_unknown_key_becomes_void_and_no_delayed_request_runs_under_it() {
    let db = Database::new().await;
    let replica = Replica::grouping(db.builder(), &Batch::default()).await;
    assert!(replica.layer.look_up("ann", "k").await.unwrap().is_none());
    assert!(matches!(settle(&replica, "k").await, KeyState::Void));
    assert!(matches!(settle(&replica, "\"k\"").await, KeyState::Void));

    for call in [replica.write("k", "late"), replica.batch("k", "late")] {
        let answer = call.await;
        answer.assert_error(Code::FailedPrecondition, "IDEMPOTENCY_KEY_VOID");
        assert!(answer.is_final_refusal());
    }
    replica.write("k", "his own").header("caller", "bob").await.assert_executed();
}

#[tokio::test]
async fn a_running_key_is_not_voided_and_then_shows_its_outcome() {
    let (db, gate) = (Database::new().await, Gate::default());
    let replica = Replica::start(db.builder().wait(Duration::ZERO), save_then_wait(&gate)).await;
    let call = replica.write("k", "hello").spawn();
    gate.reached_by(1).await;
    assert!(matches!(settle(&replica, "k").await, KeyState::Running { method: None }));

    gate.open();
    let answer = call.await.unwrap();
    let KeyState::Finished { method, outcome } = settle(&replica, "k").await else {
        panic!("the key has not finished")
    };
    assert_eq!((&*method, outcome.unwrap()), ("/test.Notes/Write", answer.body.slice(5..)));
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn settling_agrees_with_the_request_that_it_races() {
    let db = Database::new().await;
    let replica = &Replica::grouping(db.builder(), &Batch::default()).await;
    let races = (0..40).map(async |n: u64| {
        let key = n.to_string();
        let send = [Replica::write, Replica::batch][n as usize % 2];
        let settling = async {
            tokio::time::sleep(Duration::from_millis(n * 2)).await;
            settle(replica, &key).await
        };
        match tokio::join!(send(replica, &key, "raced").into_future(), settling) {
            (answer, KeyState::Finished { .. }) => answer.assert_executed(),
            (answer, KeyState::Void) => {
                answer.assert_error(Code::FailedPrecondition, "IDEMPOTENCY_KEY_VOID");
                return 0;
            }
            other => panic!("{other:?}"),
        }
        1
    });
    let finished: usize = join_all(races).await.into_iter().sum();
    assert_eq!(db.notes().await.len(), finished);
}

#[tokio::test]
async fn a_key_that_may_have_expired_is_too_old_even_after_the_retention_is_raised() {
    let db = Database::new().await;
    let assert_too_old = async |replica: &Replica| {
        let status = replica.layer.settle("ann", "k", SystemTime::now() - 9 * DAY).await;
        assert_eq!(status.unwrap_err().get_details_error_info().unwrap().reason, "KEY_TOO_OLD");
        assert!(replica.layer.look_up("ann", "k").await.unwrap().is_none());
    };
    let replica = Replica::start(db.builder(), save).await;
    assert_too_old(&replica).await;

    replica.write("k", "hello").await.assert_executed();
    db.execute(
        "UPDATE onceward_idempotency.keys SET finish_time = finish_time - interval '8 days'",
    )
    .await;
    // A replica's first pass of expiry is at once.
    db.builder().build().await.unwrap();
    db.until("SELECT count(*) = 0 FROM onceward_idempotency.keys").await;

    let patient = Replica::start(db.builder().retention(30 * DAY), save).await;
    assert_too_old(&patient).await;
    let recent = patient.layer.settle("ann", "k", SystemTime::now() - 7 * DAY).await;
    assert!(matches!(recent, Ok(KeyState::Void)));
}
