//! Estimates the memory that a request takes, which can be a hundred times its size on the wire.

use http::request::Parts;
use prost_reflect::{Kind, MessageDescriptor};

use crate::rpc::wire::{MAX_FIELDS, Value, take_field};

/// About what a header or a decoded field takes besides its bytes.
const ENTRY_BYTES: usize = 128;
const MAX_DEPTH: usize = 100;
/// A shorter message is not worth examining.
const SHORT_MESSAGE: usize = 256;

pub fn of_head(head: &Parts) -> usize {
    let headers =
        head.headers.iter().map(|(name, value)| ENTRY_BYTES + name.as_str().len() + value.len());
    headers.sum::<usize>() + head.uri.query().map_or(0, str::len)
}

pub fn of_message(message: &[u8], schema: impl FnOnce() -> MessageDescriptor) -> usize {
    let mut fields = 0;
    if message.len() > SHORT_MESSAGE {
        count_fields(message, &schema(), MAX_DEPTH, &mut fields);
    }
    message.len() + fields * ENTRY_BYTES
}

/// Stops at anything malformed and at [`MAX_FIELDS`], since either is refused later.
fn count_fields(
    mut message: &[u8],
    schema: &MessageDescriptor,
    depth: usize,
    fields: &mut usize,
) -> Option<()> {
    while !message.is_empty() && *fields < MAX_FIELDS {
        *fields += 1;
        let (number, Value::Bytes(value)) = take_field(&mut message)? else { continue };
        if let Some(Kind::Message(schema)) = schema.get_field(number).map(|field| field.kind()) {
            count_fields(value, &schema, depth.checked_sub(1)?, fields);
        }
    }
    Some(())
}
