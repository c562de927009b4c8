//! Callers who leave before their answer.

use std::time::Duration;

use onceward_idempotency::{BatchHandler, Claim};

use crate::rig::{Batch, Database, Gate, Replica, builder, insert, save_then_wait};

#[tokio::test]
async fn work_outlasts_a_caller_who_hangs_up_and_shutdown_waits_for_it() {
    let (db, gate) = (Database::new().await, Gate::default());
    let replica = Replica::start(db.builder(), save_then_wait(&gate)).await;
    let call = replica.write("k", "hello").spawn();
    gate.reached_by(1).await;
    call.abort();

    let shutdown = tokio::time::timeout(Duration::from_millis(200), replica.layer.shutdown());
    assert!(shutdown.await.is_err(), "shutdown did not wait");
    gate.open();
    replica.layer.shutdown().await;
    assert_eq!(db.notes().await, ["hello"]);
    assert!(replica.write("k", "hello").await.replayed);
}

#[tokio::test]
async fn a_hang_up_at_any_point_and_a_retry_take_effect_once() {
    let db = Database::new().await;
    // With one connection, a transaction or a connection that leaked would stop all that follows.
    let builder = builder(db.connect(1)).group("/test.Notes/Batch", Batch::default());
    let replica = Replica::start(builder, async |mut request| {
        if request.get_ref().text != "leased" {
            return Batch::default().run_alone(request).await;
        }
        let mut claim = Claim::take(&mut request)?;
        claim.checkpoint(&()).await?;
        insert(&mut claim, "leased").await
    })
    .await;

    let mut sent = Vec::new();
    // The server shares this thread, so each yield lets it take about one more step.
    for steps in 0..40 {
        for text in ["plain", "grouped", "leased"] {
            let send = if text == "grouped" { Replica::batch } else { Replica::write };
            let call = send(&replica, &format!("{text} {steps}"), text);
            let first = call.clone().spawn();
            for _ in 0..steps {
                tokio::task::yield_now().await;
            }
            first.abort();
            call.await.id();
            sent.push(text);
        }
    }
    replica.layer.shutdown().await;
    assert_eq!(db.notes().await, sent);
}
