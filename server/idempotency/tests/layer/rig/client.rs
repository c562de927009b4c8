//! Sends gRPC as plain HTTP/2, so that tests choose every byte and see every header.

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{HeaderMap, HeaderValue};
use http_body_util::{BodyExt, Full};
use prost::Message;
use tokio::task::JoinHandle;
use tonic::{Code, Status, body::Body, transport::Channel};
use tonic_types::StatusExt;
use tower::ServiceExt;

use super::{Note, Receipt, in_time};

pub fn frame(flag: u8, message: &[u8]) -> Vec<u8> {
    [&[flag][..], &(message.len() as u32).to_be_bytes(), message].concat()
}

/// A request. Awaiting it sends it.
#[derive(Clone)]
#[must_use]
pub struct Call {
    channel: Channel,
    request: http::Request<Bytes>,
}

impl Call {
    pub fn new(channel: Channel, path: &str) -> Self {
        let request = http::Request::post(path).body(Bytes::new()).unwrap();
        Self { channel, request }.header("content-type", "application/grpc")
    }

    pub fn header(mut self, name: &'static str, value: impl AsRef<[u8]>) -> Self {
        self.request.headers_mut().append(name, HeaderValue::from_bytes(value.as_ref()).unwrap());
        self
    }

    pub fn body(mut self, body: Vec<u8>) -> Self {
        *self.request.body_mut() = body.into();
        self
    }

    pub fn text(self, text: &str) -> Self {
        self.body(frame(0, &Note { text: text.into(), tags: vec![] }.encode_to_vec()))
    }

    /// Marks it as a stock client marks a retry.
    pub fn announced(self) -> Self {
        self.header("grpc-previous-rpc-attempts", "1")
    }

    pub async fn http_status(mut self, content_type: &'static str) -> u16 {
        self.request.headers_mut().insert("content-type", HeaderValue::from_static(content_type));
        let request = self.request.map(|body| Body::new(Full::new(body)));
        self.channel.oneshot(request).await.unwrap().status().as_u16()
    }

    pub fn spawn(self) -> JoinHandle<Answer> {
        tokio::spawn(self.into_future())
    }
}

impl IntoFuture for Call {
    type Output = Answer;
    type IntoFuture = BoxFuture<'static, Answer>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(in_time("an answer", async move {
            let request = self.request.map(|body| Body::new(Full::new(body)));
            let (head, body) = self.channel.oneshot(request).await.unwrap().into_parts();
            let body = body.collect().await.unwrap();
            let mut headers = head.headers;
            headers.remove("date");
            let replayed = headers.remove("idempotent-replayed").is_some_and(|v| v == "true");
            let trailers = body.trailers().cloned();
            Answer { replayed, headers, trailers, body: body.to_bytes() }
        }))
    }
}

/// Everything that came back, but for the date.
#[derive(Clone, Debug, PartialEq)]
pub struct Answer {
    pub replayed: bool,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub trailers: Option<HeaderMap>,
}

impl Answer {
    pub fn status(&self) -> Status {
        Status::from_header_map(self.trailers.as_ref().unwrap_or(&self.headers)).unwrap()
    }

    pub fn code(&self) -> Code {
        self.status().code()
    }

    #[track_caller]
    pub fn id(&self) -> i64 {
        assert_eq!(self.code(), Code::Ok, "{:?}", self.status());
        Receipt::decode(&self.body[5..]).unwrap().id
    }

    /// What a replay of this answer must be.
    pub fn as_replay(&self) -> Self {
        Self { replayed: true, ..self.clone() }
    }

    pub fn is_final_refusal(&self) -> bool {
        self.headers.get("grpc-retry-pushback-ms").is_some_and(|pushback| pushback == "-1")
    }

    #[track_caller]
    pub fn assert_executed(&self) {
        assert!(self.id() > 0 && !self.replayed, "{self:?}");
    }

    /// Also checks that the error is Trailers-Only.
    #[track_caller]
    pub fn assert_error(&self, code: Code, reason: &str) {
        let status = self.status();
        let found = status.get_details_error_info().map(|info| info.reason);
        assert_eq!((status.code(), found.as_deref()), (code, Some(reason)), "{status:?}");
        assert!(self.body.is_empty() && self.trailers.is_none(), "{self:?}");
    }
}
