//! One call, and what its answer means by the rules that the API documents.

use std::time::SystemTime;

use http_body_util::{BodyExt, Full};
use onceward_api::v1::*;
use prost::Message;
use tonic::{Code, Status, body::Body, transport::Channel};
use tower::ServiceExt;

use super::{
    endpoint::Endpoint,
    history::{Answer, Operation},
    json,
};
use crate::harness::{Refusal, frame_message};

/// The reasons that a fault excuses. An error of the network has none.
const PASSING: [&str; 7] = [
    "",
    "ANSWER_DROPPED",
    "DATABASE_UNAVAILABLE",
    "OVERLOADED",
    "PAYMENT_UNSETTLED",
    "REQUEST_IN_PROGRESS",
    "REQUEST_UNFINISHED",
];

pub enum Heard {
    Final(Answer),
    /// The outcome is still open.
    Nothing,
    /// The payment waits for a customer, who never comes.
    Challenge,
    /// SettleKey cannot tell, since the key may have expired.
    TooOld,
}

/// How a call ended, if not with a response. The default is an error of the network.
#[derive(Default)]
pub struct Failure {
    pub code: i32,
    pub reason: String,
    pub message: String,
    pub is_recorded: bool,
}

pub struct Call {
    pub method: &'static str,
    pub headers: Vec<(&'static str, String)>,
    pub request: Vec<u8>,
}

/// One client's connection to one server.
#[derive(Clone)]
pub struct Link {
    channel: Channel,
    /// `None` for gRPC.
    json: Option<reqwest::Client>,
    url: String,
    authorization: String,
    is_0_1_0: bool,
}

impl Link {
    pub fn new(endpoint: &Endpoint, token: &str) -> Self {
        Self {
            channel: Channel::from_shared(endpoint.url.clone()).unwrap().connect_lazy(),
            json: None,
            url: endpoint.url.clone(),
            authorization: format!("Bearer {token}"),
            is_0_1_0: endpoint.is_0_1_0,
        }
    }

    pub fn with_json(&self, client: &reqwest::Client) -> Self {
        Self { json: Some(client.clone()), ..self.clone() }
    }

    /// A new connection, on which the server can send only a byte more than has been read.
    pub fn with_tiny_window(&self) -> Self {
        let endpoint = Channel::from_shared(self.url.clone()).unwrap();
        Self { channel: endpoint.initial_stream_window_size(1).connect_lazy(), ..self.clone() }
    }

    /// Sends an operation's write. A repeat that is `announced` takes another path through the server.
    pub async fn send(&self, operation: &Operation, announced: bool) -> Heard {
        let mut call = Call::of(operation);
        call.headers.extend(announced.then(|| ("grpc-previous-rpc-attempts", "1".into())));
        match self.call(call).await {
            Ok(response) => Heard::Final(Answer::Done(response)),
            Err(failure) => self.meaning(failure),
        }
    }

    /// Asks SettleKey about an operation that was not sent before `since`.
    pub async fn settle(&self, operation: &Operation, since: SystemTime) -> Heard {
        let key = operation.key.number.to_string();
        let request = SettleKeyRequest { key, first_sent_time: Some(since.into()) };
        let key = match self.call(Call::new("KeyService/SettleKey", &request)).await {
            Ok(key) => Key::decode(&*key).unwrap(),
            Err(failure) => return self.meaning(failure),
        };
        Heard::Final(match (key.state(), key.response, key.status) {
            (KeyState::Running, ..) => return Heard::Nothing,
            (KeyState::Void, ..) => Answer::Void,
            (KeyState::Finished, Some(response), _) => Answer::Done(response.value),
            (KeyState::Finished, None, Some(status)) if status.code == 0 => Answer::Erased,
            (KeyState::Finished, None, Some(status)) => {
                let details = status.encode_to_vec().into();
                let status = Status::with_details(Code::from(status.code), status.message, details);
                Failure::from(status).into_refusal()
            }
            other => Answer::Wrong(format!("SettleKey answered {other:?}")),
        })
    }

    /// Sends a gRPC call, and returns when the head of its answer has come.
    pub async fn open(&self, call: Call) -> Option<http::Response<Body>> {
        let mut request = http::Request::post(format!("/onceward.v1.{}", call.method))
            .header("content-type", "application/grpc")
            .header("te", "trailers")
            .header("authorization", &self.authorization);
        for (name, value) in call.headers {
            request = request.header(name, value);
        }
        let request = request.body(Body::new(Full::new(frame_message(&call.request)))).unwrap();
        self.channel.clone().oneshot(request).await.ok()
    }

    async fn call(&self, call: Call) -> Result<Vec<u8>, Failure> {
        if let Some(client) = &self.json {
            return Box::pin(json::call(client, &self.url, &self.authorization, call)).await;
        }
        let (head, body) = self.open(call).await.ok_or_else(Failure::default)?.into_parts();
        let body = body.collect().await.map_err(|_| Failure::default())?;
        let status = Status::from_header_map(body.trailers().unwrap_or(&head.headers));
        match status.ok_or_else(Failure::default)? {
            // Five bytes of framing come before the message.
            status if status.code() == Code::Ok => Ok(body.to_bytes()[5..].to_vec()),
            status => Err(status.into()),
        }
    }

    fn meaning(&self, failure: Failure) -> Heard {
        match &*failure.reason {
            "IDEMPOTENCY_KEY_VOID" => Heard::Final(Answer::Void),
            "ANSWER_ERASED" => Heard::Final(Answer::Erased),
            "KEY_TOO_OLD" => Heard::TooOld,
            _ if failure.is_recorded => Heard::Final(failure.into_refusal()),
            "PAYMENT_ACTION_REQUIRED" => Heard::Challenge,
            // The database tells 0.1.0 to upgrade, and a newer server then takes the call.
            "INTERNAL" if self.is_0_1_0 => Heard::Nothing,
            reason if PASSING.contains(&reason) => Heard::Nothing,
            reason => Heard::Final(Answer::Wrong(format!("{reason}: {}", failure.message))),
        }
    }
}

impl Call {
    pub fn new(method: &'static str, request: &impl Message) -> Self {
        Self { method, headers: Vec::new(), request: request.encode_to_vec() }
    }

    pub fn of(operation: &Operation) -> Self {
        Self {
            method: operation.write.method(),
            headers: vec![("idempotency-key", operation.key.number.to_string())],
            request: operation.write.request(operation.mark()),
        }
    }
}

impl Failure {
    fn into_refusal(self) -> Answer {
        Answer::Refused { code: self.code, reason: self.reason, message: self.message }
    }
}

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        Self {
            code: status.code().into(),
            reason: status.reason(),
            message: status.message().to_owned(),
            is_recorded: status
                .metadata()
                .get("grpc-retry-pushback-ms")
                .is_some_and(|ms| ms == "-1"),
        }
    }
}
