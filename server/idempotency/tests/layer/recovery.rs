//! Leased work that no caller comes back for.

use std::time::Duration;

use onceward_idempotency::{Builder, Claim, Verdict, resolve, unfinished};
use tonic::{Code, Request, Status};

use crate::rig::{Database, Gate, LONG, Note, Replica, Reply, insert};

const FINISHED: &str = "SELECT count(*) = 0 FROM onceward_idempotency.leases";
/// Makes recovery look often.
const BRIEF: Duration = Duration::from_secs(1);

/// Leaves requests that are due, as a replica does that dies after their checkpoints.
async fn strand(db: &Database, builder: Builder, keys: &[&str]) {
    let replica = Replica::claiming(builder, &(), async |mut claim, ()| {
        claim.checkpoint(&"progress".to_owned()).await?;
        Err(Status::unavailable("no answer"))
    });
    let replica = replica.await.without_background_work().await;
    for key in keys {
        assert_eq!(replica.write(key, key).await.code(), Code::Unavailable);
    }
    db.execute("UPDATE onceward_idempotency.leases SET held = true, due_time = now()").await;
}

async fn resume(mut request: Request<Note>) -> Reply {
    let mut claim = Claim::take(&mut request)?;
    let progress: String = claim.progress()?.unwrap();
    let text = format!("{}, {}, {progress}", claim.caller(), request.get_ref().text);
    insert(&mut claim, &text).await
}

#[tokio::test]
async fn recovery_runs_the_stored_request_and_a_late_retry_gets_its_answer() {
    let db = Database::new().await;
    strand(&db, db.builder(), &["k"]).await;
    let replica = Replica::start(db.builder(), resume).await;
    db.until(FINISHED).await;
    assert_eq!(db.notes().await, ["ann, k, progress"]);
    let late = replica.write("k", "k").await;
    assert_eq!((late.id(), late.replayed), (1, true));
}

#[tokio::test]
async fn replicas_share_a_backlog_and_finish_each_request_once() {
    let db = Database::new().await;
    let keys: Vec<_> = (0..150).map(|n| n.to_string()).collect();
    strand(&db, db.builder(), &keys.iter().map(String::as_str).collect::<Vec<_>>()).await;
    tokio::join!(Replica::start(db.builder(), resume), Replica::start(db.builder(), resume));
    db.until(FINISHED).await;
    assert_eq!(db.notes().await.len(), keys.len());
}

#[tokio::test]
async fn a_replica_in_another_realm_leaves_a_checkpoint_alone() {
    let db = Database::new().await;
    strand(&db, db.builder().realm("live"), &["real"]).await;
    strand(&db, db.builder().realm("sandbox"), &["fake"]).await;

    let sandbox = db.builder().realm("sandbox").wait(Duration::ZERO);
    let sandbox = Replica::start(sandbox, resume).await;
    db.until("SELECT count(*) > 0 FROM notes").await;
    sandbox.write("real", "real").await.assert_error(Code::Aborted, "REQUEST_IN_PROGRESS");
    assert_eq!(db.notes().await, ["ann, fake, progress"]);

    Replica::start(db.builder().realm("live"), resume).await;
    db.until(FINISHED).await;
}

#[tokio::test]
async fn an_answer_from_code_that_never_saw_the_checkpoint_does_not_finish_it() {
    let db = Database::new().await;
    strand(&db, db.builder(), &["k"]).await;
    // As a layer between ours and the handler does that misses the request's metadata.
    Replica::start(db.builder(), async |_| Err(Status::not_found("no such tenant"))).await;
    db.until("SELECT count(*) = 0 FROM onceward_idempotency.leases WHERE held").await;
    assert_eq!(unfinished(&db.pool, 9).await.unwrap().len(), 1);
}

/// Cannot tell what happened until an operator says.
async fn ask_an_operator(mut claim: Claim, gate: Gate) -> Reply {
    claim.checkpoint(&()).await?;
    gate.pass().await;
    match claim.verdict() {
        Some(Verdict::Happened) => insert(&mut claim, "happened").await,
        Some(Verdict::DidNotHappen) => Err(Status::failed_precondition("did not happen")),
        None => Err(claim.suspend(LONG, Status::unavailable("unknown"))),
    }
}

#[tokio::test]
async fn a_verdict_wakes_a_suspended_request() {
    let (db, gate) = (Database::new().await, Gate::default());
    gate.open();
    let replica = Replica::claiming(db.builder().lease(BRIEF), &gate, ask_an_operator).await;
    for (key, verdict) in [("a", Verdict::Happened), ("b", Verdict::DidNotHappen)] {
        assert_ne!(replica.write(key, "").await.code(), Code::Ok);
        assert!(!resolve(&db.pool, "bob", key, verdict).await.unwrap());
        assert!(resolve(&db.pool, "ann", key, verdict).await.unwrap());
    }
    db.until(FINISHED).await;
    assert_eq!(db.notes().await, ["happened"]);
    assert!(replica.write("b", "").await.is_final_refusal());
}

#[tokio::test]
async fn a_verdict_given_during_an_attempt_is_not_slept_on() {
    let (db, gate) = (Database::new().await, Gate::default());
    let replica = Replica::claiming(db.builder(), &gate, ask_an_operator).await;
    let call = replica.write("k", "").spawn();
    gate.reached_by(1).await;
    assert!(resolve(&db.pool, "ann", "k", Verdict::Happened).await.unwrap());
    gate.open();
    assert_eq!(call.await.unwrap().code(), Code::Unavailable);
    db.until(FINISHED).await;
}

#[tokio::test]
async fn recovery_backs_off_from_a_request_that_keeps_failing() {
    let db = Database::new().await;
    strand(&db, db.builder(), &["k"]).await;
    db.execute("UPDATE onceward_idempotency.leases SET attempt = 1000, guarded_attempt = 1000")
        .await;
    Replica::claiming(db.builder(), &(), async |_, ()| Err(Status::unavailable("no"))).await;
    // Ten leases of two minutes, less up to a quarter.
    db.until(
        "SELECT NOT held AND due_time - now() BETWEEN '14 min' AND '20 min'
         FROM onceward_idempotency.leases",
    )
    .await;
}

#[tokio::test]
async fn a_handler_finds_and_wakes_only_the_requests_that_mention_its_text() {
    let db = Database::new().await;
    let wait_for_news = async |mut request: Request<Note>| {
        let mut claim = Claim::take(&mut request)?;
        if claim.progress::<String>()?.is_some() {
            return insert(&mut claim, &request.get_ref().text).await;
        }
        claim.checkpoint(&format!("waits for {}", request.get_ref().text)).await?;
        Err(claim.suspend(LONG, Status::unavailable("no news")))
    };
    let replica = Replica::start(db.builder().lease(BRIEF), wait_for_news).await;
    for text in ["rain", "snow"] {
        assert_eq!(replica.write(text, text).await.code(), Code::Unavailable);
    }

    let engine = db.engine().await;
    let news = engine.once("weather", "1", "news", "", async |claim| {
        claim.wake("for rain").await?;
        Ok(claim.find_unfinished("/test.Notes/Write", "rain").await?.len() as u64)
    });
    assert_eq!(news.await.unwrap().value, 1);
    db.until("SELECT count(*) = 1 FROM onceward_idempotency.leases").await;
    assert_eq!(db.notes().await, ["rain"]);
}
