//! Splits an encoded message into its fields, without copying or decoding them.

use bytes::Buf;
use prost::encoding::{WireType, decode_key, decode_varint};

/// The idempotency layer refuses a request with more fields than this, at all depths together.
pub const MAX_FIELDS: usize = 100_000;

#[derive(Clone, Copy)]
pub enum Value<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

/// Takes the first field off `message`, with its number. `None` means that it is malformed.
pub fn take_field<'a>(message: &mut &'a [u8]) -> Option<(u32, Value<'a>)> {
    let (number, wire_type) = decode_key(message).ok()?;
    let value = match wire_type {
        WireType::Varint => Value::Number(decode_varint(message).ok()?),
        WireType::SixtyFourBit => Value::Number(message.try_get_u64_le().ok()?),
        WireType::ThirtyTwoBit => Value::Number(message.try_get_u32_le().ok()?.into()),
        WireType::LengthDelimited => {
            let length = decode_varint(message).ok()?.try_into().ok()?;
            Value::Bytes(message.split_off(..length)?)
        }
        WireType::StartGroup | WireType::EndGroup => Value::Bytes(&[]),
    };
    Some((number, value))
}
