//! Reads one JSON value as the type of its field.

use std::fmt::{self, Display};

use chrono::DateTime;
use prost::Message;
use prost_reflect::DynamicMessage;
use prost_types::Timestamp;
use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};

use super::{Parser, QUOTED};
use crate::rpc::json::schema::{Form, Kind, Schema, value};

/// Beyond this, a double may not be the whole number that was written.
const MAX_EXACT: f64 = ((1u64 << 53) - 1) as f64;

#[derive(Clone, Copy)]
pub(super) enum Expected<'a> {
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
pub(super) struct Slot<'a> {
    pub parser: &'a mut Parser,
    pub number: u32,
    pub expected: Expected<'a>,
    /// Whether `null` may stand for no value.
    pub is_optional: bool,
}

pub(super) enum Given {
    Value,
    Null,
}

pub(super) type Outcome<E> = Result<Given, E>;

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
