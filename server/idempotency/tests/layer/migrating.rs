//! Moving a service onto the layer, and changing it afterwards.

use onceward_idempotency::SetupError;
use tonic::{Code, Status};

use crate::rig::{Database, LONG, Replica, insert, save};

#[tokio::test]
async fn an_optional_key_protects_the_calls_that_have_one() {
    let db = Database::new().await;
    let replica = Replica::start(db.builder().optional_key("/test.Notes/Write"), save).await;
    for _ in 0..2 {
        replica.call("/test.Notes/Write").text("keyless").await.assert_executed();
        replica.write("k", "keyed").await.id();
    }
    assert_eq!(db.notes().await, ["keyless", "keyed", "keyless"]);
    let other = replica.call("/test.Notes/Rewrite").text("keyless").await;
    other.assert_error(Code::InvalidArgument, "IDEMPOTENCY_KEY_MISSING");
}

#[tokio::test]
async fn a_renamed_method_replays_and_resumes_what_its_former_name_stored() {
    let db = Database::new().await;
    let before = Replica::start(db.builder(), save).await.without_background_work().await;
    let first = before.write("finished", "hello").await;
    let stopping = Replica::claiming(db.builder(), &(), async |mut claim, ()| {
        claim.checkpoint(&()).await?;
        Err(claim.suspend(LONG, Status::unavailable("later")))
    });
    stopping.await.without_background_work().await.write("unfinished", "").await;
    db.execute(
        "UPDATE onceward_idempotency.leases SET due_time = now(), method = '/test.Gone/Old'",
    )
    .await;

    let retry = |replica: &Replica| {
        replica.call("/test.Notes/Rewrite").header("idempotency-key", "finished").text("hello")
    };
    let undeclared = retry(&before).await;
    assert!(undeclared.status().message().contains("not under a new key"));
    let renamed = db.builder().renamed("/test.Notes/Write", "/test.Notes/Rewrite");
    let renamed = renamed.renamed("/test.Gone/Old", "/test.Notes/Rewrite");
    let after =
        Replica::claiming(renamed, &(), async |mut claim, ()| insert(&mut claim, "resumed").await)
            .await;
    assert_eq!(retry(&after).await, first.as_replay());
    db.until("SELECT count(*) = 1 FROM notes WHERE text = 'resumed'").await;
}

#[tokio::test]
async fn a_setting_for_a_method_that_is_no_write_stops_start_up() {
    let db = Database::new().await;
    for builder in [
        db.builder().optional_key("/test.Notes/Read"),
        db.builder().without_claim("Write"),
        db.builder().renamed("/test.Notes/Write", "/test.Notes/Missing"),
    ] {
        assert!(matches!(builder.build().await, Err(SetupError::NotAWrite(_))));
    }
}
