//! Aborts a statement from inside it.
//!
//! SQL has no expression that raises an error, and a function would need a schema that
//! [`Writes::run`](crate::Writes::run) does not know. So a guard casts a sentence to boolean.

use sqlx::error::DatabaseError;

const FAILURE: &str = "a guarded write affected an unexpected number of rows";
const INVALID_TEXT: &str = "22P02";

/// An expression that is the boolean `value` if `condition` holds, and otherwise an error.
pub(crate) fn guarded(value: &str, condition: &str) -> String {
    format!("CASE WHEN {condition} THEN {value}::text ELSE '{FAILURE}' END::boolean")
}

pub(crate) fn has_failed(error: &dyn DatabaseError) -> bool {
    error.code().is_some_and(|code| code == INVALID_TEXT) && error.message().contains(FAILURE)
}
