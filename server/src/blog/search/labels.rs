//! What filters and counts know of a post. A label has a colon, which no term has.

use unicode_normalization::UnicodeNormalization;

use crate::rpc::time::Time;

pub const FEATURED: &str = "is:featured";
/// Marks a post with more terms than a `tsvector` holds.
pub const TRUNCATED: &str = "is:truncated";

pub fn author(id: &str) -> String {
    format!("author:{id}")
}

pub fn tag(tag: &str) -> String {
    "tag:".chars().chain(tag.nfc()).collect()
}

pub fn month(time: Time) -> String {
    time.format("month:%Y-%m").to_string()
}
