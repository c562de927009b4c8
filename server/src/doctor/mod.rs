//! Finds indexes that cost more than they give, and queries that miss theirs.
