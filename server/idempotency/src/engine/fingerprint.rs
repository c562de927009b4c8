//! Tells a retry from another request under the same key.
//!
//! A fingerprint is a version byte and two SHA-256 digests, each of the operation's name and the
//! request. The first is of the request's canonical form, so that a retry may be encoded
//! differently. The second is of its raw bytes, so that an identical retry matches even where the
//! schema differs. Fingerprints are stored: a change to either digest needs a new version, and must
//! still match the old one.

use std::ops::Range;

use sha2::{Digest, Sha256};

const VERSION: u8 = 1;
const CANONICAL: Range<usize> = 1..33;
const RAW: Range<usize> = 33..65;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Fingerprint([u8; RAW.end]);

impl Fingerprint {
    /// For a request that has one encoding.
    pub fn of_bytes(operation: &str, request: &[u8]) -> Self {
        let digest = Self::hasher(operation).chain_update(request);
        Self::new(digest.clone(), digest)
    }

    /// `canonical` adds the request's canonical form to a hasher.
    pub fn of_message<E>(
        operation: &str,
        request: &[u8],
        canonical: impl FnOnce(Sha256) -> Result<Sha256, E>,
    ) -> Result<Self, E> {
        let start = Self::hasher(operation);
        Ok(Self::new(canonical(start.clone())?, start.chain_update(request)))
    }

    fn hasher(operation: &str) -> Sha256 {
        Sha256::new().chain_update(operation).chain_update([0])
    }

    fn new(canonical: Sha256, raw: Sha256) -> Self {
        let mut bytes = [VERSION; RAW.end];
        bytes[CANONICAL].copy_from_slice(&canonical.finalize());
        bytes[RAW].copy_from_slice(&raw.finalize());
        Self(bytes)
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn matches(&self, stored: &[u8]) -> bool {
        [CANONICAL, RAW].into_iter().any(|part| stored.get(part.clone()) == Some(&self.0[part]))
    }
}
