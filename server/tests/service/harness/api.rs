//! Clients that send each call exactly once, and show its answer as it came.

use bytes::Bytes;
use http::HeaderMap;
use http_body_util::{BodyExt, Full};
use onceward_api::v1::{
    blog_service_client::BlogServiceClient, key_service_client::KeyServiceClient,
    order_service_client::OrderServiceClient,
};
use tonic::{
    Request, Status,
    body::Body,
    metadata::AsciiMetadataValue,
    service::{Interceptor, interceptor::InterceptedService},
    transport::Channel,
};
use tonic_types::StatusExt;
use tower::ServiceExt;

/// One connection and one token. A call without a key gets a new one.
#[derive(Clone)]
pub struct Api {
    pub channel: Channel,
    bearer: Bearer,
}

#[derive(Clone)]
pub struct Bearer(AsciiMetadataValue);

impl Interceptor for Bearer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        let metadata = request.metadata_mut();
        metadata.insert("authorization", self.0.clone());
        let key = uuid::Uuid::now_v7().to_string().parse().unwrap();
        metadata.entry("idempotency-key").unwrap().or_insert(key);
        Ok(request)
    }
}

/// An answer as it was on the wire, less its date.
#[derive(Debug, PartialEq)]
pub struct Raw {
    pub headers: HeaderMap,
    pub body: Bytes,
    pub trailers: HeaderMap,
}

impl Raw {
    pub fn status(&self) -> Status {
        let status = Status::from_header_map(&self.headers);
        status.or_else(|| Status::from_header_map(&self.trailers)).expect("a status")
    }
}

impl Api {
    pub fn new(url: &str, token: &str) -> Self {
        let channel = Channel::from_shared(url.to_owned()).unwrap().connect_lazy();
        Self { channel, bearer: Bearer(format!("Bearer {token}").parse().unwrap()) }
    }

    pub fn blog(&self) -> BlogServiceClient<InterceptedService<Channel, Bearer>> {
        BlogServiceClient::with_interceptor(self.channel.clone(), self.bearer.clone())
    }

    pub fn shop(&self) -> OrderServiceClient<InterceptedService<Channel, Bearer>> {
        OrderServiceClient::with_interceptor(self.channel.clone(), self.bearer.clone())
    }

    pub fn keys(&self) -> KeyServiceClient<InterceptedService<Channel, Bearer>> {
        KeyServiceClient::with_interceptor(self.channel.clone(), self.bearer.clone())
    }

    /// Sends an encoded message to a method such as `OrderService/CreateOrder`, with no key unless
    /// `headers` has one.
    pub async fn raw(&self, method: &str, headers: &[(&str, &str)], message: &[u8]) -> Raw {
        self.raw_frame(method, headers, frame_message(message)).await
    }

    pub async fn raw_frame(&self, method: &str, headers: &[(&str, &str)], frame: Bytes) -> Raw {
        let mut request = http::Request::post(format!("/onceward.v1.{method}"))
            .header("content-type", "application/grpc")
            .header("te", "trailers")
            .header("authorization", self.bearer.0.as_bytes());
        for &(name, value) in headers {
            request = request.header(name, value);
        }
        let request = request.body(Body::new(Full::new(frame))).unwrap();
        let (mut head, body) = self.channel.clone().oneshot(request).await.unwrap().into_parts();
        head.headers.remove("date");
        let body = body.collect().await.unwrap_or_default();
        let trailers = body.trailers().cloned().unwrap_or_default();
        Raw { headers: head.headers, body: body.to_bytes(), trailers }
    }
}

pub fn keyed<T>(key: &str, message: T) -> Request<T> {
    let mut request = Request::new(message);
    request.metadata_mut().insert("idempotency-key", key.parse().unwrap());
    request
}

/// The details of an error, or of a result that must be one.
pub trait Refusal {
    fn status(&self) -> &Status;

    fn reason(&self) -> String {
        self.status().get_details_error_info().map(|info| info.reason).unwrap_or_default()
    }

    fn fact(&self, name: &str) -> String {
        self.status().get_details_error_info().expect("ErrorInfo").metadata[name].clone()
    }

    /// The field that an `INVALID_FIELD` names.
    fn field(&self) -> String {
        let details = self.status().get_details_bad_request();
        details.unwrap_or_else(|| panic!("{:?}", self.status())).field_violations[0].field.clone()
    }
}

impl Refusal for Status {
    fn status(&self) -> &Status {
        self
    }
}

impl<T: std::fmt::Debug> Refusal for Result<T, Status> {
    fn status(&self) -> &Status {
        self.as_ref().expect_err("the call must fail")
    }
}

pub fn frame_message(message: &[u8]) -> Bytes {
    onceward_idempotency::grpc::Frame::new(message).into_bytes()
}
