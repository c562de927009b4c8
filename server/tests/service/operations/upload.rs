//! A call whose request is held back, so that it stays in flight for as long as a test likes.

use std::convert::Infallible;

use futures_util::{StreamExt, stream};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use tokio_util::sync::CancellationToken;
use tonic::{Status, body::Body, transport::Channel};
use tower::ServiceExt;

/// Sends the length of `message` at once, and the message itself at `release`.
pub async fn held_back(
    channel: Channel,
    token: String,
    method: &str,
    message: Vec<u8>,
    release: CancellationToken,
) -> Status {
    let mut rest = crate::harness::frame_message(&message);
    let prefix = rest.split_to(5);
    let parts = stream::iter([prefix]).chain(stream::once(async move {
        release.cancelled().await;
        rest
    }));
    let body = StreamBody::new(parts.map(|part| Ok::<_, Infallible>(Frame::data(part))));
    let request = http::Request::post(format!("/onceward.v1.{method}"))
        .header("content-type", "application/grpc")
        .header("authorization", format!("Bearer {token}"))
        .body(Body::new(body));
    let (head, body) = channel.oneshot(request.unwrap()).await.unwrap().into_parts();
    match Status::from_header_map(&head.headers) {
        Some(status) => status,
        None => Status::from_header_map(body.collect().await.unwrap().trailers().unwrap()).unwrap(),
    }
}
