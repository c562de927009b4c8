//! More work than the server takes on.

use std::{io::Write, time::Duration};

use flate2::{Compression, write::GzEncoder};
use futures_util::future::try_join_all;
use onceward::auth::Scope;
use onceward_api::v1::*;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;
use tonic::{Code, Request, Status};
use tonic_health::pb::{
    HealthCheckRequest, health_check_response::ServingStatus, health_client::HealthClient,
};

use super::{until_health, upload::held_back};
use crate::harness::*;

/// Holds `sent` calls in flight, of which all but `admitted` must be refused while none can finish.
async fn flood(
    server: &Server,
    token: &str,
    message: &[u8],
    (sent, admitted): (usize, usize),
    release: &CancellationToken,
) -> JoinSet<Status> {
    let call = |_| {
        let (channel, method) = (server.api().channel, "BlogService/ListPosts");
        held_back(channel, token.into(), method, message.into(), release.clone())
    };
    let mut calls: JoinSet<_> = (0..sent).map(call).collect();
    for _ in admitted..sent {
        let refusal = calls.join_next().await.unwrap().unwrap();
        assert_eq!((refusal.code(), &*refusal.reason()), (Code::Unavailable, "OVERLOADED"));
        let pushback = refusal.metadata().get("grpc-retry-pushback-ms").unwrap();
        assert!(pushback.to_str().unwrap().parse::<u32>().unwrap() > 0);
    }
    calls
}

/// A ListPosts request with `bytes` in a field that the server does not know.
fn padded(bytes: usize) -> Vec<u8> {
    let mut message = Vec::new();
    prost::encoding::bytes::encode(1000, &vec![0; bytes], &mut message);
    message
}

#[tokio::test]
async fn the_excess_is_refused_without_waiting_and_greedy_clients_leave_room_for_another() {
    let deployment = Deployment::new().await;
    let server = deployment.serve_with(&["--max-in-flight", "16"]).await;
    let (release, mut held) = (CancellationToken::new(), Vec::new());
    for (name, share) in [("greedy", 8), ("greedy too", 4)] {
        let token = deployment.add_client(name, &[Scope::BlogRead]).await;
        held.push(flood(&server, &token, &padded(1), (40, share), &release).await);
    }
    server.api().create(published("still-served")).await;
    until_health(&server, ServingStatus::Serving).await;

    release.cancel();
    for calls in held {
        assert!(calls.join_all().await.iter().all(|status| status.code() == Code::Ok));
    }
}

#[tokio::test]
async fn large_requests_are_bounded_by_their_bytes_and_give_them_back() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let other = Api::new(&server.url, &deployment.add_client("other", &[Scope::All]).await);
    let large = padded(4_000_000);
    let release = CancellationToken::new();
    let calls = flood(&server, &deployment.token, &large, (12, 6), &release).await;
    assert_eq!(other.raw("BlogService/ListPosts", &[], &large).await.status().code(), Code::Ok);

    release.cancel();
    assert!(calls.join_all().await.iter().all(|status| status.code() == Code::Ok));
    let again = server.api().raw("BlogService/ListPosts", &[], &large).await;
    assert_eq!(again.status().code(), Code::Ok);
}

#[tokio::test]
async fn a_refused_write_did_nothing_and_the_retrying_client_gets_every_write_through() {
    let deployment = Deployment::new().await;
    let server = deployment.serve_with(&["--max-in-flight", "16"]).await;
    let (api, client) = (server.api(), server.client());
    api.stock("tea", 100, 1000).await;

    // No order can finish, so exactly the client's share is admitted.
    let lock = deployment.hold("LOCK onceward.orders IN SHARE MODE").await;
    let order = |_| {
        let mut shop = api.shop();
        async move { shop.create_order(basket(&[("tea", 1)])).await }
    };
    let mut orders: JoinSet<_> = (0..80).map(order).collect();
    for _ in 8..80 {
        assert_eq!(orders.join_next().await.unwrap().unwrap().reason(), "OVERLOADED");
    }
    lock.rollback().await.unwrap();
    assert!(orders.join_all().await.iter().all(Result::is_ok));
    assert_eq!(deployment.count("onceward.orders").await, 8);
    assert_eq!(api.levels("tea").await, (992, 8));

    let retried = async |_| client.create_order(basket(&[("tea", 1)])).await;
    try_join_all((0..24).map(retried)).await.unwrap();
    assert_eq!(deployment.count("onceward.orders").await, 8 + 24);
}

#[tokio::test]
async fn work_whose_deadline_passed_in_the_queue_is_not_started() {
    fn hurried<T>(message: T) -> Request<T> {
        let mut request = Request::new(message);
        request.set_timeout(Duration::from_millis(300));
        request
    }
    let deployment = Deployment::new().await;
    let server = deployment.serve_with(&["--pool-size", "1"]).await;
    let api = server.api();
    api.stock("tea", 100, 10).await;
    let restock = |delta| AdjustStockRequest { sku: "tea".into(), delta, expected_available: None };

    // A write that waits for a row soon gives its connection back, but this wait has no timeout.
    let lock = deployment.hold_writes("BEFORE UPDATE ON products").await;
    let (mut first, mut grouped, mut alone) = (api.shop(), api.shop(), api.shop());
    let (in_the_way, ()) = tokio::join!(first.adjust_stock(restock(1)), async {
        deployment.until_blocked(1).await;
        let (grouped, alone) = tokio::join!(
            grouped.create_order(hurried(basket(&[("tea", 5)]))),
            alone.adjust_stock(hurried(restock(100))),
        );
        // tonic's client says CANCELLED if its own timer is the first to fire.
        for code in [grouped.status().code(), alone.status().code()] {
            assert!(matches!(code, Code::Cancelled | Code::DeadlineExceeded), "{code}");
        }
        // A round trip lets the server catch up.
        HealthClient::new(api.channel.clone()).check(HealthCheckRequest::default()).await.unwrap();
        lock.rollback().await.unwrap();
    });
    in_the_way.unwrap();

    // The pool is fair, so anything that was still queued has run before this.
    api.place(&[("tea", 1)]).await;
    assert_eq!(api.levels("tea").await, (10, 1));
}

#[tokio::test]
async fn oversized_and_over_compressed_requests_are_refused() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let api = server.api();
    let mut mebibyte = GzEncoder::new(Vec::new(), Compression::default());
    mebibyte.write_all(&vec![0; 1 << 20]).unwrap();
    let mut gibibyte = frame_message(&mebibyte.finish().unwrap().repeat(1024)).to_vec();
    gibibyte[0] = 1;
    let declared = vec![0, 0, 0x40, 0, 1];

    let headers = [("grpc-encoding", "gzip"), ("idempotency-key", "large")];
    for method in ["BlogService/CreatePost", "BlogService/ListPosts", "KeyService/GetKey"] {
        for frame in [&gibibyte, &declared] {
            let answer = api.raw_frame(method, &headers, frame.clone().into()).await;
            assert_eq!(answer.status().reason(), "REQUEST_TOO_LARGE", "{method}");
        }
    }
    let without_token = HealthCheckRequest { service: "x".repeat(10_000) };
    let answer = HealthClient::new(api.channel).check(without_token).await;
    assert_eq!(answer.status().code(), Code::OutOfRange);
}
