//! The catalogue of errors. The idempotency layer has those that concern keys.

use onceward_idempotency::Code;
pub use onceward_idempotency::{
    Error, Reason, database_error,
    reasons::{
        DATABASE_UNAVAILABLE, INTERNAL, INVALID_FIELD, MALFORMED, TOO_LARGE, UNKNOWN_METHOD,
    },
};

pub const UNAUTHENTICATED: Reason = Reason(Code::Unauthenticated, "UNAUTHENTICATED");
pub const PERMISSION_DENIED: Reason = Reason(Code::PermissionDenied, "PERMISSION_DENIED");
pub const SCOPES_CHANGED: Reason = Reason(Code::Unavailable, "SCOPES_CHANGED");
pub const NOT_FOUND: Reason = Reason(Code::NotFound, "NOT_FOUND");
/// The one `UNAVAILABLE` that promises that this attempt did nothing.
pub const OVERLOADED: Reason = Reason(Code::Unavailable, "OVERLOADED");
pub const ANSWER_DROPPED: Reason = Reason(Code::Unavailable, "ANSWER_DROPPED");
pub const SHUTTING_DOWN: Reason = Reason(Code::Unavailable, "SHUTTING_DOWN");
pub const DEADLINE_EXCEEDED: Reason = Reason(Code::DeadlineExceeded, "DEADLINE_EXCEEDED");
pub const REQUEST_TIMEOUT: Reason = Reason(Code::DeadlineExceeded, "REQUEST_TIMEOUT");

pub const SLUG_TAKEN: Reason = Reason(Code::AlreadyExists, "SLUG_TAKEN");
pub const ETAG_MISMATCH: Reason = Reason(Code::Aborted, "ETAG_MISMATCH");

pub const OUT_OF_STOCK: Reason = Reason(Code::FailedPrecondition, "OUT_OF_STOCK");
pub const STOCK_CHANGED: Reason = Reason(Code::FailedPrecondition, "STOCK_CHANGED");
pub const PRODUCT_ARCHIVED: Reason = Reason(Code::FailedPrecondition, "PRODUCT_ARCHIVED");
pub const TOTAL_CHANGED: Reason = Reason(Code::FailedPrecondition, "TOTAL_CHANGED");
pub const MIXED_CURRENCIES: Reason = Reason(Code::FailedPrecondition, "MIXED_CURRENCIES");
pub const AMOUNT_TOO_LARGE: Reason = Reason(Code::OutOfRange, "AMOUNT_TOO_LARGE");
pub const WRONG_ORDER_STATE: Reason = Reason(Code::FailedPrecondition, "WRONG_ORDER_STATE");
pub const VERSION_MISMATCH: Reason = Reason(Code::Aborted, "VERSION_MISMATCH");
pub const CUSTOMER_UNSETTLED: Reason = Reason(Code::FailedPrecondition, "CUSTOMER_UNSETTLED");
pub const CUSTOMER_ERASED: Reason = Reason(Code::FailedPrecondition, "CUSTOMER_ERASED");

pub const PAYMENT_DECLINED: Reason = Reason(Code::FailedPrecondition, "PAYMENT_DECLINED");
pub const PAYMENT_ACTION_REQUIRED: Reason =
    Reason(Code::FailedPrecondition, "PAYMENT_ACTION_REQUIRED");
pub const PAYMENT_UNSETTLED: Reason = Reason(Code::Unavailable, "PAYMENT_UNSETTLED");
pub const PAYMENTS_NOT_CONFIGURED: Reason = Reason(Code::Unimplemented, "PAYMENTS_NOT_CONFIGURED");
pub const REFUND_TOO_LARGE: Reason = Reason(Code::FailedPrecondition, "REFUND_TOO_LARGE");
pub const REFUNDABLE_CHANGED: Reason = Reason(Code::FailedPrecondition, "REFUNDABLE_CHANGED");
pub const RESTOCK_TOO_LARGE: Reason = Reason(Code::FailedPrecondition, "RESTOCK_TOO_LARGE");
pub const REFUND_FAILED: Reason = Reason(Code::FailedPrecondition, "REFUND_FAILED");

/// For a fault in the server's own code. Its cause may quote stored data, so only the log has it.
pub fn internal() -> tonic::Status {
    INTERNAL.because("the server failed; its log has the cause").into()
}
