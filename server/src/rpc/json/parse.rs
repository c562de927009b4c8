//! From JSON to an encoded message, in one pass that names the field at fault.

use std::fmt::{self, Display, Write};

use bytes::{BufMut, Bytes};
use chrono::DateTime;
use prost::{
    Message,
    encoding::{WireType, encode_key, encode_varint},
};
use prost_reflect::DynamicMessage;
use prost_types::Timestamp;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use tonic::Status;

use super::schema::{Field, Form, Kind, Schema, value};
use crate::rpc::{
    errors::{MALFORMED, TOO_LARGE},
    field::invalid,
};

/// As many as a message may have fields. Each adds at most 20 bytes to its size in JSON.
const MAX_VALUES: usize = 100_000;
/// A nested message's length is written once it is known, as a varint padded to this size.
const LENGTH_BYTES: usize = 4;
/// Beyond this, a double may not be the whole number that was written.
const MAX_EXACT: f64 = ((1u64 << 53) - 1) as f64;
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

    fn count_value<E: de::Error>(&mut self) -> Result<(), E> {
        self.values += 1;
        if self.values > MAX_VALUES {
            let limit = format!("a request may have at most {MAX_VALUES} values in all");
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

#[derive(Clone, Copy)]
enum Expected<'a> {
    Simple(&'a Kind),
    Message(&'a Schema),
    List(&'a Kind),
    /// A `google.protobuf.Value`.
    Anything,
}

impl<'a> From<&'a Kind> for Expected<'a> {
    fn from(kind: &'a Kind) -> Self {
        if let Kind::Message(schema) = kind { Self::Message(schema) } else { Self::Simple(kind) }
    }
}

/// Completes "must be ...".
impl Display for Expected<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Simple(Kind::String) => "a string",
            Self::Simple(Kind::Bool) => "true or false",
            Self::Simple(Kind::Int32) => "a whole number of at most 32 bits",
            Self::Simple(Kind::Int64) => "a whole number of at most 64 bits",
            Self::Simple(Kind::Enum(values)) => {
                let names = Vec::from_iter(values.iter().map(|(_, name)| &**name));
                return write!(f, "one of {}", names.join(", "));
            }
            Self::Message(Schema { form: Form::Timestamp, .. }) => {
                r#"a time such as "2030-01-31T09:00:00Z""#
            }
            Self::Message(Schema { form: Form::FieldMask, .. }) => {
                r#"a string of names, such as "title,summary""#
            }
            Self::List(_) => "a list",
            _ => "an object",
        })
    }
}

/// A place for one JSON value, which becomes the field `number` of the message being written.
struct Slot<'a> {
    parser: &'a mut Parser,
    number: u32,
    expected: Expected<'a>,
    /// Whether `null` may stand for no value.
    is_optional: bool,
}

enum Given {
    Value,
    Null,
}

type Outcome<E> = Result<Given, E>;

impl Slot<'_> {
    fn mismatch<E: de::Error>(self) -> Outcome<E> {
        Err(self.parser.refuse(format_args!("must be {}", self.expected)))
    }

    fn nested<E>(self, write: impl FnOnce(&mut Parser)) -> Outcome<E> {
        self.parser.nested(self.number, write);
        Ok(Given::Value)
    }

    /// `whole` is the number's exact value, if it is an integer.
    fn number<E: de::Error>(self, whole: Option<i64>, double: f64) -> Outcome<E> {
        match (self.expected, whole) {
            (Expected::Anything, _) => self.nested(|parser| {
                prost::encoding::double::encode(value::NUMBER, &double, &mut parser.message);
            }),
            (Expected::Simple(Kind::Int64), Some(whole)) => self.varint(whole),
            (Expected::Simple(Kind::Int32 | Kind::Enum(_)), Some(whole))
                if i32::try_from(whole).is_ok() =>
            {
                self.varint(whole)
            }
            _ => self.mismatch(),
        }
    }

    fn varint<E>(self, value: i64) -> Outcome<E> {
        self.parser.varint(self.number, value);
        Ok(Given::Value)
    }
}

impl<'de> DeserializeSeed<'de> for Slot<'_> {
    type Value = Given;

    fn deserialize<D: Deserializer<'de>>(self, input: D) -> Outcome<D::Error> {
        self.parser.count_value()?;
        match self.expected {
            Expected::Message(Schema { form: Form::Other, .. }) => input.deserialize_option(self),
            _ => input.deserialize_any(self),
        }
    }
}

impl<'de> Visitor<'de> for Slot<'_> {
    type Value = Given;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.expected.fmt(f)
    }

    fn visit_unit<E: de::Error>(self) -> Outcome<E> {
        match self.expected {
            Expected::Anything => self.nested(|parser| parser.varint(value::NULL, 0)),
            _ if self.is_optional => Ok(Given::Null),
            _ => self.mismatch(),
        }
    }

    fn visit_bool<E: de::Error>(self, truth: bool) -> Outcome<E> {
        match self.expected {
            Expected::Anything => self.nested(|parser| parser.varint(value::BOOL, truth.into())),
            Expected::Simple(Kind::Bool) => self.varint(truth.into()),
            _ => self.mismatch(),
        }
    }

    fn visit_i64<E: de::Error>(self, number: i64) -> Outcome<E> {
        self.number(Some(number), number as f64)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Outcome<E> {
        self.number(number.try_into().ok(), number as f64)
    }

    fn visit_f64<E: de::Error>(self, number: f64) -> Outcome<E> {
        let is_whole = number.fract() == 0.0 && number.abs() <= MAX_EXACT;
        self.number(is_whole.then_some(number as i64), number)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Outcome<E> {
        match self.expected {
            Expected::Anything => self.nested(|parser| parser.string(value::STRING, text)),
            Expected::Simple(Kind::String) => {
                self.parser.string(self.number, text);
                Ok(Given::Value)
            }
            Expected::Simple(Kind::Int32 | Kind::Int64) => match text.parse() {
                Ok(number) => self.visit_i64(number),
                Err(_) => self.mismatch(),
            },
            Expected::Simple(Kind::Enum(values)) => match values.iter().find(|it| it.1 == text) {
                Some(&(number, _)) => self.varint(number.into()),
                None => self.mismatch(),
            },
            Expected::Message(Schema { form: Form::Timestamp, .. }) => {
                let Ok(time) = DateTime::parse_from_rfc3339(text) else { return self.mismatch() };
                let (seconds, nanos) = (time.timestamp(), time.timestamp_subsec_nanos() as i32);
                self.nested(|parser| Timestamp { seconds, nanos }.encode_raw(&mut parser.message))
            }
            Expected::Message(Schema { form: Form::FieldMask, .. }) => {
                self.parser.nested(self.number, |parser| parser.field_mask(text))?;
                Ok(Given::Value)
            }
            _ => self.mismatch(),
        }
    }

    fn visit_seq<A: SeqAccess<'de>>(self, list: A) -> Outcome<A::Error> {
        match self.expected {
            Expected::List(kind) => self.parser.items(self.number, kind.into(), list),
            Expected::Anything => self.parser.nested(self.number, |parser| {
                parser.nested(value::LIST, |parser| parser.items(1, Expected::Anything, list))
            }),
            _ => self.mismatch(),
        }
    }

    fn visit_map<A: MapAccess<'de>>(self, map: A) -> Outcome<A::Error> {
        match self.expected {
            Expected::Message(Schema { form: Form::Object(fields), .. }) => {
                self.parser.nested(self.number, |parser| parser.object(fields, map))
            }
            Expected::Message(Schema { form: Form::Struct, .. }) => {
                self.parser.nested(self.number, |parser| parser.entries(1, Expected::Anything, map))
            }
            Expected::Simple(Kind::StringMap) => {
                self.parser.entries(self.number, Expected::Simple(&Kind::String), map)
            }
            Expected::Anything => self.parser.nested(self.number, |parser| {
                parser.nested(value::STRUCT, |parser| parser.entries(1, Expected::Anything, map))
            }),
            _ => self.mismatch(),
        }
    }

    fn visit_none<E: de::Error>(self) -> Outcome<E> {
        self.visit_unit()
    }

    /// Only for a type that is left to prost-reflect.
    fn visit_some<D: Deserializer<'de>>(self, input: D) -> Outcome<D::Error> {
        let Expected::Message(schema) = self.expected else { return self.mismatch() };
        match DynamicMessage::deserialize(schema.descriptor.clone(), input) {
            Ok(message) => self.nested(|parser| message.encode_raw(&mut parser.message)),
            Err(error) => {
                Err(self.parser.refuse(format!("is wrong: {:.QUOTED$}", error.to_string())))
            }
        }
    }
}
