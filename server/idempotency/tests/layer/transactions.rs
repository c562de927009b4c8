//! A handler's transaction: its isolation, its hooks, and its conflicts with others.

use std::time::Duration;

use futures_util::future::join_all;
use onceward_idempotency::{Builder, Claim, Isolation, database_error};
use tonic::{Code, Status};

use crate::rig::{Batch, Database, Gate, Replica, Reply, insert};

/// Books the only seat, if nobody has. All first attempts read before any of them writes.
async fn book(mut claim: Claim, gate: Gate) -> Reply {
    let count = sqlx::query_scalar::<_, i64>("SELECT count(*) FROM notes");
    if count.fetch_one(claim.transaction().await?).await.map_err(database_error)? > 0 {
        return Err(Status::failed_precondition("sold out"));
    }
    gate.pass().await;
    insert(&mut claim, "seat").await
}

#[tokio::test]
async fn the_isolation_level_is_the_adopters_and_its_failures_are_retried() {
    for is_default in [true, false] {
        let (db, gate) = (Database::new().await, Gate::default());
        let builder = if is_default {
            db.execute(
                "DO $$ BEGIN EXECUTE format(
                     'ALTER DATABASE %I SET default_transaction_isolation = serializable', current_database()
                 ); END $$",
            )
            .await;
            db.builder()
        } else {
            db.builder().isolation(Isolation::Serializable)
        };
        let replica = Replica::claiming(builder, &gate, book).await;
        let calls = Vec::from_iter((0..8).map(|n| replica.write(&n.to_string(), "").spawn()));
        gate.reached_by(4).await;
        gate.open();

        let answers = Vec::from_iter(join_all(calls).await.into_iter().map(Result::unwrap));
        assert_eq!(answers.iter().filter(|answer| answer.is_final_refusal()).count(), 7);
        assert_eq!(db.notes().await, ["seat"]);
    }
}

fn with_tenants(builder: Builder) -> Builder {
    builder.on_begin(|transaction, caller| {
        let set = sqlx::query("SELECT set_config('app.tenant', $1, true)").bind(caller);
        Box::pin(async { set.execute(transaction).await.map(drop) })
    })
}

const TENANT: &str =
    "ALTER TABLE notes ADD tenant text DEFAULT current_setting('app.tenant', true)";
const STRAYS: &str = "SELECT count(*) FROM notes WHERE tenant IS DISTINCT FROM text";

#[tokio::test]
async fn the_hook_starts_every_transaction_of_a_handler() {
    let db = Database::new().await;
    db.execute(TENANT).await;
    let replica = Replica::claiming(with_tenants(db.builder()), &(), async |mut claim, ()| {
        insert(&mut claim, "ann").await?;
        claim.checkpoint(&()).await?;
        insert(&mut claim, "ann").await
    });
    replica.await.write("k", "").await.assert_executed();
    assert_eq!((db.notes().await.len(), db.count(STRAYS).await), (2, 0));
}

#[tokio::test]
async fn with_a_hook_each_group_has_one_caller() {
    for start in [Builder::group::<Batch>, Builder::group_prepared::<Batch>] {
        let (db, batch) = (Database::new().await, Batch::default());
        db.execute(TENANT).await;
        let replica = Replica::of_batch(
            start(with_tenants(db.builder()), "/test.Notes/Batch", batch.clone()),
            &batch,
        )
        .await;
        let calls = (0..60).map(|n| {
            let caller = ["ann", "bob", "kim"][n % 3];
            replica.batch(&n.to_string(), caller).header("caller", caller).into_future()
        });
        join_all(calls).await.iter().for_each(|answer| answer.assert_executed());
        assert_eq!((db.notes().await.len(), db.count(STRAYS).await), (60, 0));
    }
}

#[tokio::test]
async fn a_deferred_constraint_can_be_made_a_refusal_until_a_checkpoint_has_committed() {
    let db = Database::new().await;
    db.execute(
        "ALTER TABLE notes ADD CONSTRAINT one_each UNIQUE (text) INITIALLY DEFERRED;
         INSERT INTO notes (text) VALUES ('taken')",
    )
    .await;
    let builder =
        db.builder().group("/test.Notes/Batch", Batch::default()).on_commit_error(|error| {
            (error.constraint() == Some("one_each")).then(|| Status::already_exists("it is taken"))
        });
    let replica = Replica::start(builder, async |mut request| {
        let (mut claim, text) = (Claim::take(&mut request)?, request.into_inner().text);
        if text == "after" {
            claim.checkpoint(&()).await?;
        }
        let reply = insert(&mut claim, "taken").await;
        if text == "before" {
            claim.checkpoint(&()).await?;
        }
        reply
    })
    .await;

    for call in
        [replica.write("a", "plain"), replica.write("b", "before"), replica.batch("c", "taken")]
    {
        let refusal = call.clone().await;
        assert_eq!((refusal.code(), refusal.is_final_refusal()), (Code::AlreadyExists, true));
        assert_eq!(call.await, refusal.as_replay());
    }
    assert_eq!(replica.write("d", "after").await.headers["idempotency-outcome"], "unfinished");
}

#[tokio::test]
async fn writes_that_wait_for_a_locked_row_leave_the_pool_to_others_and_then_go_through() {
    let db = Database::new().await;
    db.execute("INSERT INTO notes (text) VALUES ('locked')").await;
    let mut holder = db.pool.begin().await.unwrap();
    sqlx::query("UPDATE notes SET text = text").execute(&mut *holder).await.unwrap();
    let gate = Gate::default();
    gate.open();
    let (builder, tries) = (db.builder().lock_timeout(Duration::from_millis(50)), gate.clone());
    let replica = Replica::start(builder, move |mut request| {
        let tries = tries.clone();
        async move {
            let (mut claim, text) = (Claim::take(&mut request)?, request.into_inner().text);
            tries.pass().await;
            let lock = sqlx::query("SELECT FROM notes WHERE text = $1 FOR UPDATE").bind(text);
            lock.execute(claim.transaction().await?).await.map_err(database_error)?;
            insert(&mut claim, "done").await
        }
    })
    .await;

    let waiting = Vec::from_iter((0..12).map(|n| replica.write(&n.to_string(), "locked").spawn()));
    gate.reached_by(12).await;
    replica.write("other", "free").await.assert_executed();
    assert!(!waiting.iter().any(|call| call.is_finished()));
    holder.rollback().await.unwrap();
    join_all(waiting).await.into_iter().for_each(|answer| answer.unwrap().assert_executed());
}
