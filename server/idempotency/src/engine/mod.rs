//! The engine behind every front end, and the front end for plain code: [`Engine::once`].
//!
//! To follow a write through the source, read `execute.rs`, which decides between running and
//! replaying, then `attempt.rs`, and then `sequence.rs`, which claims, works, records and commits.

mod attempt;
mod blocked;
mod builder;
mod claim;
mod core;
mod detach;
mod erase;
mod execute;
mod expiry;
mod fingerprint;
pub(crate) mod group;
mod in_flight;
mod member;
mod metrics;
mod once;
pub(crate) mod prepared;
mod replay;
mod sequence;
mod settings;
mod settle;
mod unfinished;
mod work;
mod write;

pub(crate) use self::{
    attempt::{Handler, recovery_entries},
    claim::Slot,
    core::Core,
    detach::finish_if_dropped,
    execute::execute_or_replay,
    fingerprint::Fingerprint,
    metrics::MetricLabel,
    replay::{Answer, erased},
    write::{Definition, Ending, Write},
};
pub use self::{
    builder::{Builder, SetupError},
    claim::Claim,
    core::Engine,
    erase::Erasure,
    once::{Operation, Reply},
    settle::KeyState,
};
pub use crate::store::{erasure::Recorded, leases::Checkpoint};
