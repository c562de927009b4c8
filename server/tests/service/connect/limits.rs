//! Requests that are large or slow, and answers that are not read.

use std::time::Duration;

use onceward_api::v1::Post;
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpSocket, TcpStream},
    time::timeout,
};

use super::*;
use crate::operations::LongStream;

/// A connection that is written and read by hand, and takes little of an answer until it is read.
struct Socket(BufReader<TcpStream>);

impl Socket {
    async fn open(site: &Site, sent: &str) -> Self {
        let socket = TcpSocket::new_v4().unwrap();
        socket.set_recv_buffer_size(64 << 10).unwrap();
        let mut socket = Self(BufReader::new(socket.connect(site.server.address).await.unwrap()));
        socket.send(sent).await;
        socket
    }

    async fn send(&mut self, text: &str) {
        self.0.write_all(text.as_bytes()).await.unwrap();
    }

    /// Reads on to the next status line.
    async fn status(&mut self) -> u16 {
        loop {
            let mut line = String::new();
            let length = timeout(PATIENCE, self.0.read_line(&mut line)).await.unwrap().unwrap();
            assert!(length > 0, "the connection was closed");
            if let Some((_, rest)) = line.split_once("HTTP/1.1 ") {
                return rest[..3].parse().unwrap();
            }
        }
    }

    /// How many more bytes came before the connection closed.
    async fn until_closed(mut self) -> usize {
        let mut rest = Vec::new();
        timeout(PATIENCE, self.0.read_to_end(&mut rest)).await.expect("it is closed").ok();
        rest.len()
    }
}

/// The start of a ListPosts, up to its body.
fn head(token: &str, length_header: &str) -> String {
    format!(
        "POST /onceward.v1.BlogService/ListPosts HTTP/1.1\r\nhost: test\r\n\
         authorization: Bearer {token}\r\ncontent-type: application/json\r\n{length_header}\r\n\r\n"
    )
}

fn list(token: &str, json: &str) -> String {
    head(token, &format!("content-length: {}", json.len())) + json
}

#[tokio::test]
async fn a_request_past_a_limit_is_refused_without_waiting_for_its_end() {
    let site = Site::new().await;
    let (token, too_long) = (&site.deployment.token, " ".repeat((4 << 20) + 1));
    for (sent, status) in [
        (head(token, "content-length: 4194305"), 429),
        (head(token, "transfer-encoding: chunked") + "400002\r\n" + &too_long, 429),
        (format!("GET /?{}", "x".repeat(20 << 10)), 431),
    ] {
        assert_eq!(Socket::open(&site, &sent).await.status().await, status);
    }

    let create = || site.post("BlogService/CreatePost", "application/json");
    for request in [
        create().header("content-encoding", "gzip").body(gzip(too_long.as_bytes())),
        create().body(too_long),
        create().body(format!(r#"{{"post": {{"extra": {{"a": [{}0]}}}}}}"#, "0,".repeat(1 << 20))),
    ] {
        send(request).await.assert_fails(429, "REQUEST_TOO_LARGE");
    }
}

#[tokio::test]
async fn a_connection_outlives_an_error_that_came_before_the_body_and_answers_in_order() {
    let site = Site::new().await;
    let token = &site.deployment.token;
    // One byte does not yet tell HTTP/1.1 from HTTP/2.
    let mut socket = Socket::open(&site, "P").await;
    send(site.json("BlogService/ListPosts", "", &json!({}))).await;
    socket.send(&head("wrong", "content-length: 100000")[1..]).await;
    assert_eq!(socket.status().await, 401);

    socket.send(&[" ".repeat(100_000), list(token, "[]"), list(token, "{}")].concat()).await;
    assert_eq!([socket.status().await, socket.status().await], [400, 200]);
}

#[tokio::test]
async fn slow_uploads_fill_only_their_clients_share() {
    let site = Site::new().await;
    let other = site.deployment.add_client("other", &[onceward::auth::Scope::BlogRead]).await;
    let upload = head(&site.deployment.token, "content-length: 4000000\r\nexpect: 100-continue");
    let (mut sockets, mut statuses) = (Vec::new(), Vec::new());
    // Once the token is known, nothing is read before it has been admitted.
    send(site.json("BlogService/ListPosts", "", &json!({}))).await;
    for _ in 0..7 {
        let mut socket = Socket::open(&site, &upload).await;
        statuses.push(socket.status().await);
        sockets.push(socket);
    }
    assert_eq!(statuses, [100, 100, 100, 100, 100, 100, 503]);
    assert_eq!(Socket::open(&site, &list(&other, "{}")).await.status().await, 200);
}

#[tokio::test]
async fn unfinished_headers_make_way_at_the_limit_of_connections_and_a_call_does_not() {
    let site = Site::with(&["--max-connections", "2"]).await;
    let upload = head(&site.deployment.token, "content-length: 2\r\nexpect: 100-continue");
    let mut calling = Socket::open(&site, &upload).await;
    assert_eq!(calling.status().await, 100);
    let slow = Socket::open(&site, "POST / HTTP/1.1\r\nhost").await;

    assert_eq!(send(site.json("BlogService/ListPosts", "", &json!({}))).await.status, 200);
    slow.until_closed().await;
    calling.send("{}").await;
    assert_eq!(calling.status().await, 200);
}

#[tokio::test]
async fn unread_answers_count_at_their_size_in_json() {
    let site = Site::new().await;
    // It is 1 MB in protobuf and 6 MB in JSON, so that four fill a client's share.
    let post = Post { content: "\u{1}".repeat(1_000_000), ..published("controls") };
    site.server.api().create(post).await;
    let (page, mut unread) = (list(&site.deployment.token, r#"{"view": 2}"#), Vec::new());
    for _ in 0..4 {
        let mut socket = Socket::open(&site, &page).await;
        assert_eq!(socket.status().await, 200);
        unread.push(socket);
    }

    let fifth = || site.json("BlogService/ListPosts", "", &json!({"view": 2}));
    send(fifth().header("connect-timeout-ms", "1500")).await.assert_fails(504, "DEADLINE_EXCEEDED");
    drop(unread);
    assert_eq!(send(fifth()).await.status, 200);
}

#[tokio::test]
async fn an_answer_that_stays_unread_loses_its_connection() {
    let site = Site::with(&["--send-timeout", "500ms", "--max-connections", "1"]).await;
    LongStream::insert_posts(&site.deployment).await;
    let mut stalled = Socket::open(&site, &list(&site.deployment.token, r#"{"view": 2}"#)).await;
    assert_eq!(stalled.status().await, 200);

    eventually("its place is free", async || {
        let request = site.json("BlogService/ListPosts", "", &json!({}));
        request.timeout(Duration::from_secs(5)).send().await.is_ok()
    })
    .await;
    assert!(stalled.until_closed().await < 2_000_000);
}

#[tokio::test]
async fn a_stopping_server_answers_the_call_in_flight_and_closes_idle_connections() {
    let mut site = Site::new().await;
    let token = &site.deployment.token;
    let mut idle = Socket::open(&site, &list(token, "{}")).await;
    let mut calling =
        Socket::open(&site, &head(token, "content-length: 2\r\nexpect: 100-continue")).await;
    assert_eq!([idle.status().await, calling.status().await], [200, 100]);

    site.server.signal(nix::sys::signal::Signal::SIGTERM);
    idle.until_closed().await;
    calling.send("{}").await;
    assert_eq!(calling.status().await, 200);
    assert!(site.server.exited().await.success());
}
