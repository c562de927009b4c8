//! What a failed call says about its effect.

use http::{HeaderMap, StatusCode};

use super::objects::Problem;

/// A call that did not return its object. The text is safe to log and to show to a caller.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// The request was understood and turned down, with this code. Repeating it will not help.
    #[error("the provider refused the request ({0})")]
    Refused(String),
    /// The key is bound to a server error. It will never say more, and the effect may have happened.
    #[error("the provider replays a server error")]
    ReplayedServerError,
    /// This call, or an earlier one under its key, may or may not have had its effect.
    #[error("{0}")]
    Unknown(String),
}

/// Codes that come with a 4xx status, but speak of another request's work rather than of this one.
const INCONCLUSIVE: [&str; 4] =
    ["idempotency_key_in_use", "lock_timeout", "payment_intent_unexpected_state", "rate_limit"];

impl Error {
    pub(super) fn from_answer(
        status: StatusCode,
        headers: &HeaderMap,
        error: Option<Problem>,
    ) -> Self {
        // Without an error object the answer may be a proxy's, and then it proves nothing.
        let Some(error) = error else {
            return Self::Unknown(format!("the provider answered {status}"));
        };
        let says = |name, value| headers.get(name).is_some_and(|found| found == value);
        let conclusive = error.kind != "idempotency_error"
            && !error.code.as_deref().is_some_and(|code| INCONCLUSIVE.contains(&code))
            && !says("stripe-should-retry", "true");
        match status.as_u16() {
            400 | 402 | 404 if conclusive => Self::Refused(error.cause()),
            401 | 403 => {
                Self::Unknown(format!("the provider answered {status}: check --stripe-key"))
            }
            500 if says("idempotent-replayed", "true") => Self::ReplayedServerError,
            _ => Self::Unknown(format!("the provider answered {status} ({})", error.cause())),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn read(status: u16, header: Option<&'static str>, error: Value) -> Error {
        let headers = header.map(|name| (name.parse().unwrap(), "true".parse().unwrap()));
        let body = json!({ "error": error }).to_string();
        let status = StatusCode::from_u16(status).unwrap();
        Error::from_answer(status, &headers.into_iter().collect(), Problem::parse(body.as_bytes()))
    }

    fn invalid(code: &str) -> Value {
        json!({ "type": "invalid_request_error", "code": code })
    }

    #[test]
    fn a_refusal_carries_its_most_specific_code() {
        let declined =
            json!({ "type": "card_error", "code": "card_declined", "decline_code": "lost_card" });
        assert_eq!(read(402, None, declined), Error::Refused("lost_card".to_owned()));
        let missing = read(400, None, invalid("resource_missing"));
        assert_eq!(missing, Error::Refused("resource_missing".to_owned()));
    }

    #[test]
    fn answers_that_say_nothing_of_earlier_attempts_are_unknown() {
        for (status, header, error) in [
            (400, None, json!({ "type": "idempotency_error" })),
            (400, None, invalid("payment_intent_unexpected_state")),
            (400, None, invalid("rate_limit")),
            (400, Some("stripe-should-retry"), invalid("other")),
            (400, None, json!("a proxy's complaint")),
            (401, None, invalid("api_key_expired")),
            (403, None, invalid("other")),
            (404, None, Value::Null),
            (409, None, invalid("idempotency_key_in_use")),
            (429, None, invalid("lock_timeout")),
            (500, None, json!({ "type": "api_error" })),
            (503, None, json!({ "type": "api_error" })),
        ] {
            let read = read(status, header, error.clone());
            assert!(matches!(read, Error::Unknown(_)), "{status} {error} was read as {read:?}");
        }
    }

    #[test]
    fn a_replayed_server_error_is_told_from_a_first_one() {
        let error = json!({ "type": "api_error" });
        assert_eq!(read(500, Some("idempotent-replayed"), error), Error::ReplayedServerError);
    }

    #[test]
    fn the_providers_message_is_never_repeated() {
        let error = json!({ "type": "invalid_request_error", "message": "No such pm_private" });
        for status in [400, 401, 409, 500] {
            assert!(!read(status, None, error.clone()).to_string().contains("pm_private"));
        }
    }
}
