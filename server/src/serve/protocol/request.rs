//! Reads a request's message, and gives it the form that it would have in gRPC.

use std::borrow::Cow;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use bytes::BufMut;
use http::{
    HeaderMap, HeaderName, HeaderValue, Method as Verb, Uri,
    header::{CONTENT_ENCODING, CONTENT_LENGTH},
    request::Parts,
};
use http_body_util::{BodyExt, Full};
use onceward_idempotency::grpc::Frame;
use tonic::{Status, body::Body};

use super::{
    Codec, Protocol,
    response::{PREFIX, prefixed},
};
use crate::rpc::{
    errors::{MALFORMED, TOO_LARGE},
    json,
    methods::Method,
};

const MAX_REQUEST_BYTES: usize = 4 << 20;

impl Protocol {
    /// Stops as soon as the message is known to be too large, or `allow` refuses its size.
    pub async fn read(
        self,
        method: &Method,
        head: &Parts,
        body: Body,
        allow: impl FnMut(usize) -> Result<(), Status>,
    ) -> Result<Frame, Status> {
        match self {
            Self::Grpc => Frame::read(&head.headers, body, MAX_REQUEST_BYTES, allow).await,
            _ => Box::pin(self.read_connect(method, head, body, allow)).await,
        }
    }

    async fn read_connect(
        self,
        method: &Method,
        head: &Parts,
        body: Body,
        mut allow: impl FnMut(usize) -> Result<(), Status>,
    ) -> Result<Frame, Status> {
        let (encoding, body) = if let Self::Streaming(_) = self {
            (head.headers.get("connect-content-encoding").cloned(), body)
        } else if head.method == Verb::GET {
            let encoding = parameter(&head.uri, "compression").and_then(|name| name.parse().ok());
            let body = framed(message_in_query(&head.uri)?, encoding.as_ref());
            (encoding, body)
        } else {
            let encoding = head.headers.get(CONTENT_ENCODING);
            let body = framed(collect(&head.headers, body, &mut allow).await?, encoding);
            (encoding.cloned(), body)
        };
        let encoding = encoding.map(|name| (HeaderName::from_static("grpc-encoding"), name));
        let frame =
            Frame::read(&HeaderMap::from_iter(encoding), body, MAX_REQUEST_BYTES, allow).await?;

        let message = frame.message();
        if !self.is_json() || message.is_empty() {
            return Ok(frame);
        }
        let message = json::parse(&method.input, &message)?;
        check_size(message.len()).map(|()| Frame::new(&message))
    }
}

/// A bare message, after room for a prefix.
async fn collect(
    headers: &HeaderMap,
    mut body: Body,
    allow: &mut impl FnMut(usize) -> Result<(), Status>,
) -> Result<Vec<u8>, Status> {
    let declared = headers.get(CONTENT_LENGTH).and_then(|it| it.to_str().ok()?.parse().ok());
    let declared = declared.unwrap_or(0);
    let mut admit = |length| check_size(length).and_then(|()| allow(length));
    admit(declared)?;
    let mut message = Vec::with_capacity(PREFIX + declared);
    message.put_bytes(0, PREFIX);
    while let Some(frame) = body.frame().await {
        let frame = frame.map_err(|_| MALFORMED.because("the request's body is cut or damaged"))?;
        let data = frame.into_data().unwrap_or_default();
        admit(message.len() - PREFIX + data.len())?;
        message.put(data);
    }
    Ok(message)
}

/// Like [`collect`], for a GET.
fn message_in_query(uri: &Uri) -> Result<Vec<u8>, Status> {
    let (text, mut message) = (parameter(uri, "message").unwrap_or_default(), vec![0; PREFIX]);
    if parameter(uri, "base64").is_some_and(|value| value == "1") {
        let bytes = BASE64.decode(text.trim_end_matches('='));
        message.put_slice(&bytes.map_err(|_| MALFORMED.because("the message is not base64url"))?);
    } else {
        message.put_slice(text.as_bytes());
    }
    Ok(message)
}

/// An empty message is never compressed.
fn framed(message: Vec<u8>, encoding: Option<&HeaderValue>) -> Body {
    let is_compressed = message.len() > PREFIX && encoding.is_some_and(|name| name != "identity");
    Body::new(Full::new(prefixed(is_compressed.into(), message)))
}

fn check_size(length: usize) -> Result<(), Status> {
    if length > MAX_REQUEST_BYTES {
        let limit = format!("a request may have at most {MAX_REQUEST_BYTES} bytes");
        return Err(TOO_LARGE.because(limit).into());
    }
    Ok(())
}

/// JSON, unless the query says otherwise.
pub(super) fn codec_in_query(uri: &Uri) -> Option<Codec> {
    match parameter(uri, "encoding").as_deref() {
        None | Some("json") => Some(Codec::Json),
        Some("proto") => Some(Codec::Proto),
        Some(_) => None,
    }
}

fn parameter<'a>(uri: &'a Uri, name: &str) -> Option<Cow<'a, str>> {
    let mut parameters = url::form_urlencoded::parse(uri.query()?.as_bytes());
    parameters.find(|(found, _)| found == name).map(|(_, value)| value)
}
