//! How a request ended, on the wire and in the database.

use std::time::Duration;

use axum::{
    body::{Body, to_bytes},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use http::{
    HeaderMap, HeaderValue, StatusCode,
    header::{CONTENT_TYPE, RETRY_AFTER},
};
use serde_json::{Map, json};

use crate::{
    engine::{Answer, Ending},
    error::{Code, Error, Finality},
    headers::{self, Metadata},
    reasons::{KEY_REUSED, TOO_LARGE, internal},
    store::keys::Outcome,
};

/// A whole response.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the handler answered {status}")]
struct Buffered {
    status: StatusCode,
    headers: HeaderMap,
    body: Bytes,
}

impl Buffered {
    fn record(self, code: i16) -> Outcome {
        let Self { status, headers, body } = self;
        let metadata = Metadata { headers, http_status: status.as_u16(), ..Metadata::default() };
        Outcome { code, body, metadata: metadata.encode() }
    }

    fn replay(outcome: Outcome) -> Result<Self, Error> {
        let Metadata { headers, http_status, .. } = Metadata::decode(&outcome.metadata)?;
        let status = StatusCode::from_u16(http_status)
            .map_err(|_| internal("a recorded answer has no HTTP status"))?;
        Ok(Self { status, headers, body: outcome.body })
    }

    /// The handler's own response if the error stands for one, and otherwise problem details.
    fn describe(error: &Error) -> Self {
        if let Some(response) = error.cause::<Self>() {
            return response.clone();
        }
        let status = status_of(error);
        let metadata = Map::from_iter(
            error.0.metadata.iter().map(|(name, value)| (name.clone(), json!(value))),
        );
        let mut problem = json!({
            "title": status.canonical_reason(),
            "status": status.as_u16(),
            "detail": error.message(),
            "metadata": metadata,
        });
        if !error.0.reason.is_empty() {
            problem["reason"] = json!(error.0.reason);
        }
        if let Some(field) = &error.0.field {
            problem["field"] = json!(field);
        }
        let mut headers = HeaderMap::from_iter([(
            CONTENT_TYPE,
            HeaderValue::from_static("application/problem+json"),
        )]);
        if let Some(delay) = error.0.retry_after {
            headers.insert(RETRY_AFTER, (delay.as_millis().div_ceil(1000) as u64).into());
        }
        Self { status, headers, body: problem.to_string().into() }
    }

    fn into_response(self) -> Response {
        let mut response = Response::new(Body::from(self.body));
        (*response.status_mut(), *response.headers_mut()) = (self.status, self.headers);
        response
    }
}

/// Problem details, with the status that `google.rpc.Code` documents for the error's code.
impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let mut response = Buffered::describe(&self).into_response();
        response.extensions_mut().insert(self);
        response
    }
}

fn status_of(error: &Error) -> StatusCode {
    use Code::*;
    match error.code() {
        _ if error.is(KEY_REUSED) => StatusCode::UNPROCESSABLE_ENTITY,
        _ if error.is(TOO_LARGE) => StatusCode::PAYLOAD_TOO_LARGE,
        InvalidArgument | FailedPrecondition | OutOfRange => StatusCode::BAD_REQUEST,
        Unauthenticated => StatusCode::UNAUTHORIZED,
        PermissionDenied => StatusCode::FORBIDDEN,
        NotFound => StatusCode::NOT_FOUND,
        AlreadyExists | Aborted => StatusCode::CONFLICT,
        ResourceExhausted => StatusCode::TOO_MANY_REQUESTS,
        Unimplemented => StatusCode::NOT_IMPLEMENTED,
        Unavailable => StatusCode::SERVICE_UNAVAILABLE,
        DeadlineExceeded => StatusCode::GATEWAY_TIMEOUT,
        Cancelled | Unknown | Internal | DataLoss => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

/// Reads a handler's whole response, of at most `limit` bytes.
pub(super) async fn read(response: Response, limit: usize) -> Ending {
    let (mut head, body) = response.into_parts();
    let unread =
        |error| internal(&format!("could not record a response of up to {limit} bytes: {error}"));
    let body = to_bytes(body, limit).await.map_err(unread)?;
    let response = Buffered { status: head.status, headers: head.headers, body };
    let code = match head.status.as_u16() {
        // These ask for the same request at another address.
        307 | 308 => Code::Unavailable,
        ..=399 => return Ok(response.record(0)),
        401 => Code::Unauthenticated,
        403 => Code::PermissionDenied,
        429 => Code::ResourceExhausted,
        // These are about headers and limits, which a retry may mend without changing the request.
        405 | 413 | 415 => Code::InvalidArgument,
        408 | 425 | 500.. => Code::Unavailable,
        _ => Code::FailedPrecondition,
    };
    let mut error =
        head.extensions.remove().unwrap_or_else(|| Error::new(code, response.to_string()));
    if response.headers.contains_key(RETRY_AFTER) {
        error = error.retry_after(Duration::ZERO);
    }
    Err(error.caused_by(response))
}

pub(super) fn record_refusal(refusal: Error) -> Outcome {
    Buffered::describe(&refusal).record(refusal.code() as i16)
}

/// The answer as its caller sees it, marked as a replay or as final.
pub(super) fn present(answer: Answer) -> Response {
    let is_replay = answer.is_replay();
    let recorded = answer.result.and_then(|outcome| {
        let finality = (outcome.code != 0).then_some(Finality::Recorded);
        Ok((Buffered::replay(outcome)?, finality))
    });
    let (mut response, finality) =
        recorded.unwrap_or_else(|error| (Buffered::describe(&error), Some(error.0.finality)));
    headers::mark(&mut response.headers, is_replay, finality);
    response.into_response()
}
