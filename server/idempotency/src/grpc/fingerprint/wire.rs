//! Splits protobuf bytes into fields without copying or decoding them.

use bytes::Buf;
use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};

/// The bytes are not a protobuf message.
pub(super) struct Malformed;

/// One occurrence of a field.
#[derive(Clone, Copy)]
pub(super) struct Field<'a> {
    pub number: u32,
    pub wire_type: WireType,
    pub value: Value<'a>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Value<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

pub(super) fn next_field<'a>(input: &mut &'a [u8]) -> Result<Field<'a>, Malformed> {
    let (number, wire_type) = decode_key(input).or(Err(Malformed))?;
    Ok(Field { number, wire_type, value: next_value(number, wire_type, input)? })
}

pub(super) fn next_value<'a>(
    number: u32,
    wire_type: WireType,
    input: &mut &'a [u8],
) -> Result<Value<'a>, Malformed> {
    let value = match wire_type {
        WireType::Varint => decode_varint(input).ok().map(Value::Number),
        WireType::SixtyFourBit => input.try_get_u64_le().ok().map(Value::Number),
        WireType::ThirtyTwoBit => input.try_get_u32_le().ok().map(|n| Value::Number(n.into())),
        WireType::LengthDelimited => {
            let length = decode_varint(input).ok().and_then(|n| usize::try_from(n).ok());
            length.and_then(|length| input.split_off(..length)).map(Value::Bytes)
        }
        // A proto2 group is taken whole, as bytes.
        WireType::StartGroup | WireType::EndGroup => {
            let start = *input;
            let skipped = skip_field(wire_type, number, input, DecodeContext::default());
            skipped.ok().map(|()| Value::Bytes(&start[..start.len() - input.len()]))
        }
    };
    value.ok_or(Malformed)
}
