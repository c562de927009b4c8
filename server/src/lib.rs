//! The Onceward server and its command line.
//!
//! This library exists for the `onceward` binary, its tests and its benchmarks; it is not a stable
//! API. Programs use `onceward-client`, and other servers use `onceward-idempotency`.

pub mod auth;
pub mod blog;
pub mod commands;
pub mod database;
pub mod doctor;
mod erasure;
mod flags;
mod keys;
pub mod markdown;
pub mod migrate;
pub mod orders;
pub mod outbox;
pub mod payments;
pub mod queries;
pub mod rpc;
pub mod serve;
mod shop;
pub mod site;
pub mod telemetry;
pub mod tls;
