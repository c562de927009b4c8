//! Work that passes a checkpoint, with a caller who stays or comes back.

use std::time::Duration;

use onceward_idempotency::{Claim, unfinished};
use tokio::sync::mpsc;
use tonic::{Code, Status};

use crate::rig::{Database, Gate, LONG, Replica, Reply, builder, insert};

const LEASES: &str = "SELECT count(*) FROM onceward_idempotency.leases";
/// What a worker that has been paused for a whole lease comes back to.
const LAPSE: &str = "UPDATE onceward_idempotency.leases SET due_time = now()";

/// Reserves, makes its outside call at the gate, and settles.
async fn pay(mut claim: Claim, gate: Gate) -> Reply {
    if claim.progress::<u32>()?.is_none() {
        insert(&mut claim, "reserved").await?;
        claim.checkpoint(&1u32).await?;
    }
    gate.pass().await;
    insert(&mut claim, "settled").await
}

fn open_gate() -> Gate {
    let gate = Gate::default();
    gate.open();
    gate
}

#[tokio::test]
async fn a_checkpoint_commits_and_holds_the_key_with_no_connection() {
    let (db, gate) = (Database::new().await, Gate::default());
    let hasty = builder(db.connect(1)).wait(Duration::ZERO);
    let replica = Replica::claiming(hasty, &gate, pay).await;
    let calls = ["a", "b", "c"].map(|key| replica.write(key, "").spawn());
    gate.reached_by(3).await;
    assert_eq!(db.notes().await, ["reserved"; 3]);
    replica.write("a", "").await.assert_error(Code::Aborted, "REQUEST_IN_PROGRESS");
    replica.write("a", "other").await.assert_error(Code::InvalidArgument, "IDEMPOTENCY_KEY_REUSED");

    gate.open();
    for (key, call) in ["a", "b", "c"].into_iter().zip(calls) {
        let first = call.await.unwrap();
        assert_eq!(replica.write(key, "").await, first.as_replay());
    }
    assert_eq!((db.notes().await.len(), db.count(LEASES).await), (6, 0));
}

#[tokio::test]
async fn a_lease_is_renewed_while_its_handler_lives() {
    let (db, gate) = (Database::new().await, Gate::default());
    let brief = db.builder().lease(Duration::from_millis(150));
    let replica = Replica::claiming(brief, &gate, pay).await.without_background_work().await;
    let call = replica.write("k", "").spawn();
    gate.reached_by(1).await;

    db.execute("CREATE TABLE seen AS SELECT due_time FROM onceward_idempotency.leases").await;
    db.until(
        "SELECT l.due_time > seen.due_time + '300 ms' FROM onceward_idempotency.leases AS l, seen",
    )
    .await;
    gate.open();
    call.await.unwrap().assert_executed();
}

#[tokio::test]
async fn a_retry_takes_over_a_lapsed_lease_and_the_old_worker_writes_nothing() {
    for old_worker_wakes_first in [true, false] {
        let (db, old_gate, new_gate) = (Database::new().await, Gate::default(), Gate::default());
        let old = Replica::claiming(db.builder(), &old_gate, pay).await;
        let new = Replica::claiming(db.builder(), &new_gate, pay).await;
        let (old, new) = (old.without_background_work().await, new.without_background_work().await);
        let paused = old.write("k", "").spawn();
        old_gate.reached_by(1).await;
        db.execute(LAPSE).await;
        let retry = new.write("k", "").spawn();
        new_gate.reached_by(1).await;

        if !old_worker_wakes_first {
            new_gate.open();
            db.until("SELECT count(*) = 0 FROM onceward_idempotency.leases").await;
        }
        old_gate.open();
        paused.await.unwrap().assert_error(Code::Aborted, "REQUEST_IN_PROGRESS");
        let leases = unfinished(&db.pool, 9).await.unwrap();
        assert!(leases.iter().all(|lease| lease.running && lease.attempts == 2), "{leases:?}");

        new_gate.open();
        let answer = retry.await.unwrap();
        answer.assert_executed();
        assert_eq!(old.write("k", "").await, answer.as_replay());
        assert_eq!(db.notes().await, ["reserved", "settled"]);
    }
}

#[tokio::test]
async fn a_replaced_worker_can_neither_renew_nor_checkpoint_nor_refuse() {
    let (db, gate) = (Database::new().await, Gate::default());
    let old = Replica::claiming(db.builder(), &gate, async |mut claim, gate| {
        claim.checkpoint(&1u32).await?;
        claim.renew().await?;
        gate.pass().await;
        assert!(claim.renew().await.is_err() && claim.checkpoint(&2u32).await.is_err());
        Err(Status::failed_precondition("declined"))
    });
    let old = old.await.without_background_work().await;
    let paused = old.write("k", "").spawn();
    gate.reached_by(1).await;
    db.execute(LAPSE).await;
    let new_gate = Gate::default();
    let new = Replica::claiming(db.builder(), &new_gate, pay).await;
    new_gate.reached_by(1).await;

    gate.open();
    paused.await.unwrap().assert_error(Code::Aborted, "REQUEST_IN_PROGRESS");
    new_gate.open();
    assert_eq!(new.write("k", "").await.code(), Code::Ok);
}

#[tokio::test]
async fn a_refusal_after_a_checkpoint_commits_the_last_writes() {
    let db = Database::new().await;
    let replica = Replica::claiming(db.builder(), &(), async |mut claim, ()| {
        claim.checkpoint(&()).await?;
        insert(&mut claim, "put back").await?;
        Err(Status::failed_precondition("declined"))
    })
    .await;
    let first = replica.write("k", "").await;
    assert!(first.is_final_refusal());
    assert_eq!(replica.write("k", "").await, first.as_replay());
    assert_eq!((db.notes().await, db.count(LEASES).await), (vec!["put back".into()], 0));
}

#[tokio::test]
async fn an_unfinished_attempt_loses_its_last_writes_and_a_retry_resumes_at_once() {
    let db = Database::new().await;
    let endings: [fn(&mut Claim) -> Status; 3] = [
        |claim| claim.suspend(LONG, Status::failed_precondition("ask the customer")),
        |_| Status::unavailable("no answer"),
        |_| panic!("as the test asked"),
    ];
    let willing = Replica::claiming(db.builder(), &open_gate(), pay).await;
    let willing = willing.without_background_work().await;
    for (key, ending) in ["a", "b", "c"].into_iter().zip(endings) {
        let failing = Replica::claiming(db.builder(), &ending, async |mut claim, ending| {
            claim.checkpoint(&1u32).await?;
            insert(&mut claim, "undone").await?;
            Err(ending(&mut claim))
        });
        let failure = failing.await.without_background_work().await.write(key, "").await;
        assert!(failure.code() != Code::Ok && !failure.is_final_refusal());

        let [left] = &unfinished(&db.pool, 9).await.unwrap()[..] else { panic!("one lease") };
        assert_eq!((&*left.key, left.attempts, left.running), (key, 1, false));
        assert!(left.last_error.as_ref().unwrap().ends_with(failure.status().message()));
        willing.write(key, "").await.assert_executed();
    }
    assert_eq!(db.notes().await, ["settled"; 3]);
}

#[tokio::test]
async fn derived_keys_are_stable_across_attempts_and_differ_otherwise() {
    let db = Database::new().await;
    let (report, mut reports) = mpsc::unbounded_channel();
    let replica = Replica::claiming(db.builder(), &report, async |mut claim, report| {
        if claim.progress::<()>()?.is_none() {
            assert!(claim.derive_key("charge").is_err() && claim.renew().await.is_err());
            claim.checkpoint(&()).await?;
        }
        report.send([claim.derive_key("charge")?, claim.derive_key("confirm")?]).unwrap();
        Err(claim.suspend(LONG, Status::unavailable("later")))
    })
    .await;

    let mut derive = async |key| {
        assert_eq!(replica.write(key, "").await.code(), Code::Unavailable);
        reports.try_recv().unwrap()
    };
    let (first, again, other) = (derive("a").await, derive("a").await, derive("b").await);
    assert_eq!(first, again);
    assert!(first[0] != first[1] && first[0] != other[0] && first[0].len() == 64);
}
