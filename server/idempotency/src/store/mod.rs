//! The SQL. Nothing here decides anything.

pub(crate) mod erasure;
pub(crate) mod expiry;
pub(crate) mod keys;
pub(crate) mod leases;
mod migrate;
pub(crate) mod prepared;
mod schema;
pub(crate) mod time;
pub(crate) mod transaction;
mod writes;

pub use self::{
    migrate::migrate,
    schema::{InvalidSchema, Schema},
    transaction::Isolation,
    writes::Writes,
};

/// The engine's background queries with the indexes that they rely on, for a tool that checks
/// plans. Those inside its SQL functions are not here, since `EXPLAIN` cannot see into a function.
pub const QUERIES: &[onceward_support::IndexedQuery] =
    &[expiry::DELETE_EXPIRED, leases::TAKE_DUE, leases::CORRECT_DUE_TIMES];
