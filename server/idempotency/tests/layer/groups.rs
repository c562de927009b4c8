//! Requests that share a transaction, and the members that must not spoil it.

use std::time::Duration;

use futures_util::future::try_join_all;
use onceward_idempotency::Builder;
use tokio::task::JoinHandle;
use tonic::Code;

use crate::rig::{Answer, Batch, Database, Replica};

const TRANSACTIONS: &str = "SELECT count(DISTINCT transaction) FROM notes WHERE text = 'member'";

/// A replica whose two workers are both held, so that the next few requests form one group.
struct Backlog {
    replica: Replica,
    batch: Batch,
    queued: usize,
}

impl Backlog {
    async fn new(builder: Builder) -> Self {
        let batch = Batch::default();
        let replica = Replica::grouping(builder, &batch).await;
        for worker in 1..=2 {
            replica.batch(&format!("worker {worker}"), "hold").spawn();
            batch.gate.reached_by(worker).await;
        }
        Self { replica, batch, queued: 2 }
    }

    async fn queue(&mut self, key: &str, text: &str) -> JoinHandle<Answer> {
        let call = self.replica.batch(key, text).spawn();
        self.queued += 1;
        self.batch.queued(self.queued).await;
        call
    }

    /// Runs `text` in the middle of a group, checks that the others took effect once, and gives
    /// its answer.
    async fn run_among_others(&mut self, db: &Database, text: &str) -> Answer {
        let before = self.queue("before", "member").await;
        let odd = self.queue("odd", text).await;
        let after = self.queue("after", "member").await;
        self.batch.gate.open();
        before.await.unwrap().assert_executed();
        after.await.unwrap().assert_executed();
        assert_eq!(db.count("SELECT count(*) FROM notes WHERE text = 'member'").await, 2);
        odd.await.unwrap()
    }
}

#[tokio::test]
async fn waiting_requests_share_one_transaction_in_arrival_order() {
    let db = Database::new().await;
    let mut backlog = Backlog::new(db.builder()).await;
    let mut calls = Vec::new();
    for n in 0..12 {
        calls.push(backlog.queue(&n.to_string(), "member").await);
    }
    backlog.batch.gate.open();

    let answers = try_join_all(calls).await.unwrap();
    assert!(answers.is_sorted_by(|a, b| a.id() < b.id()));
    assert_eq!(db.count(TRANSACTIONS).await, 1);
    for (n, answer) in answers.iter().enumerate() {
        assert_eq!(backlog.replica.batch(&n.to_string(), "member").await, answer.as_replay());
    }
}

#[tokio::test]
async fn a_refused_member_is_recorded_with_its_group() {
    let db = Database::new().await;
    let mut backlog = Backlog::new(db.builder()).await;
    let refusal = backlog.run_among_others(&db, "refuse").await;
    assert_eq!(db.count(TRANSACTIONS).await, 1);
    assert!(refusal.is_final_refusal());
    assert_eq!(backlog.replica.batch("odd", "refuse").await, refusal.as_replay());
    assert_eq!(backlog.replica.write("alone", "refuse").await, refusal);
}

#[tokio::test]
async fn a_member_with_another_error_keeps_its_key_usable_and_none_of_its_writes() {
    let db = Database::new().await;
    let mut backlog = Backlog::new(db.builder()).await;
    assert_eq!(backlog.run_among_others(&db, "unavailable").await.code(), Code::Unavailable);
    assert!(!db.notes().await.contains(&"undone".to_owned()));
    assert_eq!(db.count(TRANSACTIONS).await, 1);
    backlog.replica.batch("odd", "mended").await.assert_executed();
}

#[tokio::test]
async fn a_member_that_breaks_its_group_fails_alone() {
    for text in ["bad sql", "panic", "no result"] {
        let db = Database::new().await;
        // With no time to wait, a member that met its own group's claim would be turned away.
        let mut backlog = Backlog::new(db.builder().wait(Duration::ZERO)).await;
        backlog.run_among_others(&db, text).await.assert_error(Code::Internal, "INTERNAL");
        backlog.replica.batch("odd", "mended").await.assert_executed();
    }
}

#[tokio::test]
async fn a_request_that_does_not_parse_joins_no_group() {
    let db = Database::new().await;
    let backlog = Backlog::new(db.builder()).await;
    assert_eq!(backlog.replica.batch("k", "invalid").await.code(), Code::InvalidArgument);
    assert_eq!(backlog.replica.batch("k", "panic in parse").await.code(), Code::Internal);
    backlog.batch.gate.open();
    backlog.replica.batch("k", "mended").await.assert_executed();
}

#[tokio::test]
async fn copies_repeats_and_reused_keys_do_not_disturb_a_group() {
    let db = Database::new().await;
    let earlier = Replica::grouping(db.builder(), &Batch::default()).await;
    let original = earlier.batch("repeat", "old").await;
    earlier.batch("odd", "old").await.assert_executed();

    let mut backlog = Backlog::new(db.builder()).await;
    let first = backlog.queue("copies", "copy").await;
    let copy = backlog.replica.batch("copies", "copy").spawn();
    let repeat = backlog.queue("repeat", "old").await;
    let reused = backlog.run_among_others(&db, "new").await;

    reused.assert_error(Code::InvalidArgument, "IDEMPOTENCY_KEY_REUSED");
    assert_eq!(repeat.await.unwrap(), original.as_replay());
    assert_eq!(copy.await.unwrap(), first.await.unwrap().as_replay());
    assert_eq!(db.count("SELECT count(*) FROM notes WHERE text = 'copy'").await, 1);
    assert_eq!(db.count(TRANSACTIONS).await, 1);
}

#[tokio::test]
async fn a_member_whose_key_runs_on_another_replica_waits_without_its_group() {
    let (db, elsewhere) = (Database::new().await, Batch::default());
    let other = Replica::grouping(db.builder(), &elsewhere).await;
    let first = other.batch("shared", "hold").spawn();
    elsewhere.gate.reached_by(1).await;

    let mut backlog = Backlog::new(db.builder()).await;
    let copy = backlog.queue("shared", "hold").await;
    backlog.run_among_others(&db, "plain").await.assert_executed();
    elsewhere.gate.open();
    assert_eq!(copy.await.unwrap(), first.await.unwrap().as_replay());
}

#[tokio::test]
async fn a_member_whose_caller_has_gone_is_not_started() {
    let db = Database::new().await;
    let mut backlog = Backlog::new(db.builder()).await;
    backlog.queue("gone", "unwanted").await.abort();
    backlog.run_among_others(&db, "plain").await.assert_executed();
    backlog.replica.batch("gone", "something else").await.assert_executed();
}

#[tokio::test]
async fn requests_wait_outside_a_full_queue() {
    let db = Database::new().await;
    let mut backlog = Backlog::new(db.builder()).await;
    let whole_group = "x".repeat(1 << 20);
    let mut calls = Vec::new();
    for n in 0..16 {
        calls.push(backlog.queue(&n.to_string(), &whole_group).await);
    }
    calls.push(backlog.replica.batch("outside", "small").spawn());
    // Requests share a connection, so that one has arrived once this is answered.
    backlog.replica.write("later", "invalid").await;
    assert_eq!(backlog.batch.parsed(), backlog.queued);

    backlog.batch.gate.open();
    try_join_all(calls).await.unwrap().iter().for_each(Answer::assert_executed);
}

#[tokio::test]
async fn nobody_is_answered_for_a_group_whose_commit_fails() {
    let db = Database::new().await;
    db.execute(
        "ALTER TABLE notes ADD EXCLUDE (text WITH =) WHERE (text = 'taken') INITIALLY DEFERRED;
         INSERT INTO notes (text) VALUES ('taken')",
    )
    .await;
    let mut backlog = Backlog::new(db.builder()).await;
    backlog.run_among_others(&db, "taken").await.assert_error(Code::Internal, "INTERNAL");
}
