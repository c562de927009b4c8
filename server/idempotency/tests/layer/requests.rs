//! What the layer accepts, passes through and turns away before any claim.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use onceward_idempotency::Claim;
use prost::Message;
use tonic::{Code, Response};

use crate::rig::{Call, Database, Note, Receipt, Replica, frame, save};

fn gzipped(call: Call, text: &str) -> Call {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(&Note { text: text.into(), tags: vec![] }.encode_to_vec()).unwrap();
    call.header("grpc-encoding", "gzip").body(frame(1, &encoder.finish().unwrap()))
}

#[tokio::test]
async fn a_write_needs_one_valid_key() {
    let db = Database::new().await;
    let replica = Replica::start(db.builder(), save).await;

    let keyless = replica.call("/test.Notes/Write").text("hello").await;
    keyless.assert_error(Code::InvalidArgument, "IDEMPOTENCY_KEY_MISSING");
    for key in ["", "\"\"", "naïve", "a\tb", &"k".repeat(256)] {
        let answer = replica.write(key, "hello").await;
        answer.assert_error(Code::InvalidArgument, "IDEMPOTENCY_KEY_INVALID");
    }
    let two_keys = replica.write("a", "hello").header("idempotency-key", "b").await;
    two_keys.assert_error(Code::InvalidArgument, "IDEMPOTENCY_KEY_INVALID");
    assert!(db.notes().await.is_empty());
}

#[tokio::test]
async fn a_key_is_the_same_in_quotes_and_differs_by_case() {
    let db = Database::new().await;
    let replica = Replica::start(db.builder(), save).await;
    for key in ["abc", "ABC", r#"a"b\c"#, "'); --{,NULL}", &"k".repeat(255)] {
        let first = replica.write(key, "hello").await;
        first.assert_executed();
        let quoted = format!("\"{}\"", key.replace('\\', r"\\").replace('"', "\\\""));
        assert_eq!(replica.write(&quoted, "hello").await, first.as_replay(), "{key}");
    }
}

#[tokio::test]
async fn compression_does_not_change_a_request() {
    let db = Database::new().await;
    let replica = Replica::start(db.builder(), save).await;
    let first = gzipped(replica.write("k", ""), "hello").await;
    assert_eq!(replica.write("k", "hello").await, first.as_replay());
    assert_eq!(db.notes().await, ["hello"]);
}

#[tokio::test]
async fn the_last_byte_of_a_request_of_many_frames_counts() {
    let db = Database::new().await;
    let replica = Replica::start(db.builder(), save).await;
    let text = "x".repeat(1 << 20);
    replica.write("k", &format!("{text}a")).await.assert_executed();
    let changed = replica.write("k", &format!("{text}b")).await;
    changed.assert_error(Code::InvalidArgument, "IDEMPOTENCY_KEY_REUSED");
}

#[tokio::test]
async fn a_request_over_a_limit_is_refused_and_leaves_its_key_usable() {
    let db = Database::new().await;
    let builder = db.builder().max_request_bytes(1000).max_request_fields(10);
    let replica = Replica::start(builder, save).await;

    // A text takes three more bytes on the wire.
    let (largest, too_large) = ("x".repeat(997), "x".repeat(998));
    for call in [
        replica.write("k", &too_large),
        gzipped(replica.write("k", ""), &too_large),
        gzipped(replica.write("k", ""), &"x".repeat(50_000)),
        replica.write("k", "").body(vec![0, 255, 255, 255, 255]),
        replica.write("k", "").body(frame(0, &b"\x12\x00".repeat(11))),
    ] {
        call.await.assert_error(Code::ResourceExhausted, "REQUEST_TOO_LARGE");
    }
    replica.write("k", &largest).await.assert_executed();
    assert!(gzipped(replica.write("k", ""), &largest).await.replayed);
}

#[tokio::test]
async fn a_malformed_request_is_refused_with_its_cause() {
    let db = Database::new().await;
    let replica = Replica::start(db.builder(), save).await;
    let send = |body| replica.write("k", "").body(body);

    for call in [
        send(vec![]),
        send(vec![0, 0, 0, 0, 9, 1]),
        send(frame(0, b"").repeat(2)),
        send(frame(2, b"")),
        send(frame(1, b"")),
        send(frame(1, b"not gzip")).header("grpc-encoding", "gzip"),
        send(frame(0, b"\x0a\x09short")),
    ] {
        call.await.assert_error(Code::InvalidArgument, "MALFORMED_REQUEST");
    }
    send(frame(0, b"\x0a\x01\xff")).await.assert_error(Code::InvalidArgument, "INVALID_FIELD");

    let answer = send(frame(1, b"")).header("grpc-encoding", "zstd").await;
    answer.assert_error(Code::Unimplemented, "UNKNOWN_ENCODING");
    assert_eq!(answer.headers["grpc-accept-encoding"], "gzip");
}

#[tokio::test]
async fn reads_and_exempt_services_pass_with_no_key_and_no_claim() {
    let db = Database::new().await;
    let replica = Replica::start(db.builder().exempt("test.Admin"), async |mut request| {
        assert_eq!(Claim::take(&mut request).err().unwrap().code(), Code::Internal);
        Ok(Response::new(Receipt { id: 1 }))
    })
    .await;

    for path in ["/test.Notes/Read", "/test.Admin/Purge", "/grpc.health.v1.Health/Check"] {
        replica.call(path).text("").await.assert_executed();
        replica.call(path).text("").header("idempotency-key", "").await.assert_executed();
    }
    assert_eq!(db.count("SELECT count(*) FROM onceward_idempotency.keys").await, 0);
}

#[tokio::test]
async fn a_method_that_the_descriptors_lack_never_runs() {
    let db = Database::new().await;
    let replica = Replica::start(db.builder(), save).await;
    for path in ["/test.Notes/Erase", "/test.Other/Write", "/"] {
        let answer = replica.call(path).header("idempotency-key", "k").text("hello").await;
        answer.assert_error(Code::Unimplemented, "UNKNOWN_METHOD");
    }
}

#[tokio::test]
async fn a_request_that_is_not_grpc_gets_415() {
    let db = Database::new().await;
    let replica = Replica::start(db.builder(), save).await;
    for (content_type, status) in
        [("application/json", 415), ("application/grpc-web", 415), ("application/grpc+proto", 200)]
    {
        assert_eq!(replica.write("k", content_type).http_status(content_type).await, status);
    }
    assert_eq!(db.notes().await, ["application/grpc+proto"]);
}
