//! Full-text search, and the background work that keeps its index and the counts.
//!
//! PostgreSQL stores, indexes, matches and ranks the terms. They are made here, since its parser
//! keeps accents, drops the signs of `c++` and takes a Chinese sentence for one word.

mod document;
mod find;
pub mod indexer;
mod labels;
mod plain_text;
mod query;
mod snippet;
mod terms;

pub use self::find::{FETCH, MATCHING, NEWEST, RANK, Searcher};
