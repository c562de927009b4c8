//! What a failed attempt says about its effect, and about trying again.

use std::{collections::HashMap, error::Error, io, iter, time::Duration};

use tonic::{Code, ConnectError, Status, TimeoutExpired};
use tonic_types::{ErrorDetails, ErrorInfo, StatusExt};

const DOMAIN: &str = "onceward";

/// What one attempt did.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Effect {
    /// The status is the key's recorded outcome, which settles every earlier attempt too.
    Recorded,
    /// This attempt did nothing. That says nothing of earlier ones.
    Nothing,
    /// The write may have happened, or yet may.
    Unknown,
}

#[derive(Debug, PartialEq)]
pub(crate) struct Verdict {
    pub effect: Effect,
    /// The least wait before a retry, or `None` if a retry would not help.
    pub retry_after: Option<Duration>,
}

impl Verdict {
    pub(crate) fn of(status: &Status) -> Self {
        let at_once = |retry: bool| retry.then_some(Duration::ZERO);

        if causes(status).any(|cause| cause.is::<ConnectError>()) {
            // A network's faults are I/O errors, and transient. TLS reports its own, such as an
            // untrusted certificate, as invalid data or not as I/O errors at all.
            let is_transient = causes(status)
                .find_map(|cause| cause.downcast_ref::<io::Error>())
                .is_some_and(|error| error.kind() != io::ErrorKind::InvalidData);
            return Self { effect: Effect::Nothing, retry_after: at_once(is_transient) };
        }
        // Only a status made on this side has a source: the connection broke, under whatever code.
        if status.source().is_some() {
            return Self { effect: Effect::Unknown, retry_after: at_once(true) };
        }

        let info = error_info(status);
        let reason = info.as_ref().map(|info| info.reason.as_str());
        let pushback = pushback_ms(status);
        let outcome = status.metadata().get("idempotency-outcome");
        let effect = match (status.code(), reason) {
            _ if outcome.is_some_and(|outcome| outcome == "recorded") => Effect::Recorded,
            _ if outcome.is_some() => Effect::Unknown,
            // A proxy may forbid retries too, but only the server has our reasons.
            (_, Some(_)) if pushback.is_some_and(i64::is_negative) => Effect::Recorded,
            (_, Some("OVERLOADED")) => Effect::Nothing,
            (Code::InvalidArgument | Code::Unauthenticated | Code::PermissionDenied, _)
            | (Code::Unimplemented, _)
            | (Code::ResourceExhausted, Some(_)) => Effect::Nothing,
            _ => Effect::Unknown,
        };
        let retry_after = match (pushback, status.code()) {
            (Some(ms), _) => u64::try_from(ms).ok().map(Duration::from_millis),
            (None, Code::Unavailable | Code::DeadlineExceeded | Code::Cancelled) => at_once(true),
            // With a reason it is the server's own fault, and would happen again. Without, it is
            // an answer that was cut short.
            (None, Code::Internal | Code::Unknown) => at_once(reason.is_none()),
            (None, _) => None,
        };
        Self { effect, retry_after }
    }
}

/// The `google.rpc.ErrorInfo` of a status that Onceward made.
fn error_info(status: &Status) -> Option<ErrorInfo> {
    status.get_details_error_info().filter(|info| info.domain == DOMAIN)
}

/// What the server would answer, for a request that is not even sent.
pub(crate) fn local_error(code: Code, reason: &str, message: impl Into<String>) -> Status {
    let details = ErrorDetails::with_error_info(reason, DOMAIN, HashMap::new());
    Status::with_error_details(code, message, details)
}

/// tonic enforces `grpc-timeout` at both ends, and reports a timeout as CANCELLED.
pub(crate) fn is_timeout(status: &Status) -> bool {
    status.code() == Code::Cancelled && status.message() == TimeoutExpired(()).to_string()
}

/// The errors beneath a status, outermost first.
pub(crate) fn causes(status: &Status) -> impl Iterator<Item = &(dyn Error + 'static)> {
    iter::successors(status.source(), |&cause| cause.source())
}

fn pushback_ms(status: &Status) -> Option<i64> {
    status.metadata().get("grpc-retry-pushback-ms")?.to_str().ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::{Effect::*, *};

    fn verdict(code: Code, reason: Option<&str>, pushback: Option<i64>) -> (Effect, Option<u128>) {
        let details = reason.map_or_else(ErrorDetails::new, |reason| {
            ErrorDetails::with_error_info(reason, DOMAIN, HashMap::new())
        });
        let mut status = Status::with_error_details(code, "", details);
        if let Some(pushback) = pushback {
            status.metadata_mut().insert("grpc-retry-pushback-ms", pushback.into());
        }
        let verdict = Verdict::of(&status);
        (verdict.effect, verdict.retry_after.map(|wait| wait.as_millis()))
    }

    #[test]
    fn the_servers_answers_are_taken_at_their_word() {
        for (code, reason, pushback, expected) in [
            (Code::FailedPrecondition, "OUT_OF_STOCK", Some(-1), (Recorded, None)),
            (Code::FailedPrecondition, "IDEMPOTENCY_KEY_VOID", Some(-1), (Recorded, None)),
            (Code::FailedPrecondition, "PAYMENT_ACTION_REQUIRED", None, (Unknown, None)),
            (Code::Aborted, "ETAG_MISMATCH", Some(-1), (Recorded, None)),
            (Code::Aborted, "REQUEST_IN_PROGRESS", Some(50), (Unknown, Some(50))),
            (Code::Unavailable, "OVERLOADED", Some(70), (Nothing, Some(70))),
            (Code::Unavailable, "DATABASE_UNAVAILABLE", Some(0), (Unknown, Some(0))),
            (Code::Unavailable, "PAYMENT_UNSETTLED", Some(900), (Unknown, Some(900))),
            (Code::InvalidArgument, "INVALID_FIELD", None, (Nothing, None)),
            (Code::Unauthenticated, "UNAUTHENTICATED", None, (Nothing, None)),
            (Code::Internal, "INTERNAL", None, (Unknown, None)),
        ] {
            assert_eq!(verdict(code, Some(reason), pushback), expected, "{reason}");
        }
    }

    #[test]
    fn a_lost_answer_is_retried_under_any_of_its_codes() {
        use Code::{Cancelled, DeadlineExceeded, Internal, Unavailable};
        for code in [Cancelled, DeadlineExceeded, Internal, Unavailable, Code::Unknown] {
            assert_eq!(verdict(code, None, None), (Unknown, Some(0)), "{code}");
        }
    }

    #[test]
    fn the_layers_mark_counts_whatever_the_error() {
        for (mark, expected) in [("recorded", Recorded), ("unfinished", Unknown)] {
            let mut status = Status::permission_denied("an adopter's own error");
            status.metadata_mut().insert("idempotency-outcome", mark.parse().unwrap());
            assert_eq!(Verdict::of(&status).effect, expected);
        }
    }

    #[test]
    fn a_proxy_that_forbids_retries_does_not_settle_the_outcome() {
        assert_eq!(verdict(Code::Unavailable, None, Some(-1)), (Unknown, None));
    }
}
