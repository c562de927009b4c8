#![doc = include_str!("../README.md")]
#![warn(missing_docs)]

mod background;
mod batcher;
mod connection_cache;
mod indexed_query;
mod mutex;
pub mod trace;

pub use background::{Next, repeat};
pub use batcher::{Batch, Batcher};
pub use connection_cache::{CachedConnection, ConnectionCache};
pub use indexed_query::IndexedQuery;
pub use mutex::lock;
