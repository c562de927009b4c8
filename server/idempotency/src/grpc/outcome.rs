//! How a call ended, on the wire and in the database.

use futures_util::stream;
use http::{
    HeaderValue,
    header::{CONTENT_LENGTH, CONTENT_TYPE},
};
use http_body_util::{BodyExt, StreamBody};
use tonic::{
    Code, Status,
    body::Body,
    metadata::{GRPC_CONTENT_TYPE, MetadataMap},
};

use super::{
    frame::{self, Frame},
    status::{allow_retries, conflict, mark_final},
};
use crate::{
    engine::{Answer, Ending},
    error::{Error, Finality},
    headers::{self, Metadata},
    reasons::internal,
    store::keys::Outcome,
};

/// Reads a handler's whole response. Its status may be in the headers or the trailers.
pub(super) async fn from_http(response: http::Response<Body>) -> Ending {
    let (head, body) = response.into_parts();
    let body = body.collect().await?;
    let mut headers = head.headers;
    let mut trailers = body.trailers().cloned().unwrap_or_default();
    headers.remove(CONTENT_TYPE);
    headers.remove(CONTENT_LENGTH);

    if trailers.remove(Status::GRPC_STATUS).is_some_and(|code| code == "0") {
        let framed = body.to_bytes();
        if framed.first() != Some(&0) || framed.len() < frame::PREFIX {
            return Err(internal("a handler answered OK without an uncompressed message"));
        }
        let metadata = Metadata { headers, trailers, ..Metadata::default() }.encode();
        return Ok(Outcome { metadata, ..Outcome::success(framed.slice(frame::PREFIX..)) });
    }
    headers.extend(body.trailers().cloned().unwrap_or_default());
    let status = Status::from_header_map(&headers).filter(|status| status.code() != Code::Ok);
    let mut error = status
        .map_or_else(|| internal("a handler's answer was not a unary gRPC response"), Error::from);
    // tonic leaves the handler's own status here, with the source that headers cannot carry.
    error.0.conflict = head.extensions.get().and_then(conflict);
    Err(error)
}

pub(super) fn record_response(response: tonic::Response<impl prost::Message>) -> Outcome {
    let (metadata, message, _) = response.into_parts();
    let metadata = Metadata { headers: metadata.into_headers(), ..Metadata::default() }.encode();
    Outcome { metadata, ..Outcome::success(message.encode_to_vec()) }
}

pub(super) fn record_refusal(refusal: Error) -> Outcome {
    let status = mark_final(refusal.into());
    let (message, trailers) = (status.message().into(), status.metadata().clone().into_headers());
    let metadata = Metadata { message, trailers, ..Metadata::default() }.encode();
    Outcome { code: status.code() as i16, body: status.details().to_vec().into(), metadata }
}

/// The message with its metadata, or the refusal.
pub(super) fn decode(outcome: Outcome) -> Result<Result<(bytes::Bytes, Metadata), Status>, Error> {
    let metadata = Metadata::decode(&outcome.metadata)?;
    Ok(match Code::from_i32(outcome.code.into()) {
        Code::Ok => Ok((outcome.body, metadata)),
        code => {
            let trailers = MetadataMap::from_headers(metadata.trailers);
            Err(Status::with_details_and_metadata(code, metadata.message, outcome.body, trailers))
        }
    })
}

/// The answer as its caller sees it, marked as a replay or as final.
pub(super) fn present(answer: Answer) -> Result<(bytes::Bytes, Metadata), Status> {
    let is_replay = answer.is_replay();
    let (finality, mut status) = match answer.result.and_then(decode) {
        Ok(Ok((message, mut metadata))) => {
            headers::mark(&mut metadata.headers, is_replay, None);
            return Ok((message, metadata));
        }
        Ok(Err(refusal)) => (Finality::Recorded, refusal),
        Err(error) if error.is_final() => (Finality::Recorded, error.into()),
        Err(error) => (error.0.finality, allow_retries(error.into())),
    };
    headers::mark(status.metadata_mut().as_mut(), is_replay, Some(finality));
    Err(status)
}

/// An error goes out as Trailers-Only, the one form that stock clients retry.
pub(super) fn into_http(answer: Answer) -> http::Response<Body> {
    let (message, Metadata { mut headers, mut trailers, .. }) = match present(answer) {
        Ok(reply) => reply,
        Err(status) => return status.into_http(),
    };
    headers.insert(CONTENT_TYPE, GRPC_CONTENT_TYPE);
    trailers.insert(Status::GRPC_STATUS, HeaderValue::from_static("0"));
    // A body of known size would get a content-length, at which proxies drop the trailers.
    let frames = [
        http_body::Frame::data(Frame::new(&message).into_bytes()),
        http_body::Frame::trailers(trailers),
    ];
    let mut response =
        http::Response::new(Body::new(StreamBody::new(stream::iter(frames.map(Ok::<_, Status>)))));
    *response.headers_mut() = headers;
    response
}
