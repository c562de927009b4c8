//! What callers can make the server hold: answers that they do not read, and requests that grow
//! when decoded.

use bytes::Bytes;
use futures_util::{
    StreamExt,
    future::{join_all, try_join_all},
    stream::FuturesUnordered,
};
use http::Response;
use http_body_util::{BodyExt, Full};
use onceward::auth::Scope;
use onceward_api::v1::*;
use prost::Message;
use prost_types::{FieldMask, ListValue, Struct, Value, value::Kind};
use tonic::{Status, body::Body, transport::Channel};
use tower::ServiceExt;

use super::LongStream;
use crate::harness::*;

/// A connection that takes hardly anything of an answer until it is read.
struct SlowReader {
    channel: Channel,
    token: String,
}

impl SlowReader {
    fn new(server: &Server, token: &str) -> Self {
        let endpoint = Channel::from_shared(server.url.clone()).unwrap();
        Self {
            channel: endpoint.initial_stream_window_size(4096).connect_lazy(),
            token: token.into(),
        }
    }

    /// Returns once the headers have come, which is once the server holds the answer.
    async fn call(&self, method: &str, key: usize, message: &impl Message) -> Response<Body> {
        let request = http::Request::post(format!("/onceward.v1.BlogService/{method}"))
            .header("content-type", "application/grpc")
            .header("authorization", format!("Bearer {}", self.token))
            .header("idempotency-key", key)
            .body(Body::new(Full::<Bytes>::new(frame_message(&message.encode_to_vec()))));
        self.channel.clone().oneshot(request.unwrap()).await.unwrap()
    }
}

/// Pages of different sizes share no query. Each holds two long posts.
fn long_page(number: usize) -> ListPostsRequest {
    let page_size = 2 + number as i32;
    ListPostsRequest { page_size, view: PostView::Full.into(), ..Default::default() }
}

fn reason(answer: &Response<Body>) -> Option<String> {
    Status::from_header_map(answer.headers()).map(|status| status.reason())
}

#[tokio::test]
async fn unread_pages_fill_only_their_clients_share_and_the_rest_follow_as_they_are_read() {
    let deployment = Deployment::new().await;
    LongStream::insert_posts(&deployment).await;
    let server = deployment.serve().await;
    let greedy = SlowReader::new(&server, &deployment.token);
    let call = async |number| greedy.call("ListPosts", 0, &long_page(number)).await;
    let mut calls = FuturesUnordered::from_iter((0..20).map(call));
    // Each is admitted while the client would hold no more than was free of the 48 MiB.
    let unread: Vec<_> = calls.by_ref().take(13).collect().await;

    let other = Api::new(&server.url, &deployment.add_client("other", &[Scope::BlogRead]).await);
    let (long, short) = (long_page(0), ListPostsRequest::default());
    let others = async {
        (other.blog().list_posts(long).await, server.api().blog().list_posts(short).await)
    };
    tokio::select! {
        answer = calls.next() => panic!("more than the share was answered: {answer:?}"),
        (long, short) = others => drop((long.unwrap(), short.unwrap())),
    }

    assert!(unread.iter().all(|answer| reason(answer).is_none()));
    drop(unread);
    assert_eq!(calls.map(|answer| reason(&answer)).collect::<Vec<_>>().await, [const { None }; 7]);
}

#[tokio::test]
async fn an_answer_that_stays_unread_loses_its_connection_and_frees_its_room() {
    let deployment = Deployment::new().await;
    LongStream::insert_posts(&deployment).await;
    let server = deployment.serve_with(&["--send-timeout", "4s"]).await;
    let stalled = SlowReader::new(&server, &deployment.token);
    let call = async |number| stalled.call("ListPosts", 0, &long_page(number)).await;
    let unread = join_all((0..13).map(call)).await;

    server.client().list_posts(long_page(0)).await.unwrap();
    for answer in unread {
        answer.into_body().collect().await.map(drop).unwrap_err();
    }
}

#[tokio::test]
async fn a_write_whose_answer_has_no_room_says_that_it_happened_and_a_retry_gets_the_answer() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let mut post =
        server.api().create(Post { content: "x".repeat(950_000), ..published("long") }).await;
    (post.content, post.etag) = Default::default();
    let update_mask = Some(FieldMask { paths: vec!["title".into()] });
    let update = UpdatePostRequest { post: Some(post), update_mask };
    let stalled = SlowReader::new(&server, &deployment.token);
    let mut unread = Vec::new();
    while unread.last().and_then(reason).is_none() {
        assert!(unread.len() <= 26, "the share is 24 MiB");
        unread.push(stalled.call("UpdatePost", unread.len(), &update).await);
    }
    assert_eq!(reason(unread.last().unwrap()).unwrap(), "ANSWER_DROPPED");

    let key = (unread.len() - 1).to_string();
    drop(unread);
    let again = server.client().update_post(update).key(key).await.unwrap();
    assert!(again.replayed && again.content.len() == 950_000);
}

#[tokio::test]
async fn a_request_counts_by_what_it_takes_when_decoded() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    // 60 KB on the wire, and 30,000 fields.
    let values = vec![Value { kind: Some(Kind::NullValue(0)) }; 15_000];
    let list = Value { kind: Some(Kind::ListValue(ListValue { values })) };
    let extra = Some(Struct { fields: [("list".into(), list)].into() });
    let api = server.api();
    let create = async |number| {
        let post = Post { extra: extra.clone(), ..published(&format!("post-{number}")) };
        api.blog().create_post(CreatePostRequest { post: Some(post) }).await.map(drop)
    };
    let _lock = deployment.hold("LOCK onceward.posts IN SHARE MODE").await;
    assert_eq!(try_join_all((0..12).map(create)).await.reason(), "OVERLOADED");
}
