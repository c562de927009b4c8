//! Tells a retry from another request under the same key.
//!
//! A fingerprint is a version byte and two SHA-256 digests, each of the method and the message.
//! The first is of the message's canonical form, so that a retry may be encoded differently. The
//! second is of its raw bytes, so that an identical retry matches even where the schema differs.
//! Fingerprints are stored: a change to either digest needs a new version, and must still match
//! the old one.

mod canonical;
#[cfg(test)]
mod properties;
#[cfg(test)]
mod tests;
mod wire;

use prost_reflect::MessageDescriptor;
use sha2::{Digest, Sha256};
use tonic::Status;

const VERSION: u8 = 1;
const CANONICAL: std::ops::Range<usize> = 1..33;
const RAW: std::ops::Range<usize> = 33..65;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Fingerprint([u8; RAW.end]);

impl Fingerprint {
    /// Fails if the message is malformed or has more than `max_fields` fields at all depths.
    pub fn new(
        method: &str,
        schema: &MessageDescriptor,
        message: &[u8],
        max_fields: usize,
    ) -> Result<Self, Status> {
        let start = Sha256::new().chain_update(method).chain_update([0]);
        let canonical = canonical::digest(start.clone(), schema, message, max_fields)?;
        let mut bytes = [VERSION; RAW.end];
        bytes[CANONICAL].copy_from_slice(&canonical.finalize());
        bytes[RAW].copy_from_slice(&start.chain_update(message).finalize());
        Ok(Self(bytes))
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn matches(&self, stored: &[u8]) -> bool {
        [CANONICAL, RAW].into_iter().any(|part| stored.get(part.clone()) == Some(&self.0[part]))
    }
}
