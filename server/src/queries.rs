//! Every query that relies on an index, for `onceward doctor` to check.

pub use onceward_support::IndexedQuery;

use crate::{blog, orders, outbox, payments::sandbox};

pub fn all() -> Vec<IndexedQuery> {
    let layer = onceward_idempotency::QUERIES;
    [blog::QUERIES, orders::QUERIES, outbox::QUERIES, sandbox::QUERIES, layer].concat()
}
