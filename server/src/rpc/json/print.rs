//! From an encoded message to JSON.

use std::io::Write;

use anyhow::{Context, Result, bail};
use chrono::{DateTime, SecondsFormat};
use prost::Message;
use prost_reflect::DynamicMessage;
use prost_types::Timestamp;
use serde::Serialize;
use tonic::Status;

use super::schema::{Field, Form, Kind, Schema, value};
use crate::rpc::{
    errors::internal,
    wire::{Value, take_field},
};

/// Appends a message that this server has encoded to `json`.
pub fn print(schema: &Schema, message: &[u8], json: &mut Vec<u8>) -> Result<(), Status> {
    Printer(json).message(schema, message).map_err(|error| {
        tracing::error!("a {} has no JSON form: {error}", schema.descriptor.full_name());
        internal()
    })
}

struct Printer<'a>(&'a mut Vec<u8>);

impl Printer<'_> {
    fn message(&mut self, schema: &Schema, message: &[u8]) -> Result<()> {
        match &schema.form {
            Form::Object(fields) if has_no_split_field(fields, message) => {
                self.object(fields, message)
            }
            Form::Timestamp => {
                let Timestamp { seconds, nanos } = Timestamp::decode(message)?;
                let time = DateTime::from_timestamp(seconds, nanos.try_into()?);
                let time = time.context("a time is out of range")?;
                self.plain_string(&time.to_rfc3339_opts(SecondsFormat::AutoSi, true));
                Ok(())
            }
            Form::Struct => self.structure(message),
            _ => self.serialize(&DynamicMessage::decode(schema.descriptor.clone(), message)?),
        }
    }

    fn object(&mut self, fields: &[Field], mut message: &[u8]) -> Result<()> {
        self.0.push(b'{');
        while !message.is_empty() {
            let (number, value) = take(&mut message)?;
            let Some(field) = fields.iter().find(|field| field.number == number) else { continue };
            self.plain_string(&field.json_name);
            self.0.push(b':');
            match brackets(field) {
                None => self.value(&field.kind, value)?,
                Some([open, close]) => {
                    self.0.push(open);
                    let mut item = Some(value);
                    while let Some(value) = item {
                        self.value(&field.kind, value)?;
                        self.0.push(b',');
                        item = take_if_numbered(number, &mut message);
                    }
                    self.close(close);
                }
            }
            self.0.push(b',');
        }
        self.close(b'}');
        Ok(())
    }

    fn value(&mut self, kind: &Kind, value: Value) -> Result<()> {
        match (kind, value) {
            (Kind::String, Value::Bytes(text)) => self.string(text),
            (Kind::Bool, Value::Number(number)) => self.serialize(&(number != 0)),
            (Kind::Int32, Value::Number(number)) => self.serialize(&(number as i32)),
            (Kind::Int64, Value::Number(number)) => Ok(write!(self.0, "\"{}\"", number as i64)?),
            (Kind::Enum(names), Value::Number(number)) => {
                match names.iter().find(|(known, _)| *known == number as i32) {
                    Some((_, name)) => self.serialize(name),
                    None => self.serialize(&(number as i32)),
                }
            }
            (Kind::StringMap, Value::Bytes(entry)) => self.entry(entry, Self::string),
            (Kind::Message(schema), Value::Bytes(message)) => self.message(schema, message),
            _ => bail!("a field has the wrong wire type"),
        }
    }

    /// A map's entry, whose key and value are left out when they are empty.
    fn entry(&mut self, mut entry: &[u8], print: fn(&mut Self, &[u8]) -> Result<()>) -> Result<()> {
        let (mut key, mut value) = (&[][..], &[][..]);
        while !entry.is_empty() {
            match take(&mut entry)? {
                (1, Value::Bytes(bytes)) => key = bytes,
                (2, Value::Bytes(bytes)) => value = bytes,
                _ => bail!("a map's entry is malformed"),
            }
        }
        self.string(key)?;
        self.0.push(b':');
        print(self, value)
    }

    fn structure(&mut self, message: &[u8]) -> Result<()> {
        self.items(*b"{}", message, |printer, entry| printer.entry(entry, Self::any_value))
    }

    /// A `google.protobuf.Value`.
    fn any_value(&mut self, mut message: &[u8]) -> Result<()> {
        match take_field(&mut message) {
            Some((value::NUMBER, Value::Number(bits))) => match f64::from_bits(bits) {
                whole if whole.fract() == 0.0 && whole.abs() < 1e15 => {
                    Ok(write!(self.0, "{whole}")?)
                }
                number => self.serialize(&number),
            },
            Some((value::STRING, Value::Bytes(text))) => self.string(text),
            Some((value::BOOL, value)) => self.value(&Kind::Bool, value),
            Some((value::STRUCT, Value::Bytes(message))) => self.structure(message),
            Some((value::LIST, Value::Bytes(list))) => self.items(*b"[]", list, Self::any_value),
            _ => self.serialize(&()),
        }
    }

    /// A message whose only field is a list of messages.
    fn items(
        &mut self,
        [open, close]: [u8; 2],
        mut message: &[u8],
        print: fn(&mut Self, &[u8]) -> Result<()>,
    ) -> Result<()> {
        self.0.push(open);
        while let Some(Value::Bytes(item)) = take_if_numbered(1, &mut message) {
            print(self, item)?;
            self.0.push(b',');
        }
        self.close(close);
        Ok(())
    }

    /// Every item is followed by a comma, which the bracket replaces after the last.
    fn close(&mut self, bracket: u8) {
        self.0.pop_if(|last| *last == b',');
        self.0.push(bracket);
    }

    fn string(&mut self, text: &[u8]) -> Result<()> {
        self.serialize(str::from_utf8(text)?)
    }

    /// Text that needs no escapes.
    fn plain_string(&mut self, text: &str) {
        self.0.push(b'"');
        self.0.extend_from_slice(text.as_bytes());
        self.0.push(b'"');
    }

    fn serialize(&mut self, value: &(impl Serialize + ?Sized)) -> Result<()> {
        Ok(serde_json::to_writer(&mut *self.0, value)?)
    }
}

fn brackets(field: &Field) -> Option<[u8; 2]> {
    match field.kind {
        Kind::StringMap => Some(*b"{}"),
        _ => field.is_list.then_some(*b"[]"),
    }
}

/// Whether each field comes once, or a list's items one after another, as prost writes them.
/// Protobuf allows any order, and merges what comes twice.
fn has_no_split_field(fields: &[Field], mut message: &[u8]) -> bool {
    let (mut seen, mut previous) = (0u64, 0);
    while let Some((number, _)) = take_field(&mut message) {
        if let Some(index) = fields.iter().position(|field| field.number == number) {
            let continues_run = number == previous && brackets(&fields[index]).is_some();
            if seen & (1 << index) != 0 && !continues_run {
                return false;
            }
            seen |= 1 << index;
        }
        previous = number;
    }
    true
}

fn take<'a>(message: &mut &'a [u8]) -> Result<(u32, Value<'a>)> {
    take_field(message).context("it is malformed")
}

fn take_if_numbered<'a>(number: u32, message: &mut &'a [u8]) -> Option<Value<'a>> {
    let mut rest = *message;
    let (_, value) = take_field(&mut rest).filter(|(found, _)| *found == number)?;
    *message = rest;
    Some(value)
}
