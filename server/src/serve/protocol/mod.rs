//! The protocols in which a call can be made: gRPC, and Connect with JSON or binary messages.
//!
//! The pipeline and the services know only gRPC. A Connect call is translated at three points: its
//! message once the caller is known, each answer before its memory is counted, and its status last.

mod request;
mod response;

use std::time::Duration;

use http::{
    HeaderMap, HeaderName, HeaderValue, Method as Verb, Request, Response, StatusCode, Version,
    header::{ALLOW, CONTENT_TYPE},
};
use tonic::body::Body;

pub use self::response::{error_response, not_found};
use super::deadline;
use crate::rpc::{errors::MALFORMED, methods::Method};

#[derive(Clone, Copy, PartialEq)]
pub enum Protocol {
    Grpc,
    /// Connect, with a bare message in each direction.
    Unary(Codec),
    /// Connect, with messages framed as gRPC frames them.
    Streaming(Codec),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Codec {
    Json,
    Proto,
}

/// Why a request is in none of the protocols that its method takes.
pub enum Unsupported {
    Verb { allowed: &'static str },
    ContentType { accepted: &'static str },
    GrpcOverHttp1,
    ConnectVersion,
}

impl Protocol {
    /// What a request's content type names.
    pub fn named_in(headers: &HeaderMap) -> Option<Self> {
        let content_type = headers.get(CONTENT_TYPE)?.as_bytes();
        let media_type = content_type.split(|&byte| byte == b';').next()?.trim_ascii_end();
        let is = |name: &str| media_type.eq_ignore_ascii_case(name.as_bytes());
        if is(Self::Grpc.content_type()) || media_type.starts_with(b"application/grpc+") {
            return Some(Self::Grpc);
        }
        let connect = [Codec::Json, Codec::Proto].map(|it| [Self::Unary(it), Self::Streaming(it)]);
        connect.into_iter().flatten().find(|protocol| is(protocol.content_type()))
    }

    /// The protocol of a request for `method` that is not gRPC over HTTP/2.
    pub fn connect(request: &Request<Body>, method: &Method) -> Result<Self, Unsupported> {
        let (headers, streams) = (request.headers(), method.descriptor.is_server_streaming());
        if headers.get("connect-protocol-version").is_some_and(|version| version != "1") {
            return Err(Unsupported::ConnectVersion);
        }
        let takes_get = !method.writes && !streams;
        let named = match *request.method() {
            Verb::POST => Self::named_in(headers),
            Verb::GET if takes_get => request::codec_in_query(request.uri()).map(Self::Unary),
            _ if takes_get => return Err(Unsupported::Verb { allowed: "GET, POST" }),
            _ => return Err(Unsupported::Verb { allowed: "POST" }),
        };
        let accepted = match (named, streams) {
            (Some(protocol @ Self::Unary(_)), false)
            | (Some(protocol @ Self::Streaming(_)), true) => return Ok(protocol),
            (Some(Self::Grpc), _) => return Err(Unsupported::GrpcOverHttp1),
            (_, false) => "application/json, application/proto",
            (_, true) => "application/connect+json, application/connect+proto",
        };
        Err(Unsupported::ContentType { accepted })
    }

    /// Over HTTP/1.1, a caller might never see the trailers that hold its status.
    pub fn is_grpc(request: &Request<Body>) -> bool {
        request.version() == Version::HTTP_2
            && Self::named_in(request.headers()) == Some(Self::Grpc)
    }

    /// A malformed header sets no deadline.
    pub fn timeout(self, headers: &HeaderMap) -> Option<Duration> {
        if self == Self::Grpc {
            return deadline::timeout(headers);
        }
        headers.get("connect-timeout-ms")?.to_str().ok()?.parse().ok().map(Duration::from_millis)
    }

    fn is_json(self) -> bool {
        matches!(self, Self::Unary(Codec::Json) | Self::Streaming(Codec::Json))
    }

    fn content_type(self) -> &'static str {
        match self {
            Self::Grpc => "application/grpc",
            Self::Unary(Codec::Json) => "application/json",
            Self::Unary(Codec::Proto) => "application/proto",
            Self::Streaming(Codec::Json) => "application/connect+json",
            Self::Streaming(Codec::Proto) => "application/connect+proto",
        }
    }
}

impl Unsupported {
    pub fn into_response(self) -> Response<Body> {
        let (status, fault, header) = match self {
            Self::Verb { allowed } => (
                StatusCode::METHOD_NOT_ALLOWED,
                format!("this method takes only {allowed}"),
                Some((ALLOW, allowed)),
            ),
            Self::ContentType { accepted } => (
                StatusCode::UNSUPPORTED_MEDIA_TYPE,
                format!("the content-type of this method is one of {accepted}"),
                Some((HeaderName::from_static("accept-post"), accepted)),
            ),
            Self::GrpcOverHttp1 => {
                (StatusCode::HTTP_VERSION_NOT_SUPPORTED, "gRPC needs HTTP/2".into(), None)
            }
            Self::ConnectVersion => {
                (StatusCode::BAD_REQUEST, "connect-protocol-version must be 1".into(), None)
            }
        };
        let mut response = error_response(MALFORMED.because(fault).into());
        *response.status_mut() = status;
        let header = header.map(|(name, value)| (name, HeaderValue::from_static(value)));
        response.headers_mut().extend(header);
        response
    }
}
