#![doc = include_str!("../README.md")]
#![warn(missing_docs)]

mod background;
mod batcher;
mod citus;
mod connection_cache;
mod fault_log;
mod indexed_query;
mod migration;
mod mutex;
mod poll_window;
pub mod trace;
mod transaction;

pub use background::{Next, repeat};
pub use batcher::{Batch, Batcher};
pub use citus::{has_citus, is_lost_worker};
pub use connection_cache::{CachedConnection, ConnectionCache};
pub use fault_log::FaultLog;
pub use indexed_query::IndexedQuery;
pub use migration::prepare_for_migration;
pub use mutex::lock;
pub use poll_window::{Poll, PollWindow};
pub use transaction::{begin_statement, is_contended, is_lock_timeout};
