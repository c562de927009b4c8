//! Page sizes, and the tokens that hold a place in a listing.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use prost::Message;
use serde::{Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};
use tonic::Status;

use super::field::invalid;

const DEFAULT_SIZE: usize = 20;
pub const MAX_SIZE: usize = 1000;
/// Half of what a stock client accepts.
pub const MAX_BYTES: usize = 2 << 20;
/// The part of a page that is kept for its token.
pub const TOKEN_BYTES: usize = 1024;
const CHECK_BYTES: usize = 8;

pub fn size(requested: i32) -> Result<usize, Status> {
    match usize::try_from(requested) {
        Ok(0) => Ok(DEFAULT_SIZE),
        Ok(size) => Ok(size.min(MAX_SIZE)),
        Err(_) => Err(invalid("page_size", "may not be negative")),
    }
}

/// Cuts what a query found down to one page, and says whether anything was cut.
///
/// The query asks for one item more than `size`, so that the last page is known to be the last.
pub fn cut(items: &mut Vec<impl Message>, size: usize) -> bool {
    /// A tag and a length before each item.
    const FRAMING: usize = 4;
    let mut bytes = TOKEN_BYTES;
    let fitting = items.iter().take(size).take_while(|item| {
        bytes += item.encoded_len() + FRAMING;
        bytes <= MAX_BYTES
    });
    let count = fitting.count().max(1);
    let more = items.len() > count;
    items.truncate(count);
    more
}

/// [Cuts](cut) `items` down to one page, and returns the next page's token, or an empty one if this
/// page is the last.
pub fn finish<T: Message, P: Serialize>(
    items: &mut Vec<T>,
    size: usize,
    filter: &impl Serialize,
    position: impl FnOnce(&T) -> P,
) -> String {
    let more = cut(items, size);
    items.last().filter(|_| more).map(|last| token(filter, &position(last))).unwrap_or_default()
}

/// Makes a token for `position` in the listing that `filter` describes.
///
/// A token grants nothing: a request's scope and filter decide what it sees. Its check only tells
/// a caller who has mixed up or damaged one.
pub fn token(filter: &impl Serialize, position: &impl Serialize) -> String {
    let position = json(position);
    BASE64.encode([&check(filter, &position)[..], &position].concat())
}

/// The position in a token, or `None` for an empty one.
pub fn position<P: DeserializeOwned>(
    field: &str,
    filter: &impl Serialize,
    token: &str,
) -> Result<Option<P>, Status> {
    if token.is_empty() {
        return Ok(None);
    }
    let bytes = BASE64.decode(token).unwrap_or_default();
    bytes
        .split_first_chunk()
        .filter(|(found, position)| **found == check(filter, position))
        .and_then(|(_, position)| serde_json::from_slice(position).ok())
        .map(Some)
        .ok_or_else(|| invalid(field, "is damaged, or was made for another filter"))
}

fn check(filter: &impl Serialize, position: &[u8]) -> [u8; CHECK_BYTES] {
    let digest = Sha256::new().chain_update(json(filter)).chain_update(position).finalize();
    std::array::from_fn(|index| digest[index])
}

fn json(value: &impl Serialize) -> Vec<u8> {
    serde_json::to_vec(value).expect("filters and positions are plain data")
}
