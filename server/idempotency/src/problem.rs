//! Builds statuses that carry `google.rpc.ErrorInfo`.

use std::{collections::HashMap, time::Duration};

use tonic::{Code, Status, metadata::MetadataMap};
use tonic_types::{ErrorDetails, StatusExt};

use crate::outcome::PUSHBACK;

/// An entry of an error catalogue: a stable name, and the code that goes with it.
#[derive(Clone, Copy, Debug)]
pub struct Reason(pub Code, pub &'static str);

impl Reason {
    /// Starts an error with a message for people.
    pub fn because(self, message: impl Into<String>) -> Problem {
        Problem {
            reason: self,
            message: message.into(),
            facts: Vec::new(),
            field: None,
            retry_after: None,
        }
    }
}

/// An error on its way to becoming a [`Status`].
#[derive(Debug)]
#[must_use]
pub struct Problem {
    reason: Reason,
    message: String,
    facts: Vec<(&'static str, String)>,
    field: Option<String>,
    retry_after: Option<Duration>,
}

impl Problem {
    /// Adds a fact that the caller needs for its next step.
    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.facts.push((name, value.to_string()));
        self
    }

    /// Names the request's field at fault, in `BadRequest`.
    pub fn in_field(mut self, field: impl Into<String>) -> Self {
        self.field = Some(field.into());
        self
    }

    /// Says when to retry, in `RetryInfo` and as gRPC pushback.
    pub fn retry_after(mut self, delay: Duration) -> Self {
        self.retry_after = Some(delay);
        self
    }
}

impl From<Problem> for Status {
    fn from(problem: Problem) -> Self {
        let Reason(code, name) = problem.reason;
        let facts: HashMap<_, _> =
            problem.facts.into_iter().map(|(name, value)| (name.to_owned(), value)).collect();
        let mut details = ErrorDetails::with_error_info(name, "onceward", facts);
        if let Some(field) = problem.field {
            details.add_bad_request_violation(field, &problem.message);
        }
        let mut metadata = MetadataMap::new();
        if let Some(delay) = problem.retry_after {
            details.set_retry_info(Some(delay));
            metadata.insert(PUSHBACK, (delay.as_millis() as u64).into());
        }
        Status::with_error_details_and_metadata(code, problem.message, details, metadata)
    }
}
