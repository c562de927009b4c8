//! From JSON to an encoded message, in one pass that names the field at fault.

mod slot;

use std::fmt::{Display, Write};

use bytes::{BufMut, Bytes};
use prost::encoding::{WireType, encode_key, encode_varint};
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess};
use tonic::Status;

use self::slot::{Expected, Given, Outcome, Slot};
use super::schema::{Field, Schema};
use crate::rpc::{
    errors::{MALFORMED, TOO_LARGE},
    field::invalid,
    wire::MAX_FIELDS,
};

/// A nested message's length is written once it is known, as a varint padded to this size.
const LENGTH_BYTES: usize = 4;
/// How many characters of a caller's text an error repeats.
const QUOTED: usize = 100;

/// Encodes `json` as a message of this type.
pub fn parse(schema: &Schema, json: &[u8]) -> Result<Bytes, Status> {
    let message = Vec::with_capacity(json.len() + 32);
    let mut parser = Parser { message, path: String::new(), values: 0, fault: None };
    let mut input = serde_json::Deserializer::from_slice(json);
    let parsed = parser.slot(1, Expected::Message(schema)).deserialize(&mut input);
    match parsed.and_then(|_| input.end()) {
        // It was written as a field, so its key and its length come first.
        Ok(()) => Ok(Bytes::from(parser.message).slice(1 + LENGTH_BYTES..)),
        Err(error) => Err(parser.fault.unwrap_or_else(|| {
            MALFORMED.because(format!("the request is not valid JSON: {error}")).into()
        })),
    }
}

/// Writes the message, and walks through objects and lists. A [`Slot`] reads each value in them.
struct Parser {
    message: Vec<u8>,
    /// Of the value being read, such as `.lines[2].sku`.
    path: String,
    values: usize,
    /// Why parsing stopped, if the JSON itself is sound. serde's errors hold only text.
    fault: Option<Status>,
}

impl Parser {
    fn slot<'a>(&'a mut self, number: u32, expected: Expected<'a>) -> Slot<'a> {
        Slot { parser: self, number, expected, is_optional: false }
    }

    fn stop<E: de::Error>(&mut self, fault: Status) -> E {
        self.fault = Some(fault);
        E::custom("")
    }

    /// `fault` continues a sentence that begins with the current field's name.
    fn refuse<E: de::Error>(&mut self, fault: impl Display) -> E {
        let fault = match self.path.strip_prefix('.') {
            Some(field) => invalid(field, fault),
            None => MALFORMED.because(format!("the request {fault}")).into(),
        };
        self.stop(fault)
    }

    /// Each value adds at most 20 bytes to its size in JSON, so this bounds the message too.
    fn count_value<E: de::Error>(&mut self) -> Result<(), E> {
        self.values += 1;
        if self.values > MAX_FIELDS {
            let limit = format!("a request may have at most {MAX_FIELDS} values in all");
            return Err(self.stop(TOO_LARGE.because(limit).into()));
        }
        Ok(())
    }

    fn varint(&mut self, number: u32, value: i64) {
        encode_key(number, WireType::Varint, &mut self.message);
        encode_varint(value as u64, &mut self.message);
    }

    fn string(&mut self, number: u32, text: &str) {
        encode_key(number, WireType::LengthDelimited, &mut self.message);
        encode_varint(text.len() as u64, &mut self.message);
        self.message.put_slice(text.as_bytes());
    }

    fn nested<T>(&mut self, number: u32, write: impl FnOnce(&mut Self) -> T) -> T {
        encode_key(number, WireType::LengthDelimited, &mut self.message);
        self.message.put_bytes(0, LENGTH_BYTES);
        let start = self.message.len();
        let written = write(self);
        let length = self.message.len() - start;
        for (index, byte) in self.message[start - LENGTH_BYTES..start].iter_mut().enumerate() {
            let continues = if index + 1 < LENGTH_BYTES { 0x80 } else { 0 };
            *byte = ((length >> (7 * index)) as u8 & 0x7f) | continues;
        }
        written
    }

    fn object<'de, A: MapAccess<'de>>(
        &mut self,
        fields: &[Field],
        mut map: A,
    ) -> Outcome<A::Error> {
        let (path_length, mut seen, mut oneofs) = (self.path.len(), 0u64, Vec::new());
        while let Some(key) = map.next_key::<String>()? {
            let index = fields.iter().position(|field| field.json_name == key || field.name == key);
            self.path.push('.');
            let Some(index) = index else {
                self.path.extend(key.chars().take(QUOTED));
                let names = Vec::from_iter(fields.iter().map(|field| &*field.name)).join(", ");
                return Err(self.refuse(format!("is not a field; there are: {names}")));
            };
            let Field { number, name, kind, is_list, oneof, .. } = &fields[index];
            self.path.push_str(name);
            if seen & (1 << index) != 0 {
                return Err(self.refuse("is given twice"));
            }
            seen |= 1 << index;

            let expected = if *is_list { Expected::List(kind) } else { kind.into() };
            let slot = Slot { is_optional: true, ..self.slot(*number, expected) };
            if let (Given::Value, Some(oneof)) = (map.next_value_seed(slot)?, oneof) {
                if let Some((_, other)) = oneofs.iter().find(|(taken, _)| *taken == oneof) {
                    return Err(self.refuse(format!("may not be given with {other}")));
                }
                oneofs.push((oneof, name));
            }
            self.path.truncate(path_length);
        }
        Ok(Given::Value)
    }

    fn entries<'de, A: MapAccess<'de>>(
        &mut self,
        number: u32,
        values: Expected,
        mut map: A,
    ) -> Outcome<A::Error> {
        let path_length = self.path.len();
        while let Some(key) = map.next_key::<String>()? {
            self.path.push('.');
            self.path.extend(key.chars().take(QUOTED));
            self.nested(number, |parser| {
                parser.string(1, &key);
                map.next_value_seed(parser.slot(2, values))
            })?;
            self.path.truncate(path_length);
        }
        Ok(Given::Value)
    }

    fn items<'de, A: SeqAccess<'de>>(
        &mut self,
        number: u32,
        items: Expected,
        mut list: A,
    ) -> Outcome<A::Error> {
        let path_length = self.path.len();
        for index in 0usize.. {
            write!(self.path, "[{index}]").ok();
            let item = list.next_element_seed(self.slot(number, items))?;
            self.path.truncate(path_length);
            if item.is_none() {
                break;
            }
        }
        Ok(Given::Value)
    }

    /// Paths with commas between them, in `camelCase` or as the proto spells them.
    fn field_mask<E: de::Error>(&mut self, text: &str) -> Result<(), E> {
        for path in text.split(',').map(str::trim).filter(|path| !path.is_empty()) {
            self.count_value()?;
            let mut name = String::with_capacity(path.len());
            for letter in path.chars() {
                name.extend(letter.is_ascii_uppercase().then_some('_'));
                name.push(letter.to_ascii_lowercase());
            }
            self.string(1, &name);
        }
        Ok(())
    }
}
