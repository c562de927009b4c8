//! What a request gets when its key has been used.

use tonic::{Code, Status, metadata::MetadataValue};
use tonic_types::StatusExt;

use crate::rig::{Database, Replica, frame, save};

#[tokio::test]
async fn a_repeat_gets_the_recorded_answer_from_any_replica() {
    let db = Database::new().await;
    let one = Replica::start(db.builder(), save).await;
    let other = Replica::start(db.builder(), save).await;

    let first = one.write("k", "hello").await;
    first.assert_executed();
    assert_eq!(one.write("k", "hello").await, first.as_replay());
    assert_eq!(other.write("k", "hello").await, first.as_replay());
    assert_eq!(other.write("k", "hello").announced().await, first.as_replay());
    assert_eq!(db.notes().await, ["hello"]);
}

#[tokio::test]
async fn a_retry_whose_first_attempt_never_arrived_runs() {
    let db = Database::new().await;
    let replica = Replica::start(db.builder(), save).await;
    replica.write("k", "hello").announced().await.assert_executed();
}

#[tokio::test]
async fn a_replay_keeps_headers_and_trailers() {
    let db = Database::new().await;
    let replica = Replica::start_with_trailer(db.builder(), ("cost", "7"), async |request| {
        let mut response = save(request).await?;
        let metadata = response.metadata_mut();
        metadata.append("tag", "one".parse().unwrap());
        metadata.append("tag", "two".parse().unwrap());
        metadata.insert_bin("trace-bin", MetadataValue::from_bytes(&[0, 255]));
        // As a handler does that passes on the metadata of another service's replay.
        metadata.insert("idempotent-replayed", "true".parse().unwrap());
        Ok(response)
    })
    .await;

    let first = replica.write("k", "hello").header("grpc-accept-encoding", "gzip").await;
    first.assert_executed();
    assert_eq!(first.headers.get_all("tag").iter().collect::<Vec<_>>(), ["one", "two"]);
    assert_eq!(first.headers["trace-bin"], "AP8");
    assert_eq!(first.trailers.as_ref().unwrap()["cost"], "7");
    assert_eq!(replica.write("k", "hello").await, first.as_replay());
}

#[tokio::test]
async fn a_replayed_refusal_keeps_its_metadata_and_details_of_any_type() {
    // Field 4 of some message, which also decodes as an empty `google.rpc.Status`.
    const DETAILS: &[u8] = b"\x22\x03own";
    let db = Database::new().await;
    let replica = Replica::start(db.builder(), async |_| {
        let mut status = Status::with_details(Code::NotFound, "100% gône", DETAILS.into());
        status.metadata_mut().insert("hint", "look elsewhere".parse().unwrap());
        Err(status)
    })
    .await;

    let first = replica.write("k", "hello").await;
    assert!(first.status().message().starts_with("100% gône"));
    assert_eq!(first.status().details(), DETAILS);
    assert_eq!(first.headers["hint"], "look elsewhere");
    assert_eq!(replica.write("k", "hello").await, first.as_replay());
}

#[tokio::test]
async fn another_message_or_method_under_a_used_key_is_refused() {
    let db = Database::new().await;
    let replica = Replica::start(db.builder(), save).await;
    let first = replica.write("k", "hello").await;

    let rewrite = replica.call("/test.Notes/Rewrite").header("idempotency-key", "k").text("hello");
    for call in [replica.write("k", "hullo"), replica.write("k", "hullo").announced(), rewrite] {
        let answer = call.await;
        answer.assert_error(Code::InvalidArgument, "IDEMPOTENCY_KEY_REUSED");
        let facts = answer.status().get_details_error_info().unwrap().metadata;
        assert_eq!(facts["method"], "/test.Notes/Write");
    }
    assert_eq!(replica.write("k", "hello").await, first.as_replay());
    assert_eq!(db.notes().await, ["hello"]);
}

#[tokio::test]
async fn another_encoding_of_the_message_is_a_repeat() {
    let db = Database::new().await;
    let replica = Replica::start(db.builder(), save).await;
    let first = replica.write("k", "").body(frame(0, b"\x0a\x01a\x12\x01b")).await;
    let reordered = replica.write("k", "").body(frame(0, b"\x12\x01b\x0a\x01a")).await;
    assert_eq!(reordered, first.as_replay());
}

#[tokio::test]
async fn callers_do_not_share_keys() {
    let db = Database::new().await;
    let replica = Replica::start(db.builder(), save).await;
    replica.write("k", "hello").await.assert_executed();
    replica.write("k", "hello").header("caller", "bob").await.assert_executed();

    let stranger = replica.write("k", "hello").header("caller", "nobody").await;
    assert_eq!(stranger.code(), Code::Unauthenticated);
    assert_eq!(db.notes().await.len(), 2);
}

#[tokio::test]
async fn rows_in_the_first_stored_format_replay() {
    let db = Database::new().await;
    let replica = Replica::start(db.builder(), save).await;
    db.execute(include_str!("stored_v1.sql")).await;

    // The text is sent twice, so only the canonical digest can match.
    let respelled = frame(0, b"\x0a\x01x\x0a\x05hello");
    for call in [replica.write("response", "hello"), replica.write("response", "").body(respelled)]
    {
        let answer = call.await;
        assert_eq!((answer.id(), answer.replayed), (42, true));
        assert_eq!(answer.headers["tag"], "one");
        assert_eq!(answer.trailers.unwrap()["cost"], "7");
    }

    let refusal = replica.write("refusal", "hello").await;
    let status = refusal.status();
    assert_eq!((status.code(), status.message()), (Code::NotFound, "gone"));
    assert_eq!(status.details(), b"details");
    assert!(refusal.replayed && refusal.is_final_refusal());

    let void = replica.write("void", "hello").await;
    void.assert_error(Code::FailedPrecondition, "IDEMPOTENCY_KEY_VOID");
    assert!(db.notes().await.is_empty());
}
