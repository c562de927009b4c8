//! How long keys are kept.

use std::time::{Duration, SystemTime};

use onceward_idempotency::KeyState;
use tonic::{Code, Status};

use crate::rig::{Database, LONG, Replica, save};

#[tokio::test]
async fn finished_and_void_keys_expire_and_unfinished_ones_never_do() {
    let db = Database::new().await;
    let leased = Replica::claiming(db.builder(), &(), async |mut claim, ()| {
        claim.checkpoint(&()).await?;
        Err(claim.suspend(LONG, Status::unavailable("later")))
    })
    .await;
    assert_eq!(leased.write("unfinished", "").await.code(), Code::Unavailable);

    let replica = Replica::start(db.builder().retention(Duration::from_millis(100)), save).await;
    replica.layer.settle("ann", "void", SystemTime::now() + LONG).await.unwrap();
    replica.write("finished", "first").await.assert_executed();
    db.until("SELECT count(*) <= 1 FROM onceward_idempotency.keys").await;

    let kept = replica.layer.look_up("ann", "unfinished").await.unwrap();
    assert!(matches!(kept, Some(KeyState::Running { method: Some(_) })));
    replica.write("finished", "second").await.assert_executed();
    replica.write("void", "third").await.assert_executed();
}

#[tokio::test]
async fn a_backlog_goes_and_keys_within_the_retention_stay() {
    let db = Database::new().await;
    onceward_idempotency::migrate(&mut db.pool.acquire().await.unwrap()).await.unwrap();
    db.execute(
        "INSERT INTO onceward_idempotency.keys (caller, key, code, finish_time)
         SELECT 'ann', n, 9, now() - interval '7 days 1 hour' FROM generate_series(1, 2500) AS n
         UNION ALL SELECT 'ann', 0, 9, now() - interval '6 days 22 hours'",
    )
    .await;
    let layer = db.builder().build().await.unwrap();
    db.until("SELECT count(*) <= 1 FROM onceward_idempotency.keys").await;
    assert!(layer.look_up("ann", "0").await.unwrap().is_some());
}

#[tokio::test]
async fn a_key_keeps_the_retention_under_which_it_was_recorded() {
    let db = Database::new().await;
    let long = Replica::start(db.builder(), save).await;
    let first = long.write("long", "hello").await;
    db.execute(include_str!("stored_v1.sql")).await;

    let short = Replica::start(db.builder().retention(Duration::from_millis(100)), save).await;
    short.write("short", "hello").await.assert_executed();
    db.until("SELECT count(*) = 0 FROM onceward_idempotency.keys WHERE key = 'short'").await;
    // What the first release runs under a retention of nothing.
    db.execute("DELETE FROM onceward_idempotency.keys WHERE finish_time < now()").await;

    assert_eq!(long.write("long", "hello").await, first.as_replay());
    assert!(long.write("response", "hello").await.replayed);
}

#[tokio::test]
async fn another_services_short_retention_leaves_this_one_able_to_settle() {
    let db = Database::new().await;
    let brief =
        onceward_idempotency::Engine::builder(db.connect(2)).retention(Duration::from_millis(100));
    brief.build().await.unwrap().once("ann", "theirs", "job", "", async |_| Ok(())).await.unwrap();
    db.until("SELECT count(*) = 0 FROM onceward_idempotency.keys").await;

    let layer = db.builder().build().await.unwrap();
    assert!(matches!(layer.settle("ann", "k", SystemTime::now()).await, Ok(KeyState::Void)));
}
