//! Between the engine's errors and gRPC statuses.

use std::{collections::HashMap, error::Error as _, sync::Arc, time::Duration};

use prost::Message;
use tonic::{
    Status,
    metadata::{MetadataMap, MetadataValue},
};
use tonic_types::{ErrorDetails, StatusExt};

use crate::{
    error::{Code, Conflict, Error, Finality},
    reasons::ANSWER_ERASED,
};

const PUSHBACK: &str = "grpc-retry-pushback-ms";

/// Logs a database error, and turns it into a status that shows the caller no SQL.
///
/// A transient error, such as a lost connection or a timeout, becomes `UNAVAILABLE`. The rest becomes
/// `INTERNAL`. Neither is recorded, so the key stays usable. A handler that returns this for a
/// serialization failure or a deadlock is run again.
pub fn database_error(error: sqlx::Error) -> Status {
    Error::from(error).into()
}

/// A reason becomes `google.rpc.ErrorInfo`, a field `BadRequest`, and a time to retry both
/// `RetryInfo` and gRPC's pushback.
impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let (finality, conflict) = (error.0.finality, error.0.conflict);
        let is_erased_success = error.is(ANSWER_ERASED);
        let mut status = error.cause::<Status>().cloned().unwrap_or_else(|| describe(error));
        if let Some(conflict) = conflict {
            status.set_source(Arc::new(conflict));
        }
        match finality {
            Finality::Recorded if is_erased_success => forbid_retries(status),
            Finality::Recorded => mark_final(status),
            _ => status,
        }
    }
}

/// Converting back gives the same status.
impl From<Status> for Error {
    fn from(status: Status) -> Self {
        let mut error = Error::new(Code::numbered(status.code() as i32), status.message());
        error.0.retry_after =
            pushback(&status).and_then(|ms| ms.try_into().ok()).map(Duration::from_millis);
        error.0.conflict = conflict(&status);
        if let Some(info) = status.get_details_error_info() {
            (error.0.reason, error.0.metadata) =
                (info.reason.into(), info.metadata.into_iter().collect());
        }
        error.caused_by(status)
    }
}

pub(super) fn conflict(status: &Status) -> Option<Conflict> {
    status.source()?.downcast_ref().copied()
}

fn pushback(status: &Status) -> Option<i64> {
    status.metadata().get(PUSHBACK)?.to_str().ok()?.parse().ok()
}

fn describe(Error(error): Error) -> Status {
    let code = tonic::Code::from_i32(error.code as i32);
    let mut details = ErrorDetails::new();
    if !error.reason.is_empty() {
        details.set_error_info(error.reason, "onceward", HashMap::from_iter(error.metadata));
    }
    if let Some(field) = error.field {
        details.add_bad_request_violation(field, &error.message);
    }
    let mut metadata = MetadataMap::new();
    if let Some(delay) = error.retry_after {
        details.set_retry_info(Some(delay));
        metadata.insert(PUSHBACK, (delay.as_millis() as u64).into());
    }
    Status::with_error_details_and_metadata(code, error.message, details, metadata)
}

/// Tells people and retrying clients that a refusal is final.
pub(super) fn mark_final(status: Status) -> Status {
    let message =
        format!("{} (final for this key; trying again takes a new one)", status.message());
    // Standard details repeat the message, and some clients insist that the two agree. Details of
    // another type may decode as them by chance, and must stay as they are.
    let details = match tonic_types::Status::decode(status.details()) {
        Ok(details)
            if (details.code, &*details.message) == (status.code() as i32, status.message()) =>
        {
            tonic_types::Status { message: message.clone(), ..details }.encode_to_vec()
        }
        _ => status.details().to_vec(),
    };
    let metadata = status.metadata().clone();
    forbid_retries(Status::with_details_and_metadata(
        status.code(),
        message,
        details.into(),
        metadata,
    ))
}

fn forbid_retries(mut status: Status) -> Status {
    status.metadata_mut().insert(PUSHBACK, MetadataValue::from_static("-1"));
    status
}

/// For an error that is not recorded. The handler may have passed on another service's refusal.
pub(super) fn allow_retries(mut status: Status) -> Status {
    if pushback(&status).is_some_and(i64::is_negative) {
        status.metadata_mut().remove(PUSHBACK);
    }
    status
}
