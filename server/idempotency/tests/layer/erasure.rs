//! Erasing answers, while their keys go on stopping repeats.

use std::time::Duration;

use onceward_idempotency::{
    KeyState,
    engine::{Erasure, Recorded},
};
use prost::Message;
use tonic::{Code, Status};

use crate::rig::{Database, Gate, LONG, Replica, insert, save};

const SECRET: &str = "kim@example.com";
const LEFT: &str = "SELECT count(*) FROM onceward_idempotency.keys
    WHERE position('kim@example.com' IN coalesce(body, '') || coalesce(metadata, '')) > 0";

fn has_secret(answer: &Recorded) -> bool {
    answer.contains(SECRET)
}

/// Answers with the secret in a header, once it has passed the gate.
async fn start(db: &Database, gate: &Gate) -> Replica {
    Replica::claiming(db.builder(), gate, async |mut claim, gate| {
        let mut response = insert(&mut claim, "hello").await?;
        response.metadata_mut().insert("email", SECRET.parse().unwrap());
        gate.pass().await;
        Ok(response)
    })
    .await
}

#[tokio::test]
async fn a_repeat_of_an_erased_write_learns_how_it_ended_and_does_not_run() {
    let (db, gate) = (Database::new().await, Gate::default());
    gate.open();
    let replica = start(&db, &gate).await;
    let refusing = Replica::start(db.builder(), async |_| Err(Status::not_found(SECRET))).await;
    let kept = Replica::start(db.builder(), save).await.write("kept", "").await;
    replica.write("succeeded", "").await.assert_executed();
    refusing.write("refused", "").await;

    assert_eq!(replica.layer.engine().erase(has_secret).await.unwrap().erased, 2);
    assert_eq!(db.count(LEFT).await, 0);
    let (succeeded, refused) =
        (replica.write("succeeded", "").await, replica.write("refused", "").await);
    succeeded.assert_error(Code::AlreadyExists, "ANSWER_ERASED");
    assert!(succeeded.is_final_refusal() && !succeeded.status().message().contains("new"));
    assert_eq!((refused.code(), refused.is_final_refusal()), (Code::NotFound, true));
    assert_eq!(replica.write("kept", "").await, kept.as_replay());
    assert_eq!(db.notes().await.len(), 2);
    let state = replica.layer.look_up("ann", "succeeded").await.unwrap();
    assert!(
        matches!(state, Some(KeyState::Finished { outcome: Err(e), .. }) if e.code() == Code::AlreadyExists)
    );

    let first_release =
        "SELECT * FROM onceward_idempotency.claim('{ann}', '{succeeded}', '{f}', 'm')";
    let error = sqlx::query(first_release).execute(&db.pool).await.unwrap_err();
    assert!(error.to_string().contains("upgrade"), "{error}");
}

#[tokio::test]
async fn a_write_that_is_in_flight_is_waited_for() {
    let (db, gate) = (Database::new().await, Gate::default());
    let replica = start(&db, &gate).await;
    let call = replica.write("k", "").spawn();
    gate.reached_by(1).await;

    let engine = replica.layer.engine().clone();
    let mut erasing = tokio::spawn(async move { engine.erase(has_secret).await });
    assert!(tokio::time::timeout(Duration::from_millis(200), &mut erasing).await.is_err());
    gate.open();
    call.await.unwrap().assert_executed();
    assert_eq!((erasing.await.unwrap().unwrap().erased, db.count(LEFT).await), (1, 0));
}

#[tokio::test]
async fn an_erasure_resumes_from_its_stored_progress_and_counts_unfinished_writes() {
    let db = Database::new().await;
    let replica = Replica::claiming(db.builder(), &(), async |mut claim, ()| {
        claim.checkpoint(&()).await?;
        Err(claim.suspend(LONG, Status::unavailable("later")))
    })
    .await;
    replica.write("unfinished", SECRET).await;
    db.execute(
        "INSERT INTO onceward_idempotency.keys (caller, key, method, code, body)
         SELECT n % 3, n, 'm', 0, CASE WHEN n % 2 = 0 THEN 'to kim@example.com' ELSE '' END::bytea
         FROM generate_series(1, 2500) AS n",
    )
    .await;

    let (mut stored, mut steps) = (Vec::new(), 0);
    let erasure = loop {
        let mut erasure = Erasure::decode(&*stored).unwrap();
        replica.layer.engine().erase_batch(&mut erasure, has_secret).await.unwrap();
        (stored, steps) = (erasure.encode_to_vec(), steps + 1);
        if erasure.is_complete() {
            break erasure;
        }
    };
    assert!(steps > 3);
    assert_eq!((erasure.erased, erasure.unfinished, db.count(LEFT).await), (1250, 1, 0));
}

#[tokio::test]
async fn a_write_that_is_between_its_transactions_is_waited_for() {
    let (db, gate) = (Database::new().await, Gate::default());
    let replica = Replica::claiming(db.builder(), &gate, async |mut claim, gate| {
        claim.checkpoint(&()).await?;
        gate.pass().await;
        Err(Status::not_found(SECRET))
    })
    .await;
    let call = replica.write("k", "").spawn();
    gate.reached_by(1).await;

    let engine = replica.layer.engine().clone();
    let mut own = Erasure::within(&["/test.Notes/Other", "/test.Notes/Write"]);
    while !own.is_complete() {
        engine.erase_batch(&mut own, |_| true).await.unwrap();
    }
    assert_eq!(own.unfinished, 0);
    let mut erasing = tokio::spawn(async move { engine.erase(has_secret).await });
    assert!(tokio::time::timeout(Duration::from_millis(200), &mut erasing).await.is_err());
    gate.open();
    call.await.unwrap();
    assert_eq!((erasing.await.unwrap().unwrap().erased, db.count(LEFT).await), (1, 0));
}

#[tokio::test]
async fn a_refusal_that_an_erasure_overtakes_is_decided_again() {
    let (db, gate) = (Database::new().await, Gate::default());
    let pool = db.connect(1);
    let replica =
        Replica::claiming(crate::rig::builder(pool.clone()), &gate, async |_claim, gate| {
            let reason = if gate.arrivals() == 0 { SECRET } else { "erased" };
            gate.pass().await;
            Err(Status::not_found(reason))
        })
        .await;
    let call = replica.write("k", "").spawn();
    gate.reached_by(1).await;

    // Next in line for the only connection, so it comes between the rollback and the new claim.
    let (between, ()) = tokio::join!(biased; pool.acquire(), async { gate.open() });
    db.engine().await.erase(has_secret).await.unwrap();
    drop(between);
    assert!(call.await.unwrap().is_final_refusal());
    assert_eq!(db.count(LEFT).await, 0);
}
