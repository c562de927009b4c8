#![doc = include_str!("../README.md")]
#![warn(missing_docs)]
// Groups, and the parts that only a network needs, have no user without a front end.
#![cfg_attr(not(feature = "grpc"), allow(dead_code, unused_imports))]

mod clock;
pub mod engine;
mod error;
#[cfg(feature = "grpc")]
pub mod grpc;
mod guard;
#[cfg(any(feature = "grpc", feature = "http"))]
mod headers;
#[cfg(feature = "http")]
pub mod http;
mod key;
mod lease;
pub mod reasons;
mod sql_error;
mod store;

pub use clock::Clock;
pub use engine::{Engine, SetupError};
pub use error::{Code, Error, Reason};
#[cfg(feature = "grpc")]
pub use grpc::{
    BatchHandler, BatchResult, Builder, Claim, Idempotency, IdempotencyLayer, KeyState, Prepared,
    PreparedHandler, WithMetadata, database_error,
};
pub use lease::{Unfinished, Verdict, force, resolve, unfinished};
pub use store::{InvalidSchema, Isolation, QUERIES, Schema, Writes, migrate};
