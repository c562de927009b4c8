//! The one error type of the engine, which each front end turns into its own kind of answer.

use std::{borrow::Cow, fmt, sync::Arc, time::Duration};

/// The kinds of error, with the names and numbers of `google.rpc.Code`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[expect(missing_docs, reason = "they mean what gRPC's codes mean")]
pub enum Code {
    Cancelled = 1,
    Unknown,
    InvalidArgument,
    DeadlineExceeded,
    NotFound,
    AlreadyExists,
    PermissionDenied,
    ResourceExhausted,
    FailedPrecondition,
    Aborted,
    OutOfRange,
    Unimplemented,
    Internal,
    Unavailable,
    DataLoss,
    Unauthenticated,
}

impl Code {
    pub(crate) fn numbered(number: i32) -> Self {
        use Code::*;
        #[rustfmt::skip]
        let all = [
            Cancelled, Unknown, InvalidArgument, DeadlineExceeded, NotFound, AlreadyExists,
            PermissionDenied, ResourceExhausted, FailedPrecondition, Aborted, OutOfRange,
            Unimplemented, Internal, Unavailable, DataLoss, Unauthenticated,
        ];
        all.into_iter().find(|&code| code as i32 == number).unwrap_or(Unknown)
    }
}

/// An entry of an error catalogue: a code, and a stable name for programs to match on.
///
/// ```
/// use onceward_idempotency::{Code::FailedPrecondition, Reason};
///
/// const NO_FUNDS: Reason = Reason(FailedPrecondition, "NO_FUNDS");
///
/// let error = NO_FUNDS.because("the wallet has too little money").with("cents", 30);
/// assert!(error.is(NO_FUNDS));
/// assert_eq!(error.metadata("cents"), Some("30"));
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Reason(pub Code, pub &'static str);

impl Reason {
    /// An error with this reason and a message for people.
    pub fn because(self, message: impl Into<String>) -> Error {
        let mut error = Error::new(self.0, message);
        error.0.reason = self.1.into();
        error
    }
}

/// Why a write did not succeed.
///
/// An error is a *refusal* if its code is `NotFound`, `AlreadyExists`, `FailedPrecondition`,
/// `OutOfRange` or `Aborted`, and it does not say [when to retry](Self::retry_after). A refusal is
/// recorded, and is final for its key. Any other error leaves the key usable.
///
/// `?` turns a [`sqlx::Error`] into one, and one into a tonic `Status` or an axum response.
#[derive(Clone, Debug)]
#[must_use]
pub struct Error(pub(crate) Box<Details>);

#[derive(Clone, Debug)]
pub(crate) struct Details {
    pub code: Code,
    /// Empty if it has none.
    pub reason: Cow<'static, str>,
    pub message: String,
    pub metadata: Vec<(String, String)>,
    pub field: Option<String>,
    pub retry_after: Option<Duration>,
    pub finality: Finality,
    pub conflict: Option<Conflict>,
    /// The database's error, or the answer of a front end's handler that this error stands for.
    pub source: Option<Arc<dyn std::error::Error + Send + Sync>>,
}

/// What an error says about its key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Finality {
    NotRecorded,
    Recorded,
    /// The work has passed a checkpoint, and will go on.
    Unfinished,
}

/// A clash with another transaction, after which the same work may well succeed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Conflict {
    #[error("a serialization failure or a deadlock")]
    Serialization,
    #[error("a lock timeout")]
    LockTimeout,
}

impl Error {
    /// An error with no reason.
    pub fn new(code: Code, message: impl Into<String>) -> Self {
        Self(Box::new(Details {
            code,
            reason: "".into(),
            message: message.into(),
            metadata: Vec::new(),
            field: None,
            retry_after: None,
            finality: Finality::NotRecorded,
            conflict: None,
            source: None,
        }))
    }

    /// Adds a value that the caller needs for its next step.
    pub fn with(mut self, name: &str, value: impl ToString) -> Self {
        self.0.metadata.push((name.to_owned(), value.to_string()));
        self
    }

    /// Names the request's field at fault.
    pub fn in_field(mut self, field: impl Into<String>) -> Self {
        self.0.field = Some(field.into());
        self
    }

    /// Says when to retry. Such an error is never recorded.
    pub fn retry_after(mut self, delay: Duration) -> Self {
        self.0.retry_after = Some(delay);
        self
    }

    /// The kind of error.
    pub fn code(&self) -> Code {
        self.0.code
    }

    /// Whether it has this reason.
    pub fn is(&self, reason: Reason) -> bool {
        self.0.reason == reason.1
    }

    /// The message for people.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// A value that was added by [`with`](Self::with).
    pub fn metadata(&self, name: &str) -> Option<&str> {
        self.0.metadata.iter().find(|entry| entry.0 == name).map(|entry| &*entry.1)
    }

    /// Whether this is the key's recorded answer, which every repeat gets too.
    pub fn is_final(&self) -> bool {
        self.0.finality == Finality::Recorded
    }

    /// Whether sending the write again under the same key may help, as after a lost connection.
    pub fn is_transient(&self) -> bool {
        use Code::*;
        self.0.retry_after.is_some()
            || self.0.finality == Finality::Unfinished
            || matches!(self.0.code, Cancelled | DeadlineExceeded | Unavailable)
    }

    /// Whether it must be recorded: it depends on the data, so a delayed copy of the request could
    /// otherwise succeed after the caller was told no.
    pub(crate) fn is_refusal(&self) -> bool {
        use Code::*;
        matches!(self.0.code, NotFound | AlreadyExists | FailedPrecondition | OutOfRange | Aborted)
            && self.0.retry_after.is_none()
    }

    pub(crate) fn marked(mut self, finality: Finality) -> Self {
        self.0.finality = finality;
        self
    }

    pub(crate) fn caused_by(
        mut self,
        source: impl std::error::Error + Send + Sync + 'static,
    ) -> Self {
        self.0.source = Some(Arc::new(source));
        self
    }

    pub(crate) fn cause<T: std::error::Error + 'static>(&self) -> Option<&T> {
        self.0.source.as_ref()?.downcast_ref()
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_ref().map(|source| &**source as _)
    }
}
