//! How a request ended, on the wire and in the database.

use bytes::Bytes;
use futures_util::stream;
use http::{HeaderMap, HeaderName, HeaderValue, header::CONTENT_TYPE};
use http_body::Frame;
use http_body_util::{BodyExt, StreamBody};
use prost::Message;
use tonic::{
    Code, Status,
    body::Body,
    metadata::{GRPC_CONTENT_TYPE, MetadataMap, MetadataValue},
};

use crate::{error::internal, frame};

pub(crate) const PUSHBACK: &str = "grpc-retry-pushback-ms";
const REPLAYED: HeaderName = HeaderName::from_static("idempotent-replayed");

pub(crate) type Outcome = Result<Reply, Status>;

/// A successful response.
#[derive(Clone, Default)]
pub(crate) struct Reply {
    pub message: Bytes,
    headers: HeaderMap,
    trailers: HeaderMap,
}

impl Reply {
    pub fn new(message: &impl Message) -> Self {
        Self { message: message.encode_to_vec().into(), ..Self::default() }
    }
}

/// Whether an error depends on state, so that a delayed copy of the request might not meet it.
/// Such an error is final, and is recorded like a response. One that says when to retry is not,
/// and `REQUEST_IN_PROGRESS` from this layer or another service's is such a one.
pub(crate) fn is_refusal(status: &Status) -> bool {
    use Code::*;
    matches!(status.code(), NotFound | AlreadyExists | FailedPrecondition | OutOfRange | Aborted)
        && status.metadata().get(PUSHBACK).is_none_or(|delay| delay.as_bytes().starts_with(b"-"))
}

/// Tells people and retrying clients that a refusal is final.
pub(crate) fn mark_final(status: Status) -> Status {
    let message =
        format!("{} (final for this key; trying again takes a new one)", status.message());
    // Standard details repeat the message, and some clients insist that the two agree. Details of
    // another type may decode as them by chance, and must stay as they are.
    let details = match tonic_types::Status::decode(status.details()) {
        Ok(details)
            if (details.code, &*details.message) == (status.code() as i32, status.message()) =>
        {
            tonic_types::Status { message: message.clone(), ..details }.encode_to_vec()
        }
        _ => status.details().to_vec(),
    };
    let mut metadata = status.metadata().clone();
    metadata.insert(PUSHBACK, MetadataValue::from_static("-1"));
    Status::with_details_and_metadata(status.code(), message, details.into(), metadata)
}

/// Reads a handler's whole response. Its status may be in the headers or the trailers.
pub(crate) async fn from_http(response: http::Response<Body>) -> Outcome {
    let (head, body) = response.into_parts();
    let body = body.collect().await?;
    let mut headers = head.headers;
    let mut trailers = body.trailers().cloned().unwrap_or_default();
    headers.remove(CONTENT_TYPE);
    headers.remove(http::header::CONTENT_LENGTH);

    if trailers.remove(Status::GRPC_STATUS).is_some_and(|code| code == "0") {
        let framed = body.to_bytes();
        return match framed.first() {
            Some(0) if framed.len() >= frame::PREFIX => {
                Ok(Reply { message: framed.slice(frame::PREFIX..), headers, trailers })
            }
            _ => Err(internal("a handler answered OK without an uncompressed message")),
        };
    }
    headers.extend(body.trailers().cloned().unwrap_or_default());
    let status = Status::from_header_map(&headers).filter(|status| status.code() != Code::Ok);
    Err(status.unwrap_or_else(|| internal("a handler's answer was not a unary gRPC response")))
}

/// An error goes out as Trailers-Only, the one form that stock clients retry.
pub(crate) fn into_http(outcome: Outcome, replayed: bool) -> http::Response<Body> {
    let mut response = match outcome {
        Err(status) => status.into_http(),
        Ok(Reply { message, mut headers, mut trailers }) => {
            headers.insert(CONTENT_TYPE, GRPC_CONTENT_TYPE);
            trailers.insert(Status::GRPC_STATUS, HeaderValue::from_static("0"));
            // A body of known size would get a content-length, at which proxies drop the trailers.
            let frames = [Frame::data(frame::write(&message)), Frame::trailers(trailers)];
            let body = StreamBody::new(stream::iter(frames.map(Ok::<_, Status>)));
            let mut response = http::Response::new(Body::new(body));
            *response.headers_mut() = headers;
            response
        }
    };
    if replayed {
        response.headers_mut().insert(REPLAYED, HeaderValue::from_static("true"));
    } else {
        // The handler may have passed on the metadata of another service's replay.
        response.headers_mut().remove(REPLAYED);
    }
    response
}

/// An outcome as the columns of `keys` hold it.
pub(crate) struct Columns<'a> {
    pub code: i16,
    pub body: &'a [u8],
    pub metadata: Option<Vec<u8>>,
}

impl<'a> Columns<'a> {
    pub fn new(outcome: &'a Outcome) -> Self {
        let (code, body, metadata) = match outcome {
            Ok(reply) => {
                let (headers, trailers) = (entries(&reply.headers), entries(&reply.trailers));
                (Code::Ok, &*reply.message, Metadata { message: String::new(), headers, trailers })
            }
            Err(status) => {
                let (message, trailers) = (status.message().into(), status.metadata().as_ref());
                let metadata = Metadata { message, headers: vec![], trailers: entries(trailers) };
                (status.code(), status.details(), metadata)
            }
        };
        let metadata = Some(metadata.encode_to_vec()).filter(|bytes| !bytes.is_empty());
        Self { code: code as i16, body, metadata }
    }

    pub fn into_outcome(self) -> Result<Outcome, sqlx::error::BoxDynError> {
        let metadata = Metadata::decode(self.metadata.as_deref().unwrap_or_default())?;
        let (headers, trailers) = (header_map(metadata.headers)?, header_map(metadata.trailers)?);
        let body = Bytes::copy_from_slice(self.body);
        Ok(match Code::from_i32(self.code.into()) {
            Code::Ok => Ok(Reply { message: body, headers, trailers }),
            code => {
                let trailers = MetadataMap::from_headers(trailers);
                Err(Status::with_details_and_metadata(code, metadata.message, body, trailers))
            }
        })
    }
}

/// The stored form of the `metadata` column.
#[derive(Message)]
struct Metadata {
    #[prost(string, tag = "1")]
    message: String,
    #[prost(message, repeated, tag = "2")]
    headers: Vec<Entry>,
    #[prost(message, repeated, tag = "3")]
    trailers: Vec<Entry>,
}

#[derive(Message)]
struct Entry {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(bytes = "vec", tag = "2")]
    value: Vec<u8>,
}

fn entries(headers: &HeaderMap) -> Vec<Entry> {
    let entry = |(name, value): (&HeaderName, &HeaderValue)| Entry {
        name: name.to_string(),
        value: value.as_bytes().into(),
    };
    headers.iter().map(entry).collect()
}

fn header_map(entries: Vec<Entry>) -> Result<HeaderMap, http::Error> {
    let header = |entry: Entry| Ok((HeaderName::try_from(entry.name)?, entry.value.try_into()?));
    entries.into_iter().map(header).collect()
}
