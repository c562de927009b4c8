//! Front matter's values between TOML, JSON and protobuf's `Struct`.

use prost_types::{ListValue, Struct, value::Kind};
use serde_json::{Map, Value};

/// A `Struct`'s numbers are doubles, which hold every integer up to this one.
const MAX_EXACT_INTEGER: u64 = 1 << 53;

pub fn from_toml(table: toml::Table) -> Map<String, Value> {
    fn convert(value: toml::Value) -> Value {
        match value {
            toml::Value::String(text) => text.into(),
            toml::Value::Integer(number) => number.into(),
            toml::Value::Float(number) if number.is_finite() => number.into(),
            toml::Value::Float(number) => number.to_string().into(),
            toml::Value::Boolean(flag) => flag.into(),
            toml::Value::Datetime(time) => time.to_string().into(),
            toml::Value::Array(items) => items.into_iter().map(convert).collect(),
            toml::Value::Table(table) => from_toml(table).into(),
        }
    }
    table.into_iter().map(|(name, value)| (name, convert(value))).collect()
}

pub fn to_struct(fields: Map<String, Value>) -> Struct {
    fn convert(value: Value) -> prost_types::Value {
        let kind = match value {
            Value::Null => Kind::NullValue(0),
            Value::Bool(flag) => Kind::BoolValue(flag),
            Value::Number(number) => match (number.as_i128(), number.as_f64()) {
                // Such a number is an id, which would be useless if it were rounded.
                (Some(id), _) if id.unsigned_abs() > MAX_EXACT_INTEGER.into() => {
                    Kind::StringValue(id.to_string())
                }
                (_, number) => Kind::NumberValue(number.unwrap_or_default()),
            },
            Value::String(text) => Kind::StringValue(text),
            Value::Array(items) => {
                Kind::ListValue(ListValue { values: items.into_iter().map(convert).collect() })
            }
            Value::Object(fields) => Kind::StructValue(to_struct(fields)),
        };
        kind.into()
    }
    Struct { fields: fields.into_iter().map(|(name, value)| (name, convert(value))).collect() }
}

pub fn from_struct(fields: &Struct) -> Map<String, Value> {
    fn convert(value: &prost_types::Value) -> Value {
        match &value.kind {
            None | Some(Kind::NullValue(_)) => Value::Null,
            Some(Kind::BoolValue(flag)) => (*flag).into(),
            // Comparing bits keeps the sign of -0.
            Some(Kind::NumberValue(number))
                if (*number as i64 as f64).to_bits() == number.to_bits()
                    && number.abs() <= MAX_EXACT_INTEGER as f64 =>
            {
                (*number as i64).into()
            }
            Some(Kind::NumberValue(number)) => (*number).into(),
            Some(Kind::StringValue(text)) => text.as_str().into(),
            Some(Kind::ListValue(list)) => list.values.iter().map(convert).collect(),
            Some(Kind::StructValue(fields)) => from_struct(fields).into(),
        }
    }
    fields.fields.iter().map(|(name, value)| (name.clone(), convert(value))).collect()
}
