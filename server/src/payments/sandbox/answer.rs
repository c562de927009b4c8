//! Answers in Stripe's shape.

use std::sync::LazyLock;

use axum::{
    Json,
    response::{IntoResponse, Response},
};
use http::StatusCode;
use onceward_support::FaultLog;
use serde_json::{Value, json};

static DATABASE_ERRORS: LazyLock<FaultLog> = LazyLock::new(FaultLog::default);

/// A status and a JSON body.
///
/// A write returns `Ok` for an answer that its key keeps, refusals included. `Err` is for a request
/// that never began to run, which Stripe does not remember either.
pub struct Answer {
    pub status: StatusCode,
    pub body: Value,
}

impl Answer {
    pub fn ok(body: Value) -> Self {
        Self { status: StatusCode::OK, body }
    }

    pub fn error(status: StatusCode, error: Value) -> Self {
        Self { status, body: json!({ "error": error }) }
    }

    pub fn invalid(code: &str, message: &str) -> Self {
        let error = json!({ "type": "invalid_request_error", "code": code, "message": message });
        Self::error(StatusCode::BAD_REQUEST, error)
    }

    pub fn not_found(what: &str) -> Self {
        Self::invalid("resource_missing", &format!("There is no such {what}."))
            .with_status(StatusCode::NOT_FOUND)
    }

    pub fn with_status(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }
}

impl From<sqlx::Error> for Answer {
    fn from(error: sqlx::Error) -> Self {
        if DATABASE_ERRORS.failed() {
            tracing::warn!(%error, "the sandbox cannot use its database");
        }
        let error = json!({ "type": "api_error", "message": "The database is unavailable." });
        Self::error(StatusCode::SERVICE_UNAVAILABLE, error)
    }
}

impl IntoResponse for Answer {
    fn into_response(self) -> Response {
        if self.status.is_success() {
            DATABASE_ERRORS.succeeded();
        }
        (self.status, Json(self.body)).into_response()
    }
}
