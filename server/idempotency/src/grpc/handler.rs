//! Calls the services inside the layer.

use std::convert::Infallible;

use http::{Method, Request, Response, Version, header, request::Parts};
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
        Ok(Slot::claim(request.extensions_mut().remove())?)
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

/// Sends a call that has no message, which tonic turns away before any handler with `INTERNAL`.
/// Returns the status if something else turned it away first, such as an interceptor.
pub(super) async fn objection(services: Services, head: Parts) -> Option<Status> {
    let Ok(response) = services.oneshot(Request::from_parts(head, Body::empty())).await;
    Status::from_header_map(response.headers()).filter(|status| status.code() != Code::Internal)
}

/// The head of a call that has no metadata.
pub(super) fn bare_head(path: &str) -> Parts {
    let request = Request::builder().method(Method::POST).version(Version::HTTP_2).uri(path);
    let request = request.header(header::CONTENT_TYPE, GRPC_CONTENT_TYPE).body(());
    request.expect("protobuf names make a valid path").into_parts().0
}
