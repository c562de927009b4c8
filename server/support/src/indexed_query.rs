//! Names the index that each query relies on, so that its plan can be checked.

/// A statement exactly as it is run, and the index that its plan must walk.
#[derive(Clone, Copy, Debug)]
pub struct IndexedQuery {
    /// What the query is for, in a few words.
    pub name: &'static str,
    /// The statement. Every parameter has a cast, or a type that PostgreSQL can infer.
    pub sql: &'static str,
    /// The index's name, without its schema.
    pub index: &'static str,
    /// `SELECT`s that each give at most one row of realistic arguments, such as those of a first
    /// page and of a deep one.
    pub samples: &'static [&'static str],
}
