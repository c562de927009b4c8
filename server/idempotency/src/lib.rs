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
mod indexed;
mod key;
mod layer;
mod lease;
mod metrics;
mod migrate;
mod operator;
mod outcome;
mod recovery;
mod settle;
mod store;
#[doc(hidden)]
pub mod support;
mod twins;
mod write;

pub use batch::{BatchHandler, BatchResult};
pub use builder::{Builder, SetupError};
pub use claim::{Claim, Verdict};
pub use error::database_error;
pub use layer::{Idempotency, IdempotencyLayer};
pub use migrate::migrate;
pub use operator::{Unfinished, resolve, unfinished};
pub use settle::KeyState;
