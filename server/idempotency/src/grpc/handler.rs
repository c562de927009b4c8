//! Calls the services inside the layer.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::Poll,
};

use bytes::Bytes;
use futures_util::stream;
use http::{Method, Request, Response, Version, header, request::Parts};
use http_body_util::StreamBody;
use tonic::{Code, Status, body::Body, metadata::GRPC_CONTENT_TYPE};
use tower::{ServiceExt, util::BoxCloneSyncService};

use super::{
    frame::{self, Frame},
    outcome,
};
use crate::engine::{self, Ending, Slot};

/// A tonic handler's hold on its key and its transaction: an [`engine::Claim`], which documents
/// its methods, whose errors are statuses.
pub type Claim = engine::Claim<Status>;

impl<E> engine::Claim<E> {
    /// Takes the claim that the gRPC layer put in a request.
    ///
    /// Fails with `INTERNAL`, and logs why, if the layer is not in front of the method, if the
    /// method is marked as a read, or if the claim was taken already.
    pub fn take<T>(request: &mut tonic::Request<T>) -> Result<Self, Status> {
        Ok(Slot::claim_from_request(request.extensions_mut().remove())?)
    }
}

pub(super) type Services = BoxCloneSyncService<Request<Body>, Response<Body>, Infallible>;

pub(super) async fn call(services: Services, mut head: Parts, frame: Frame, slot: Slot) -> Ending {
    // The request is decompressed already, and the response is recorded plain so that any retry
    // can read it.
    head.headers.remove(frame::ENCODING);
    head.headers.remove(frame::ACCEPT_ENCODING);
    head.headers.remove(header::CONTENT_LENGTH);
    head.extensions.insert(slot);
    let Ok(response) = services.oneshot(Request::from_parts(head, frame.into_body())).await;
    outcome::from_http(response).await
}

/// Sends a call that has no message, and so reaches no handler. If it is answered before anything
/// has asked for its body, something has turned it away, such as an interceptor.
pub(super) async fn rejection_of_empty_call(services: Services, head: Parts) -> Option<Status> {
    let was_read = Arc::new(AtomicBool::new(false));
    let reading = was_read.clone();
    let body = StreamBody::new(stream::poll_fn(move |_| {
        reading.store(true, Relaxed);
        Poll::Ready(None::<Result<http_body::Frame<Bytes>, Status>>)
    }));
    let Ok(response) = services.oneshot(Request::from_parts(head, Body::new(body))).await;
    if was_read.load(Relaxed) {
        return None;
    }
    // gRPC's own mapping of HTTP statuses.
    let code = match response.status().as_u16() {
        401 => Code::Unauthenticated,
        403 => Code::PermissionDenied,
        404 => Code::Unimplemented,
        429 | 502..=504 => Code::Unavailable,
        _ => Code::Unknown,
    };
    let status =
        Status::from_header_map(response.headers()).filter(|status| status.code() != Code::Ok);
    Some(
        status.unwrap_or_else(|| {
            Status::new(code, format!("the call got HTTP {}", response.status()))
        }),
    )
}

/// The head of a call that has no metadata.
pub(super) fn bare_head(path: &str) -> Parts {
    let request = Request::builder().method(Method::POST).version(Version::HTTP_2).uri(path);
    let request = request.header(header::CONTENT_TYPE, GRPC_CONTENT_TYPE).body(());
    request.expect("protobuf names make a valid path").into_parts().0
}
