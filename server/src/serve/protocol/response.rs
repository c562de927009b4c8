//! Turns the messages and the status of a gRPC answer into those of the caller's protocol.

use std::collections::BTreeMap;

use bytes::{BufMut, Bytes};
use http::{
    HeaderMap, HeaderValue, Response, StatusCode,
    header::{ACCEPT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE},
};
use http_body::Frame;
use http_body_util::{BodyExt, Full};
use serde::Serialize;
use tonic::{Code, Status, body::Body};

use super::{Codec, Protocol};
use crate::rpc::{
    errors::UNKNOWN_METHOD,
    json::{self, Failure},
    methods::Method,
    paging,
};

/// A byte of flags and a length of four, before each message of gRPC and of a Connect stream.
pub(super) const PREFIX: usize = 5;
const END_OF_STREAM: u8 = 2;

impl Protocol {
    /// One message of an answer as it is sent, from its gRPC frame.
    pub fn encode(self, method: &Method, frame: Bytes) -> Result<Bytes, Status> {
        let print = |mut json: Vec<u8>| {
            json.reserve(frame.len() + frame.len().min(16 << 10));
            json::print(&method.output, &frame[PREFIX..], &mut json)?;
            // Only its length is counted against the client's share.
            json.shrink_to(json.len() + (16 << 10));
            Ok(json)
        };
        match self {
            Self::Grpc | Self::Streaming(Codec::Proto) => Ok(frame),
            Self::Unary(Codec::Proto) => Ok(frame.slice(PREFIX..)),
            Self::Unary(Codec::Json) => print(Vec::new()).map(Bytes::from),
            Self::Streaming(Codec::Json) => print(vec![0; PREFIX]).map(|json| prefixed(0, json)),
        }
    }

    /// The most that one message of a stream takes. Its page is about half as long as a list's, and
    /// JSON writes a control character in six bytes.
    pub fn max_stream_message(self) -> usize {
        if self.is_json() { 4 * paging::MAX_BYTES } else { paging::MAX_BYTES }
    }

    /// Moves the status of a response, whose messages are [encoded](Self::encode) already.
    pub async fn respond(self, response: Response<Body>) -> Response<Body> {
        let (mut head, body) = response.into_parts();
        let body = match (self, Status::from_header_map(&head.headers)) {
            (Self::Streaming(_), Some(status)) => {
                head.headers.clear();
                Body::new(Full::new(end_of_stream(status)))
            }
            (Self::Streaming(_), None) => Body::new(body.map_frame(|frame| {
                let status = frame.trailers_ref().and_then(Status::from_header_map);
                status.map_or(frame, |status| Frame::data(end_of_stream(status)))
            })),
            (_, Some(status)) => return error_response(status),
            // The trailers of a unary answer hold only its status, which is then OK.
            (_, None) => match body.collect().await {
                Ok(body) => Body::new(Full::new(body.to_bytes())),
                Err(status) => return error_response(status),
            },
        };
        head.headers.remove(CONTENT_LENGTH);
        head.headers.insert(CONTENT_TYPE, HeaderValue::from_static(self.content_type()));
        Response::from_parts(head, body)
    }
}

/// An error as Connect answers a unary call with it.
pub fn error_response(status: Status) -> Response<Body> {
    let (failure, mut headers) = describe(status);
    headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    let mut response =
        Response::new(Body::new(Full::new(Bytes::from(to_json(&failure, Vec::new())))));
    *response.status_mut() =
        StatusCode::from_u16(failure.http_status).expect("it has three digits");
    *response.headers_mut() = headers;
    response
}

/// For a path that is neither a method nor a plain route.
pub fn not_found() -> Response<Body> {
    let fault = "there is no such method; a path looks like /onceward.v1.BlogService/ListPosts";
    let mut response = error_response(UNKNOWN_METHOD.because(fault).into());
    *response.status_mut() = StatusCode::NOT_FOUND;
    response
}

fn end_of_stream(status: Status) -> Bytes {
    #[derive(Default, Serialize)]
    struct End<'a> {
        #[serde(skip_serializing_if = "Option::is_none")]
        error: Option<&'a Failure>,
        #[serde(skip_serializing_if = "BTreeMap::is_empty")]
        metadata: BTreeMap<&'a str, [&'a str; 1]>,
    }
    let failed = (status.code() != Code::Ok).then(|| describe(status));
    let end = failed.as_ref().map_or_else(End::default, |(failure, headers)| {
        let texts =
            headers.iter().filter_map(|(name, it)| Some((name.as_str(), [it.to_str().ok()?])));
        End { error: Some(failure), metadata: texts.collect() }
    });
    prefixed(END_OF_STREAM, to_json(&end, vec![0; PREFIX]))
}

/// An error's body and its headers.
fn describe(mut status: Status) -> (Failure, HeaderMap) {
    let failure = Failure::of(&status);
    let mut headers = std::mem::take(status.metadata_mut()).into_headers();
    headers.remove(CONTENT_TYPE);
    headers.remove(CONTENT_LENGTH);
    if let Some(encodings) = headers.remove("grpc-accept-encoding") {
        headers.insert(ACCEPT_ENCODING, encodings);
    }
    if let Some(wait) = failure.retry_after {
        headers.insert(RETRY_AFTER, (wait.as_millis().div_ceil(1000) as u64).into());
    }
    if status.code() == Code::Unauthenticated {
        headers.insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    (failure, headers)
}

fn to_json(value: &impl Serialize, mut buffer: Vec<u8>) -> Vec<u8> {
    serde_json::to_writer(&mut buffer, value).expect("an error is plain data");
    buffer
}

/// Fills in the room that `message` has for a prefix.
pub(super) fn prefixed(flags: u8, mut message: Vec<u8>) -> Bytes {
    let length = message.len() - PREFIX;
    let mut prefix = &mut message[..PREFIX];
    prefix.put_u8(flags);
    prefix.put_u32(length as u32);
    message.into()
}
