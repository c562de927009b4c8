//! Moving a service onto the layer, and changing it afterwards.

use onceward_idempotency::SetupError;
use tonic::{Code, Status};

use crate::rig::{LONG, Replica, Site, insert, save};

#[tokio::test]
async fn an_optional_key_protects_the_calls_that_have_one() {
    let site = Site::new().await;
    let replica = Replica::start(site.builder().optional_key("/test.Notes/Write"), save).await;
    for _ in 0..2 {
        replica.call("/test.Notes/Write").text("keyless").await.assert_executed();
        replica.write("k", "keyed").await.id();
    }
    assert_eq!(site.notes().await, ["keyless", "keyed", "keyless"]);
    let other = replica.call("/test.Notes/Rewrite").text("keyless").await;
    other.assert_error(Code::InvalidArgument, "IDEMPOTENCY_KEY_MISSING");
}

#[tokio::test]
async fn a_renamed_method_replays_and_resumes_what_its_former_name_stored() {
    let site = Site::new().await;
    let before = Replica::start(site.builder(), save).await.without_background_work().await;
    let first = before.write("finished", "hello").await;
    let stopping = Replica::claiming(site.builder(), &(), async |mut claim, ()| {
        claim.checkpoint(&()).await?;
        Err(claim.suspend(LONG, Status::unavailable("later")))
    });
    stopping.await.without_background_work().await.write("unfinished", "").await;
    site.execute(
        "UPDATE onceward_idempotency.leases SET due_time = now(), method = '/test.Gone/Old'",
    )
    .await;

    let retry = |replica: &Replica| {
        replica.call("/test.Notes/Rewrite").header("idempotency-key", "finished").text("hello")
    };
    let undeclared = retry(&before).await;
    assert!(undeclared.status().message().contains("not under a new key"));
    let renamed = site.builder().renamed("/test.Notes/Write", "/test.Notes/Rewrite");
    let renamed = renamed.renamed("/test.Gone/Old", "/test.Notes/Rewrite");
    let after =
        Replica::claiming(renamed, &(), async |mut claim, ()| insert(&mut claim, "resumed").await)
            .await;
    assert_eq!(retry(&after).await, first.as_replay());
    site.until("SELECT count(*) = 1 FROM notes WHERE text = 'resumed'").await;
}

#[tokio::test]
async fn a_setting_for_a_method_that_is_no_write_stops_start_up() {
    let site = Site::new().await;
    for builder in [
        site.builder().optional_key("/test.Notes/Read"),
        site.builder().without_claim("Write"),
        site.builder().renamed("/test.Notes/Write", "/test.Notes/Missing"),
    ] {
        assert!(matches!(builder.build().await, Err(SetupError::NotAWrite(_))));
    }
}
