//! The front end for tonic services. The crate's root exports what most of them need.

mod batch;
mod builder;
mod fingerprint;
mod frame;
#[cfg(test)]
mod fuzz;
mod grouping;
mod handler;
mod keys;
mod layer;
mod method;
mod outcome;
mod routes;
mod status;
mod testing;

pub use self::{
    batch::{BatchHandler, BatchResponse, BatchResult, Prepared, PreparedHandler, WithMetadata},
    builder::{Builder, Settings},
    frame::Frame,
    handler::Claim,
    keys::KeyState,
    layer::{Idempotency, IdempotencyLayer},
    status::database_error,
};
