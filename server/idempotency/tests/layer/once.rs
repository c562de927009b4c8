//! The front end for plain code.

use std::time::{Duration, SystemTime};

use futures_util::future::join_all;
use onceward_idempotency::{
    Code, Engine, Error, Reason, Schema,
    engine::{Claim, KeyState},
    reasons::{INTERNAL, KEY_INVALID, KEY_REUSED, KEY_VOID},
    unfinished,
};

use crate::rig::{Database, Note, save};

const SOLD_OUT: Reason = Reason(Code::FailedPrecondition, "SOLD_OUT");

async fn add(claim: &mut Claim, text: &str) -> Result<i64, Error> {
    let insert = sqlx::query_scalar("INSERT INTO notes (text) VALUES ($1) RETURNING id");
    Ok(insert.bind(text).fetch_one(claim.transaction().await?).await?)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn copies_on_two_engines_take_effect_once() {
    let db = Database::new().await;
    let engines = [db.engine().await, db.engine().await];
    let copies = (0..200).map(|n| {
        let (engine, text) = (engines[n % 2].clone(), String::from("hello"));
        tokio::spawn(async move {
            engine.once("queue", "k", "add", &text, async |claim| add(claim, &text).await).await
        })
    });
    let replies =
        Vec::from_iter(join_all(copies).await.into_iter().map(|reply| reply.unwrap().unwrap()));
    assert!(replies.iter().all(|reply| reply.value == 1));
    assert_eq!(replies.iter().filter(|reply| !reply.replayed).count(), 1);
    assert_eq!(db.notes().await, ["hello"]);
}

#[tokio::test]
async fn a_refusal_is_final_and_undone_and_another_error_leaves_the_key_usable() {
    let db = Database::new().await;
    let engine = db.engine().await;
    let fail = async |key, error: Error| {
        let work =
            async |claim: &mut Claim| add(claim, "undone").await.and(Err::<i64, _>(error.clone()));
        engine.once("queue", key, "add", "", work).await.unwrap_err()
    };
    let succeed =
        async |key| engine.once("queue", key, "add", "", async |claim| add(claim, key).await).await;

    let first = fail("refused", SOLD_OUT.because("none left").with("sku", "mug")).await;
    for refusal in [first, succeed("refused").await.unwrap_err()] {
        assert!(refusal.is(SOLD_OUT) && refusal.is_final());
        assert_eq!((refusal.message(), refusal.metadata("sku")), ("none left", Some("mug")));
    }
    let failure = fail("failed", Error::new(Code::Unavailable, "later")).await;
    assert!(failure.is_transient() && !failure.is_final());
    succeed("failed").await.unwrap();
    assert_eq!(db.notes().await, ["failed"]);
}

#[tokio::test]
async fn a_key_that_is_invalid_reused_or_void_runs_nothing() {
    let db = Database::new().await;
    let engine = db.engine().await;
    let send = async |key, operation, request| {
        engine.once("queue", key, operation, request, async |claim| add(claim, "hello").await).await
    };
    send("k", "add", "a").await.unwrap();
    assert!(matches!(engine.settle("queue", "void", SystemTime::now()).await, Ok(KeyState::Void)));

    assert!(send("", "add", "a").await.unwrap_err().is(KEY_INVALID));
    assert!(send("k", "add", "b").await.unwrap_err().is(KEY_REUSED));
    assert!(send("k", "other", "a").await.unwrap_err().is(KEY_REUSED));
    assert!(send("void", "add", "a").await.unwrap_err().is(KEY_VOID));
    assert!(!send("\"k\"", "add", "a").await.unwrap().replayed, "quotes are part of this key");
    assert_eq!(db.notes().await.len(), 2);
}

#[tokio::test]
async fn a_checkpoint_that_nothing_could_resume_is_refused() {
    let db = Database::new().await;
    let work = async |claim: &mut Claim| {
        add(claim, "undone").await?;
        claim.checkpoint(&()).await
    };
    assert!(db.engine().await.once("queue", "k", "add", "", work).await.unwrap_err().is(INTERNAL));
    assert!(db.notes().await.is_empty());
}

#[tokio::test]
async fn recovery_resumes_its_own_operations_and_takes_no_others() {
    let db = Database::new().await;
    let dying = db.engine().await;
    dying.shutdown().await;
    for name in ["theirs", "ours"] {
        let operation = dying.operation(name, async |mut claim: Claim, _| {
            claim.checkpoint(&()).await?;
            Err::<i64, _>(claim.suspend(Duration::ZERO, Error::new(Code::Unavailable, "later")))
        });
        assert!(!operation.once("queue", name, name).await.unwrap_err().is_final());
    }

    let ours = db.engine().await.operation("ours", async |mut claim, request| {
        add(&mut claim, &String::from_utf8_lossy(&request)).await
    });
    db.until("SELECT count(*) = 1 FROM onceward_idempotency.leases").await;
    assert!(ours.once("queue", "ours", "ours").await.unwrap().replayed);
    assert_eq!(db.notes().await, ["ours"]);
    let [left] = &unfinished(&db.pool, 9).await.unwrap()[..] else { panic!("one lease") };
    assert_eq!((&*left.method, left.attempts), ("theirs", 1));
}

#[tokio::test]
async fn a_tonic_handler_can_be_tested_without_a_server() {
    let db = Database::new().await;
    let engine: Engine = db.engine().await;
    for is_replay in [false, true] {
        let note = Note { text: "hello".into(), tags: vec![] };
        let response = engine.call_handler("ann", "k", note, save).await.unwrap();
        assert_eq!(response.metadata().contains_key("idempotent-replayed"), is_replay);
    }
    assert_eq!(db.notes().await, ["hello"]);
}

#[tokio::test]
async fn work_that_goes_on_after_its_own_rollback_is_not_run_again() {
    let db = Database::new().await;
    let engine = db.engine().await;
    let work = async |claim: &mut Claim| {
        sqlx::raw_sql("ROLLBACK").execute(claim.transaction().await?).await?;
        add(claim, "outside").await
    };
    for _ in 0..2 {
        assert!(engine.once("queue", "k", "add", "", work).await.unwrap_err().is(INTERNAL));
    }
    assert_eq!(db.notes().await, ["outside"]);
}

#[tokio::test]
async fn any_caller_and_answer_are_recorded_as_they_are() {
    let db = Database::new().await;
    let engine = db.engine().await;
    for text in ["'); COMMIT; -- \\ é {}".to_owned(), "x".repeat(20_000)] {
        for is_replay in [false, true] {
            let reply = engine
                .once(&text[..20], "'\\", "echo", "", async |_| Ok(text.clone()))
                .await
                .unwrap();
            assert_eq!((&reply.value, reply.replayed), (&text, is_replay));
        }
    }
}

#[tokio::test]
async fn engines_with_different_schemas_share_no_key_even_while_it_runs() {
    let db = Database::new().await;
    let builder = Engine::builder(db.connect(3)).wait(Duration::ZERO);
    let other = builder.schema("other-keys".parse().unwrap()).build().await.unwrap();
    assert_eq!(db.count("SELECT count(*) FROM pg_namespace WHERE nspname ~ 'onceward'").await, 0);

    let both = async |claim: &mut Claim| {
        other.once("queue", "k", "add", "b", async |claim| add(claim, "inner").await).await?;
        add(claim, "outer").await
    };
    db.engine().await.once("queue", "k", "add", "a", both).await.unwrap();

    assert_eq!(db.notes().await, ["inner", "outer"]);
    assert_eq!(db.count(r#"SELECT count(*) FROM "other-keys".keys"#).await, 1);
    assert!(r#"a"; DROP TABLE notes; --"#.parse::<Schema>().is_err());
}

#[tokio::test]
async fn the_default_schema_locks_a_key_as_the_first_release_does() {
    let db = Database::new().await;
    db.engine().await;
    let same = "SELECT count(*) WHERE onceward_idempotency.lock_id('ann', 'k')
        = hashtextextended('k', hashtextextended('ann', 0))";
    assert_eq!(db.count(same).await, 1);
}
