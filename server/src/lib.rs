//! The Onceward server and its command line.
//!
//! This library exists for the `onceward` binary, its tests and its benchmarks; it is not a stable
//! API. Programs use `onceward-client`, and other servers use `onceward-idempotency`.

pub mod doctor;
pub mod markdown;
pub mod migrate;
pub mod payments;
