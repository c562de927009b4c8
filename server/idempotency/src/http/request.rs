//! A request as it is fingerprinted, stored at a checkpoint, and given to its handler.

use axum::{
    body::Body,
    extract::{FromRequestParts, OriginalUri},
};
use bytes::Bytes;
use http::{HeaderMap, Request, Uri, header, request::Parts};
use prost::Message;

use crate::{
    engine::{Claim, Fingerprint, Slot},
    error::Error,
    headers::Metadata,
    reasons::internal,
};

/// Fails with 500, and logs why, if the layer is not in front of the route.
impl<S: Sync, E> FromRequestParts<S> for Claim<E> {
    type Rejection = Error;

    async fn from_request_parts(head: &mut Parts, _: &S) -> Result<Self, Error> {
        Slot::claim_from_request(head.extensions.remove())
    }
}

#[derive(Message)]
pub(super) struct StoredRequest {
    #[prost(string, tag = "1")]
    method: String,
    /// The path and the query.
    #[prost(string, tag = "2")]
    target: String,
    #[prost(bytes = "bytes", tag = "3")]
    body: Bytes,
    /// Only those that say how to read the body. Others may hold credentials.
    #[prost(bytes = "vec", tag = "4")]
    headers: Vec<u8>,
}

impl StoredRequest {
    pub fn new(head: &Parts, body: Bytes) -> Self {
        let kept = [header::CONTENT_TYPE, header::CONTENT_ENCODING].into_iter();
        let headers: HeaderMap =
            kept.filter_map(|name| Some((name.clone(), head.headers.get(name)?.clone()))).collect();
        let headers = Metadata { headers, ..Metadata::default() }.encode();
        Self { method: head.method.to_string(), target: target(&head.uri).into(), body, headers }
    }

    /// The request for recovery to send.
    pub fn restore(stored: Bytes) -> Result<Request<Body>, Error> {
        let damaged = || internal("the request of a checkpoint is damaged");
        let stored = Self::decode(stored).map_err(|_| damaged())?;
        let request = Request::builder().method(&*stored.method).uri(stored.target);
        let mut request = request.body(stored.body.into()).map_err(|_| damaged())?;
        *request.headers_mut() = Metadata::decode(&stored.headers)?.headers;
        Ok(request)
    }
}

pub(super) fn fingerprint(name: &str, head: &Parts, body: &[u8]) -> Fingerprint {
    // A nested router sees its paths without their prefix.
    let uri = head.extensions.get::<OriginalUri>().map_or(&head.uri, |original| &original.0);
    Fingerprint::of_bytes(&format!("{name}\0{} {}", head.method, target(uri)), body)
}

fn target(uri: &Uri) -> &str {
    uri.path_and_query().map_or("/", |target| target.as_str())
}
