//! The errors that the engine and its front ends answer with.

use std::time::Duration;

use crate::error::{Code, Error, Finality, Reason};

/// A write came without a key.
pub const KEY_MISSING: Reason = Reason(Code::InvalidArgument, "IDEMPOTENCY_KEY_MISSING");
/// A key is not 1 to 255 printable ASCII characters.
pub const KEY_INVALID: Reason = Reason(Code::InvalidArgument, "IDEMPOTENCY_KEY_INVALID");
/// The key belongs to a different request.
pub const KEY_REUSED: Reason = Reason(Code::InvalidArgument, "IDEMPOTENCY_KEY_REUSED");
/// The key was settled before any request used it.
pub const KEY_VOID: Reason = Reason(Code::FailedPrecondition, "IDEMPOTENCY_KEY_VOID");
/// An unknown key cannot be settled, because it may have expired.
pub const KEY_TOO_OLD: Reason = Reason(Code::FailedPrecondition, "KEY_TOO_OLD");
/// The write succeeded earlier, and its answer has been erased since.
pub const ANSWER_ERASED: Reason = Reason(Code::AlreadyExists, "ANSWER_ERASED");
/// Another attempt has the key just now.
pub const IN_PROGRESS: Reason = Reason(Code::Aborted, "REQUEST_IN_PROGRESS");
/// The write failed after a checkpoint, and will be resumed.
pub const UNFINISHED: Reason = Reason(Code::Unavailable, "REQUEST_UNFINISHED");
/// A request is over a limit.
pub const TOO_LARGE: Reason = Reason(Code::ResourceExhausted, "REQUEST_TOO_LARGE");
/// A request is compressed with something other than gzip.
pub const UNKNOWN_ENCODING: Reason = Reason(Code::Unimplemented, "UNKNOWN_ENCODING");
/// A field of the request is not acceptable.
pub const INVALID_FIELD: Reason = Reason(Code::InvalidArgument, "INVALID_FIELD");
/// The request is not a message of its method's type.
pub const MALFORMED: Reason = Reason(Code::InvalidArgument, "MALFORMED_REQUEST");
/// The server has no such method.
pub const UNKNOWN_METHOD: Reason = Reason(Code::Unimplemented, "UNKNOWN_METHOD");
/// The database cannot be used just now.
pub const DATABASE_UNAVAILABLE: Reason = Reason(Code::Unavailable, "DATABASE_UNAVAILABLE");
/// A fault of the server's own.
pub const INTERNAL: Reason = Reason(Code::Internal, "INTERNAL");

pub(crate) const RETRY_AFTER: Duration = Duration::from_millis(250);

pub(crate) fn in_progress() -> Error {
    IN_PROGRESS
        .because("a request with this idempotency key is still running; retry with the same key")
        .retry_after(RETRY_AFTER)
}

/// Logs a fault in the server's code, and tells the caller no more than that there was one.
pub(crate) fn internal(fault: &str) -> Error {
    tracing::error!("{fault}");
    server_failed().caused_by(std::io::Error::other(fault))
}

pub(crate) fn server_failed() -> Error {
    INTERNAL.because("the server failed; its log has the cause")
}

/// The error of work that has passed a checkpoint. Callers take some codes to mean that nothing
/// happened, and would send the write again under a new key, so those are replaced.
pub(crate) fn unfinished(cause: Error) -> Error {
    use Code::*;
    let error = match cause.code() {
        InvalidArgument | Unauthenticated | PermissionDenied | Unimplemented
        | ResourceExhausted => {
            let message = format!("the write has begun, so retry with the same key: {cause}");
            UNFINISHED.because(message).retry_after(Duration::from_secs(1))
        }
        _ => cause,
    };
    error.marked(Finality::Unfinished)
}
