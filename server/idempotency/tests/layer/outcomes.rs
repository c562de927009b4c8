//! Which endings of a plain handler are recorded, and what becomes of its writes.

use futures_util::FutureExt;
use onceward_idempotency::{Claim, database_error};
use tokio::sync::mpsc;
use tonic::{Code, Request, Response, Status};

use crate::rig::{Database, Note, Receipt, Replica, Reply, insert, save};

/// Writes, and then fails with the code that the note names.
async fn save_then_fail(request: Request<Note>) -> Reply {
    let code = Code::from_i32(request.get_ref().text.parse().unwrap());
    save(request).await?;
    Err(Status::new(code, "no"))
}

#[tokio::test]
async fn only_refusals_that_depend_on_state_are_recorded_and_no_error_keeps_its_writes() {
    use Code::*;
    let db = Database::new().await;
    let failing = Replica::start(db.builder(), save_then_fail).await;
    let willing = Replica::start(db.builder(), save).await;

    let mut saved = Vec::new();
    for number in 1..=16 {
        let (code, text) = (Code::from_i32(number), number.to_string());
        let first = failing.write(&text, &text).await;
        assert_eq!((first.code(), first.replayed, &first.trailers), (code, false, &None));

        let retry = willing.write(&text, &text).await;
        if matches!(code, NotFound | AlreadyExists | FailedPrecondition | OutOfRange | Aborted) {
            assert!(first.is_final_refusal() && first.status().message().contains("a new one"));
            assert_eq!(retry, first.as_replay());
        } else {
            assert!(!first.is_final_refusal());
            retry.assert_executed();
            saved.push(text);
        }
    }
    assert_eq!(db.notes().await, saved);
}

/// Runs a handler that must fail, and checks that it left nothing behind.
async fn assert_leaves_key_usable(db: &Database, failing: Replica, code: Code) -> Status {
    let failure = failing.write("k", "hello").await;
    assert_eq!(failure.code(), code);
    assert!(!failure.is_final_refusal());
    Replica::start(db.builder(), save).await.write("k", "hello").await.assert_executed();
    assert_eq!(db.notes().await, ["hello"]);
    failure.status()
}

#[tokio::test]
async fn an_error_that_asks_for_a_retry_is_not_recorded() {
    let db = Database::new().await;
    // As a handler does that passes on another service's `REQUEST_IN_PROGRESS`.
    let failing = Replica::start(db.builder(), async |_| {
        let mut status = Status::aborted("still running");
        status.metadata_mut().insert("grpc-retry-pushback-ms", 250.into());
        Err(status)
    });
    assert_leaves_key_usable(&db, failing.await, Code::Aborted).await;
}

#[tokio::test]
async fn a_panic_leaves_the_key_usable() {
    let db = Database::new().await;
    let failing = Replica::claiming(db.builder(), &(), async |mut claim, ()| {
        insert(&mut claim, "undone").await?;
        panic!("as the test asked")
    });
    assert_leaves_key_usable(&db, failing.await, Code::Internal).await;
}

#[tokio::test]
async fn success_after_a_swallowed_sql_error_is_not_acknowledged() {
    let db = Database::new().await;
    let failing = Replica::claiming(db.builder(), &(), async |mut claim, ()| {
        let reply = insert(&mut claim, "undone").await;
        sqlx::query("SELECT 1 / 0").execute(claim.transaction().await?).await.unwrap_err();
        reply
    });
    let status = assert_leaves_key_usable(&db, failing.await, Code::Internal).await;
    assert_eq!(status.message(), "the server failed; its log has the cause");
}

#[tokio::test]
async fn a_lost_connection_asks_for_a_retry() {
    let db = Database::new().await;
    let failing = Replica::claiming(db.builder(), &(), async |mut claim, ()| {
        let reply = insert(&mut claim, "undone").await;
        let cut = sqlx::query("SELECT pg_terminate_backend(pg_backend_pid())");
        cut.execute(claim.transaction().await?).await.map_err(database_error)?;
        reply
    });
    assert_leaves_key_usable(&db, failing.await, Code::Unavailable).await;
}

#[tokio::test]
async fn a_cancelled_checkpoint_is_not_acknowledged() {
    let db = Database::new().await;
    let failing = Replica::claiming(db.builder(), &(), async |mut claim, ()| {
        let reply = insert(&mut claim, "undone").await;
        assert!(claim.checkpoint(&1).now_or_never().is_none());
        assert!(claim.derive_key("charge").is_err(), "a crash would forget this key");
        reply
    });
    assert_leaves_key_usable(&db, failing.await, Code::Aborted).await;
}

#[tokio::test]
async fn a_claim_that_outlives_its_response_commits_nothing() {
    let db = Database::new().await;
    let (keep, mut kept) = mpsc::channel::<Claim>(1);
    let replica = Replica::claiming(db.builder(), &keep, async |mut claim, keep| {
        insert(&mut claim, "undone").await?;
        keep.send(claim).await.unwrap();
        Ok(Response::new(Receipt { id: 1 }))
    })
    .await;
    replica.write("k", "hello").await.assert_error(Code::Internal, "INTERNAL");
    drop(kept.recv().await);

    Replica::start(db.builder(), save).await.write("k", "hello").await.assert_executed();
    assert_eq!(db.notes().await, ["hello"]);
}

#[tokio::test]
async fn the_hook_runs_after_each_commit_and_not_after_a_replay() {
    let db = Database::new().await;
    let (commit, commits) = mpsc::unbounded_channel();
    let builder = db.builder().after_commit(move || commit.send(()).unwrap());
    let replica = Replica::start(builder, save).await;
    for key in ["a", "a", "b"] {
        replica.write(key, "hello").await.id();
    }
    assert_eq!(commits.len(), 2);
}
