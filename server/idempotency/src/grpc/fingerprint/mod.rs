//! The fingerprint of a protobuf message, which is the same for every encoding of it.

mod canonical;
#[cfg(test)]
mod properties;
#[cfg(test)]
mod tests;
mod wire;

use prost_reflect::MessageDescriptor;
use tonic::Status;

use crate::engine::Fingerprint;

/// Fails if the message is malformed or has more than `max_fields` fields at all depths.
pub(super) fn of(
    method: &str,
    schema: &MessageDescriptor,
    message: &[u8],
    max_fields: usize,
) -> Result<Fingerprint, Status> {
    Fingerprint::of_message(method, message, |hasher| {
        canonical::digest(hasher, schema, message, max_fields)
    })
}
