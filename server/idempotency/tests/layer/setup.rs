//! Starting the layer: its migrations, and the misuse that it refuses.

use std::time::Duration;

use futures_util::future::try_join_all;
use onceward_idempotency::{Builder, IdempotencyLayer, SetupError, migrate};

use crate::rig::{Batch, Database, Replica, descriptors, save};

async fn refusal(builder: Builder) -> SetupError {
    builder.build().await.err().expect("the layer started")
}

#[tokio::test]
async fn descriptors_that_cannot_be_protected_stop_start_up() {
    let db = Database::new().await;
    let from = |bytes: &[u8]| IdempotencyLayer::builder(db.connect(1), bytes, |_| Ok("".into()));
    let serving = |method: &str| {
        from(&descriptors(&format!(
            "syntax = 'proto3'; package test; message Note {{}} service Notes {{ {method} }}"
        )))
    };

    assert!(matches!(refusal(from(b"not descriptors")).await, SetupError::Descriptors(_)));
    assert!(matches!(refusal(from(b"")).await, SetupError::NoMethods));
    for method in ["rpc Go(stream Note) returns (Note);", "rpc Go(Note) returns (stream Note);"] {
        let error = refusal(serving(method)).await;
        assert!(matches!(error, SetupError::StreamingWrite(path) if path == "/test.Notes/Go"));
    }
    let mistyped =
        serving("rpc Go(Note) returns (Note);").group("/test.Notes/Go", Batch::default());
    assert_eq!(
        refusal(mistyped).await.to_string(),
        "the batch handler for /test.Notes/Go serves test.Note -> test.Receipt, but the method is \
         test.Note -> test.Note"
    );

    let read = "rpc Go(Note) returns (stream Note) { option idempotency_level = NO_SIDE_EFFECTS; }";
    serving(read).build().await.unwrap();
}

#[tokio::test]
async fn settings_that_cannot_work_stop_start_up() {
    let db = Database::new().await;
    let group = |builder: Builder, path| builder.group(path, Batch::default());
    for builder in [
        group(db.builder(), "Batch"),
        group(db.builder(), "/test.Notes/Read"),
        group(group(db.builder(), "/test.Notes/Batch"), "/test.Notes/Batch"),
    ] {
        assert!(matches!(refusal(builder).await, SetupError::NotGroupable(_)));
    }
    let no_lease = refusal(db.builder().lease(Duration::ZERO)).await;
    assert!(matches!(no_lease, SetupError::Duration("lease")));
    let for_ever = refusal(db.builder().retention(Duration::MAX)).await;
    assert!(matches!(for_ever, SetupError::Duration("retention")));
}

#[tokio::test]
async fn copies_may_be_told_to_wait_for_ever() {
    let db = Database::new().await;
    let replica = Replica::start(db.builder().wait(Duration::MAX), save).await;
    replica.write("k", "hello").await.assert_executed();
}

#[tokio::test]
async fn replicas_may_migrate_at_once() {
    let db = Database::new().await;
    let pool = db.connect(8);
    let mut connections = try_join_all((0..8).map(|_| pool.acquire())).await.unwrap();
    // A connection that has run other migrations misses no cache, so nothing makes it look for
    // changes to the catalog once it has waited its turn.
    for connection in &mut connections {
        let other = sqlx::raw_sql("CREATE SCHEMA other; DROP SCHEMA other");
        other.execute(&mut **connection).await.unwrap();
    }
    try_join_all(connections.iter_mut().map(|connection| migrate(connection))).await.unwrap();
    let tables = "SELECT count(*) FROM pg_tables WHERE tablename = 'keys'";
    assert_eq!(db.count(tables).await, 1);
}

#[tokio::test]
async fn a_current_or_newer_schema_is_only_read() {
    let db = Database::new().await;
    let mut connection = db.connect(1).acquire().await.unwrap();
    migrate(&mut connection).await.unwrap();
    db.execute("INSERT INTO onceward_idempotency.migrations (version) VALUES (1000)").await;
    let read_only = sqlx::raw_sql("SET default_transaction_read_only = on");
    read_only.execute(&mut *connection).await.unwrap();
    migrate(&mut connection).await.unwrap();
}

#[tokio::test]
async fn an_upgrade_that_waits_for_a_table_lets_the_first_releases_writes_through() {
    let db = Database::new().await;
    db.execute(include_str!("../../migrations/0001_keys.sql")).await;
    db.execute("INSERT INTO onceward_idempotency.migrations (version) VALUES (1)").await;
    db.execute(include_str!("stored_v1.sql")).await;
    let mut backup = db.pool.begin().await.unwrap();
    sqlx::query("SELECT FROM onceward_idempotency.keys").execute(&mut *backup).await.unwrap();

    let (replica, ()) = tokio::join!(Replica::start(db.builder(), save), async {
        db.until("SELECT EXISTS (SELECT FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'relation')").await;
        db.execute("SELECT onceward_idempotency.claim('{bob}', '{k}', '{f}', 'm')").await;
        backup.rollback().await.unwrap();
    });
    assert!(replica.write("response", "hello").await.replayed);
}
