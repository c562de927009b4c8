//! Why a call failed, and what is known of its effect.

use std::{fmt, time::SystemTime};

use tonic::{Code, Status};
use tonic_types::{ErrorInfo, StatusExt};

use crate::verdict;

/// A call that was refused, or on which the client gave up.
///
/// Its text names the cause and, if the outcome of a write is unknown, the key.
#[derive(Clone, Debug)]
pub struct Error(Box<Failure>);

#[derive(Clone, Debug)]
struct Failure {
    status: Status,
    info: Option<ErrorInfo>,
    key: Option<String>,
    first_sent_time: SystemTime,
    in_doubt: bool,
}

impl Error {
    pub(crate) fn new(
        status: Status,
        key: Option<&str>,
        first_sent_time: SystemTime,
        in_doubt: bool,
    ) -> Self {
        let info = status.get_details_error_info();
        let key = key.map(str::to_owned);
        Self(Box::new(Failure { status, info, key, first_sent_time, in_doubt }))
    }

    /// Whether the write may have taken effect, or yet may. Always false for a read.
    ///
    /// Once one attempt's outcome is in doubt, only an outcome that the server recorded ends the
    /// doubt: a later `UNAUTHENTICATED`, say, does not. `PAYMENT_ACTION_REQUIRED` counts as
    /// unknown, since the payment is still open.
    ///
    /// If this is true, do not send the request under a new key. Send it under [the same
    /// key](Self::key), or [settle](crate::Client::settle_key) that. If it is false, this call
    /// changed nothing, unless it [took effect](Self::took_effect). That says nothing of an earlier
    /// call that you made with the same key.
    pub fn outcome_unknown(&self) -> bool {
        self.0.key.is_some() && self.0.in_doubt
    }

    /// Whether the write succeeded earlier, and only its answer is gone: `ANSWER_ERASED`.
    pub fn took_effect(&self) -> bool {
        self.reason() == Some("ANSWER_ERASED")
    }

    /// The idempotency key of a write.
    pub fn key(&self) -> Option<&str> {
        self.0.key.as_deref()
    }

    /// When this call began, as [`settle_key`](crate::Client::settle_key) wants it. If you used the
    /// key in an earlier call too, settle it with that call's time.
    pub fn first_sent_time(&self) -> SystemTime {
        self.0.first_sent_time
    }

    /// Whether this refusal was recorded earlier, and is now repeated.
    pub fn replayed(&self) -> bool {
        crate::write::is_replay(self.0.status.metadata())
    }

    /// How the last attempt ended.
    pub fn status(&self) -> &Status {
        &self.0.status
    }

    /// The code of [`status`](Self::status).
    pub fn code(&self) -> Code {
        self.0.status.code()
    }

    /// The server's stable name for the error, such as `OUT_OF_STOCK`. A network fault has none.
    pub fn reason(&self) -> Option<&str> {
        Some(&self.0.info.as_ref()?.reason)
    }

    /// A value that comes with the [reason](Self::reason), such as the `sku` that is out of stock.
    pub fn metadata(&self, name: &str) -> Option<&str> {
        Some(self.0.info.as_ref()?.metadata.get(name)?)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let message = self.0.status.message();
        f.write_str(message)?;
        // The message of a network fault is as vague as "transport error".
        let root_cause = verdict::causes(&self.0.status).last().map(ToString::to_string);
        if let Some(cause) = root_cause.filter(|cause| !message.contains(cause)) {
            write!(f, ": {cause}")?;
        }
        match self.reason() {
            Some(reason) => write!(f, " ({reason})")?,
            None => write!(f, " ({:?})", self.code())?,
        }
        match self.key() {
            Some(key) if self.outcome_unknown() => {
                write!(f, "; the outcome is unknown, so retry or settle the key {key:?}")
            }
            _ => Ok(()),
        }
    }
}

impl std::error::Error for Error {}
