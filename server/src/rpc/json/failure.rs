//! An error in JSON: Connect's fields, and beside them what a caller needs to decide on a retry.

use std::{collections::BTreeMap, time::Duration};

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD as BASE64};
use prost::Message;
use prost_reflect::DynamicMessage;
use serde::Serialize;
use tonic::{Code, Status};
use tonic_types::StatusExt;

use crate::rpc::descriptors::DESCRIPTORS;

/// For an error that does not say how long to wait.
const DEFAULT_WAIT: Duration = Duration::from_secs(1);

#[derive(Serialize)]
pub struct Failure {
    pub code: &'static str,
    pub message: String,
    pub reason: String,
    pub metadata: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
    /// Whether it is no use to send the same request again.
    #[serde(rename = "final")]
    pub is_final: bool,
    /// Whether this is the key's answer, which settles every earlier attempt too.
    #[serde(rename = "recorded")]
    pub is_recorded: bool,
    details: Vec<Detail>,
    /// `None` if it is final.
    #[serde(skip)]
    pub retry_after: Option<Duration>,
    #[serde(skip)]
    pub http_status: u16,
}

#[derive(Serialize)]
struct Detail {
    r#type: String,
    value: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    debug: Option<DynamicMessage>,
}

impl Failure {
    pub fn of(status: &Status) -> Self {
        let header = |name| status.metadata().get(name).and_then(|value| value.to_str().ok());
        let pushback = header("grpc-retry-pushback-ms").and_then(|ms| ms.parse::<i64>().ok());
        let retry_after = match pushback {
            Some(ms) => ms.try_into().ok().map(Duration::from_millis),
            None => {
                let is_unfinished = header("idempotency-outcome") == Some("unfinished");
                (is_unfinished || is_transient(status.code())).then_some(DEFAULT_WAIT)
            }
        };
        let (code, http_status) = connect_code(status.code());
        let info = status.get_details_error_info();
        let (reason, metadata) = info.map(|info| (info.reason, info.metadata)).unwrap_or_default();
        let violations = status.get_details_bad_request().map(|it| it.field_violations);
        let details = tonic_types::Status::decode(status.details()).unwrap_or_default().details;
        Self {
            code,
            message: status.message().to_owned(),
            reason,
            metadata: metadata.into_iter().collect(),
            field: violations.into_iter().flatten().next().map(|violation| violation.field),
            is_final: retry_after.is_none(),
            is_recorded: pushback.is_some_and(i64::is_negative),
            details: details.iter().map(Detail::new).collect(),
            retry_after,
            http_status,
        }
    }
}

impl Detail {
    fn new(any: &prost_types::Any) -> Self {
        let name = any.type_url.rsplit('/').next().unwrap_or_default();
        let schema = DESCRIPTORS.get_message_by_name(name);
        let debug = schema.and_then(|schema| DynamicMessage::decode(schema, &*any.value).ok());
        Self { r#type: name.to_owned(), value: BASE64.encode(&any.value), debug }
    }
}

/// Whether an error with this code may be gone at the next attempt.
fn is_transient(code: Code) -> bool {
    use Code::*;
    matches!(code, Cancelled | Unknown | DeadlineExceeded | Internal | Unavailable)
}

/// A code's name and HTTP status in the Connect protocol.
fn connect_code(code: Code) -> (&'static str, u16) {
    match code {
        Code::Cancelled => ("canceled", 499),
        Code::Ok | Code::Unknown => ("unknown", 500),
        Code::InvalidArgument => ("invalid_argument", 400),
        Code::DeadlineExceeded => ("deadline_exceeded", 504),
        Code::NotFound => ("not_found", 404),
        Code::AlreadyExists => ("already_exists", 409),
        Code::PermissionDenied => ("permission_denied", 403),
        Code::ResourceExhausted => ("resource_exhausted", 429),
        Code::FailedPrecondition => ("failed_precondition", 400),
        Code::Aborted => ("aborted", 409),
        Code::OutOfRange => ("out_of_range", 400),
        Code::Unimplemented => ("unimplemented", 501),
        Code::Internal => ("internal", 500),
        Code::Unavailable => ("unavailable", 503),
        Code::DataLoss => ("data_loss", 500),
        Code::Unauthenticated => ("unauthenticated", 401),
    }
}
