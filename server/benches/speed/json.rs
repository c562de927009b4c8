//! The same calls as gRPC and as JSON.
//!
//! The callers share the cores with the server. So all are plain hyper connections, which read
//! each answer without decoding it.

use std::cell::RefCell;

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::{
    body::Incoming,
    client::conn::{http1, http2},
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use onceward::rpc::{json, methods::Method};
use onceward_api::v1::{get_post_request::By, *};
use prost::Message;
use tokio::net::TcpStream;
use uuid::Uuid;

use crate::{
    harness::{Server, frame_message},
    load::{self, CALLERS_PER_CONNECTION},
    report::{self, ratio, spread},
    stage::{Stage, post_id},
    work::{Work, new_post, random_order},
};

#[derive(Clone, Copy, PartialEq)]
enum Way {
    Grpc,
    JsonOverHttp2,
    JsonOverHttp1,
}

pub async fn table(stage: &Stage) {
    let server = stage.deployment.serve().await;
    report::header(&["JSON", "Callers", "gRPC /s", "HTTP/2 /s", "Ratio", "HTTP/1.1 /s", "Ratio"]);
    for work in [Work::Orders, Work::NewPosts, Work::RandomPosts, Work::FrontPage] {
        for callers in [1, 64] {
            let mut ways = [Way::JsonOverHttp2, Way::Grpc, Way::JsonOverHttp1];
            let mut rates: [Vec<f64>; 3] = Default::default();
            for _ in 0..stage.options.rounds {
                for way in ways {
                    rates[way as usize].push(measure(stage, &server, work, way, callers).await);
                }
                ways.reverse();
            }
            let [grpc, http2, http1] = &rates;
            report::row(&[
                work.name().to_owned(),
                callers.to_string(),
                spread(grpc),
                spread(http2),
                ratio(http2, grpc),
                spread(http1),
                ratio(http1, grpc),
            ]);
        }
    }
}

async fn measure(stage: &Stage, server: &Server, work: Work, way: Way, callers: usize) -> f64 {
    work.prepare(stage, &server.api()).await;
    let (path, _) = request(stage, work);
    let method = Method::at(path).unwrap();
    let encode = |message: Vec<u8>| {
        if way == Way::Grpc {
            return frame_message(&message);
        }
        let mut text = Vec::new();
        json::print(&method.input, &message, &mut text).unwrap();
        text.into()
    };

    let content_type = if way == Way::Grpc { "application/grpc" } else { "application/json" };
    let bearer = format!("Bearer {}", stage.deployment.token);
    let uri = if way == Way::JsonOverHttp1 { path.into() } else { format!("{}{path}", server.url) };
    let uri: http::Uri = uri.parse().unwrap();
    let call = async |sender: &Sender| {
        let request = Request::post(uri.clone())
            .header("content-type", content_type)
            .header("authorization", &bearer)
            .header("idempotency-key", Uuid::now_v7().to_string())
            .body(Full::new(encode(request(stage, work).1)));
        let (head, body) = sender.send(request.unwrap()).await.into_parts();
        let body = body.collect().await.unwrap();
        let has_grpc_ok = body.trailers().is_some_and(|trailers| trailers["grpc-status"] == "0");
        assert!(head.status == 200 && has_grpc_ok == (way == Way::Grpc), "{head:?}");
    };

    let mut senders = Vec::new();
    let callers_each = if way == Way::JsonOverHttp1 { 1 } else { CALLERS_PER_CONNECTION };
    for _ in 0..callers.div_ceil(callers_each) {
        senders.push(Sender::connect(server, way).await);
    }
    load::drive(&senders, callers, stage.options.run, call).await.per_second
}

/// A method's path, and a new request for it.
fn request(stage: &Stage, work: Work) -> (&'static str, Vec<u8>) {
    match work {
        Work::Orders => {
            let order = random_order(&mut fastrand::Rng::new());
            ("/onceward.v1.OrderService/CreateOrder", order.encode_to_vec())
        }
        Work::NewPosts => {
            let post = Some(new_post(2048));
            ("/onceward.v1.BlogService/CreatePost", CreatePostRequest { post }.encode_to_vec())
        }
        Work::RandomPosts => {
            let by = Some(By::Id(post_id(fastrand::u32(..stage.options.posts))));
            let request = GetPostRequest { by, ..Default::default() };
            ("/onceward.v1.BlogService/GetPost", request.encode_to_vec())
        }
        _ => {
            let request = ListPostsRequest { page_size: 10, ..Default::default() };
            ("/onceward.v1.BlogService/ListPosts", request.encode_to_vec())
        }
    }
}

enum Sender {
    /// Empty while its one caller is using it.
    Http1(RefCell<Option<http1::SendRequest<Full<Bytes>>>>),
    Http2(http2::SendRequest<Full<Bytes>>),
}

impl Sender {
    async fn connect(server: &Server, way: Way) -> Self {
        let socket = TcpStream::connect(server.address).await.unwrap();
        socket.set_nodelay(true).unwrap();
        let socket = TokioIo::new(socket);
        if way == Way::JsonOverHttp1 {
            let (sender, connection) = http1::handshake(socket).await.unwrap();
            tokio::spawn(connection);
            return Self::Http1(Some(sender).into());
        }
        let (sender, connection) = http2::handshake(TokioExecutor::new(), socket).await.unwrap();
        tokio::spawn(connection);
        Self::Http2(sender)
    }

    async fn send(&self, request: Request<Full<Bytes>>) -> Response<Incoming> {
        match self {
            Self::Http2(sender) => sender.clone().send_request(request).await.unwrap(),
            Self::Http1(place) => {
                let mut sender = place.take().unwrap();
                sender.ready().await.unwrap();
                let response = sender.send_request(request).await.unwrap();
                place.replace(Some(sender));
                response
            }
        }
    }
}
