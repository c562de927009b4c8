//! Connections that are too many, silent or old, and calls that outlast their deadline.

use std::{process::Stdio, time::Duration};

use futures_util::future::try_join_all;
use onceward_api::v1::*;
use prost::Message;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    net::TcpStream,
    process::Command,
    time::timeout,
};
use tonic::Code;

use super::LongStream;
use crate::harness::*;

async fn until_closed(mut socket: TcpStream) {
    timeout(PATIENCE, socket.read_to_end(&mut Vec::new())).await.expect("it is closed").ok();
}

#[tokio::test]
async fn more_silent_connections_than_the_file_limit_are_closed_and_others_are_served() {
    let deployment = Deployment::new().await;
    let mut server = Command::new("sh")
        .args(["-c", r#"ulimit -n 128 && exec "$0" serve --listen 127.0.0.1:0"#])
        .arg(env!("CARGO_BIN_EXE_onceward"))
        .env_clear()
        .env("DATABASE_URL", &deployment.url)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(server.stdout.take().unwrap()).lines();
    let address = lines.next_line().await.unwrap().unwrap().replace("Listening on http://", "");

    let mut silent = Vec::new();
    for _ in 0..150 {
        silent.push(TcpStream::connect(&address).await.unwrap());
    }
    Api::new(&format!("http://{address}"), &deployment.token).create(published("served")).await;
    for socket in silent {
        until_closed(socket).await;
    }

    server.kill().await.unwrap();
    let log = String::from_utf8(server.wait_with_output().await.unwrap().stderr).unwrap();
    assert!(log.contains("allows 64 connections"), "{log}");
    assert_eq!(log.matches("connections are at their limit").count(), 1, "{log}");
}

#[tokio::test]
async fn a_connection_with_a_call_in_flight_is_not_closed_to_make_room() {
    let deployment = Deployment::new().await;
    let server = deployment.serve_with(&["--max-connections", "1"]).await;
    let stream = LongStream::open(&deployment, &server.api()).await;
    until_closed(TcpStream::connect(server.address).await.unwrap()).await;
    assert_eq!(stream.count().await, LongStream::POSTS);
}

#[tokio::test]
async fn old_connections_move_to_a_new_replica_and_their_streams_finish() {
    let deployment = Deployment::new().await;
    let old = deployment.serve_with(&["--max-connection-age", "300ms"]).await;
    let new = deployment.serve().await;
    let balancer = Proxy::to(old.address).await;
    let api = Api::new(&balancer.url(), &deployment.token);
    let stream = LongStream::open(&deployment, &api).await;

    // The two servers differ only in their ports, so the balancer is asked who has called.
    let witness = Proxy::to(new.address).await;
    let (called, has_called) = tokio::sync::watch::channel(false);
    witness.filter(move |_, _| called.send(true).is_ok());
    balancer.retarget(witness.address);
    eventually("the new replica is called", async || {
        // tonic fails the one call with which it notices GOAWAY.
        api.blog().list_posts(ListPostsRequest::default()).await.is_ok() && *has_called.borrow()
    })
    .await;
    assert_eq!(stream.count().await, LongStream::POSTS);
}

#[tokio::test]
async fn the_retrying_client_loses_no_call_while_its_connections_keep_being_replaced() {
    let deployment = Deployment::new().await;
    let server = deployment.serve_with(&["--max-connection-age", "20ms"]).await;
    let client = server.client();
    let writer = async |writer| {
        for number in 0..25 {
            let post = Some(published(&format!("post-{writer}-{number}")));
            client.create_post(CreatePostRequest { post }).await?;
        }
        Ok::<_, onceward_client::Error>(())
    };
    try_join_all((0..8).map(writer)).await.unwrap();
    assert_eq!(deployment.count("onceward.posts").await, 200);
}

/// A tonic client runs its own timer from the same header, so this one is made by hand.
#[tokio::test]
async fn a_call_whose_deadline_passes_is_answered_deadline_exceeded() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let _lock = deployment.hold("LOCK onceward.products").await;
    let socket = hyper_util::rt::TokioIo::new(TcpStream::connect(server.address).await.unwrap());
    let executor = hyper_util::rt::TokioExecutor::new();
    let (mut sender, connection) =
        hyper::client::conn::http2::handshake(executor, socket).await.unwrap();
    tokio::spawn(connection);

    let (read, write) = (GetProductRequest { sku: "tea".into() }, basket(&[("tea", 1)]));
    for (method, message) in
        [("GetProduct", read.encode_to_vec()), ("CreateOrder", write.encode_to_vec())]
    {
        let request =
            http::Request::post(format!("{}/onceward.v1.OrderService/{method}", server.url))
                .header("content-type", "application/grpc")
                .header("authorization", format!("Bearer {}", deployment.token))
                .header("idempotency-key", "hurried")
                .header("grpc-timeout", format!("{}u", Duration::from_millis(100).as_micros()))
                .body(http_body_util::Full::new(frame_message(&message)));
        let answer = sender.send_request(request.unwrap()).await.unwrap();
        let status = tonic::Status::from_header_map(answer.headers()).unwrap();
        assert_eq!(
            (status.code(), &*status.reason()),
            (Code::DeadlineExceeded, "DEADLINE_EXCEEDED")
        );
    }
}
