#![doc = include_str!("../README.md")]
#![warn(missing_docs)]

mod alone;
mod batch;
mod builder;
mod claim;
mod error;
mod expiry;
mod fingerprint;
mod frame;
#[cfg(test)]
mod fuzz;
mod group;
mod key;
mod layer;
mod lease;
mod metrics;
mod migrate;
mod operator;
mod outcome;
mod problem;
mod recovery;
mod settle;
mod store;
mod twins;
mod write;

pub use batch::{BatchHandler, BatchResult};
pub use builder::{Builder, SetupError};
pub use claim::{Claim, Verdict};
pub use error::{
    DATABASE_UNAVAILABLE, INTERNAL, INVALID_FIELD, MALFORMED, UNKNOWN_METHOD, database_error,
};
pub use frame::{read_within as read_message, write as frame_message};
pub use layer::{Idempotency, IdempotencyLayer};
pub use migrate::migrate;
pub use operator::{Unfinished, resolve, unfinished};
pub use problem::{Problem, Reason};
pub use settle::KeyState;

/// The background queries, for a tool that checks their plans.
pub const QUERIES: &[onceward_support::IndexedQuery] = &[expiry::DELETE_EXPIRED, lease::TAKE_DUE];
