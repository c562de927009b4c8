//! Hashes a message so that every encoding of it gives the same digest.
//!
//! It follows protobuf's rules for parsing: the last value of a field or a oneof wins, parts of a
//! message merge, a default without presence is absent, lists may be packed, and a map is its last
//! value for each key. It walks the wire bytes, because decoding them can take a hundred times
//! their size.
//!
//! Version 1 of the form lists values by field number, lists in order and maps by key. A value is
//! its number (4 bytes, little-endian like all integers here), its wire type (1 byte, 255 for a
//! message), and then 8 bytes for a number, a length of 8 bytes and the content for bytes, or the
//! nested form for a message. A message ends with a field number of zero. A 32-bit number is padded
//! with zeros. A map's entry is a message, and lists a value that is a message even if it is absent.

use std::collections::BTreeMap;

use prost::encoding::WireType;
use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};
use sha2::{Digest, Sha256};
use tonic::Status;

use super::wire::{self, Field, Malformed, Value};
use crate::reasons::{INVALID_FIELD, MALFORMED, TOO_LARGE};

/// The depth at which prost gives up too.
const MAX_DEPTH: usize = 100;

pub(super) fn digest(
    hasher: Sha256,
    schema: &MessageDescriptor,
    message: &[u8],
    max_fields: usize,
) -> Result<Sha256, Status> {
    let mut walk = Walk { hasher, fields_left: max_fields, depth: 0 };
    let walked = walk.split([message]).and_then(|fields| walk.message(schema, fields));
    let problem = match walked {
        Ok(()) => return Ok(walk.hasher),
        Err(Fault::Malformed) => {
            MALFORMED.because(format!("the request is not a valid {}", schema.full_name()))
        }
        Err(Fault::TooManyFields) => {
            TOO_LARGE.because(format!("a request may have at most {max_fields} fields in all"))
        }
        Err(Fault::TooDeep) => {
            MALFORMED.because(format!("a request may nest at most {MAX_DEPTH} messages deep"))
        }
        Err(Fault::NotText(field)) => {
            INVALID_FIELD.because(format!("{} is not UTF-8", field.name())).in_field(field.name())
        }
    };
    Err(problem.into())
}

enum Fault {
    Malformed,
    TooManyFields,
    TooDeep,
    NotText(FieldDescriptor),
}

impl From<Malformed> for Fault {
    fn from(_: Malformed) -> Self {
        Self::Malformed
    }
}

struct Walk {
    hasher: Sha256,
    fields_left: usize,
    depth: usize,
}

impl Walk {
    /// The fields of a message that arrived in one or more parts, in arrival order.
    fn split<'a>(
        &mut self,
        parts: impl IntoIterator<Item = &'a [u8]>,
    ) -> Result<Vec<Field<'a>>, Fault> {
        let mut fields = Vec::new();
        for mut part in parts {
            while !part.is_empty() {
                self.fields_left = self.fields_left.checked_sub(1).ok_or(Fault::TooManyFields)?;
                fields.push(wire::next_field(&mut part)?);
            }
        }
        Ok(fields)
    }

    fn message(&mut self, schema: &MessageDescriptor, mut fields: Vec<Field>) -> Result<(), Fault> {
        if self.depth > MAX_DEPTH {
            return Err(Fault::TooDeep);
        }
        self.depth += 1;
        for replaced in take_replaced_oneof_members(schema, &mut fields) {
            self.only_check(|walk| walk.occurrences(schema, &[replaced]))?;
        }
        fields.sort_by_key(|field| field.number);
        for run in fields.chunk_by(|a, b| a.number == b.number) {
            self.occurrences(schema, run)?;
        }
        self.depth -= 1;
        self.hasher.update(0u32.to_le_bytes());
        Ok(())
    }

    /// Walks a value that a later one replaces, without hashing it. A decoder builds it all the
    /// same, so it counts toward the limits.
    fn only_check(
        &mut self,
        walk: impl FnOnce(&mut Self) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let hasher = self.hasher.clone();
        walk(self)?;
        self.hasher = hasher;
        Ok(())
    }

    /// Hashes all the occurrences of one field.
    fn occurrences(&mut self, parent: &MessageDescriptor, run: &[Field]) -> Result<(), Fault> {
        let Some(field) = &parent.get_field(run[0].number).filter(|field| !field.is_group()) else {
            run.iter().for_each(|unknown| self.value(*unknown));
            return Ok(());
        };
        let kind = field.kind();
        if let Kind::Message(schema) = &kind {
            return self.nested(field, schema, run);
        }
        if field.is_list() {
            return run.iter().try_for_each(|&item| self.list_item(field, &kind, item));
        }
        let mut last = run[0];
        for &occurrence in run {
            last = scalar(field, &kind, occurrence)?;
        }
        if !is_default(last.value) || (field.supports_presence() && !parent.is_map_entry()) {
            self.value(last);
        }
        Ok(())
    }

    fn list_item(
        &mut self,
        field: &FieldDescriptor,
        kind: &Kind,
        item: Field,
    ) -> Result<(), Fault> {
        let wire_type = kind.wire_type();
        if item.wire_type == wire_type {
            self.value(scalar(field, kind, item)?);
            return Ok(());
        }
        let mut packed = content(&item)?;
        while !packed.is_empty() {
            let value = wire::next_value(item.number, wire_type, &mut packed)?;
            self.value(scalar(field, kind, Field { wire_type, value, ..item })?);
        }
        Ok(())
    }

    fn nested(
        &mut self,
        field: &FieldDescriptor,
        schema: &MessageDescriptor,
        run: &[Field],
    ) -> Result<(), Fault> {
        let parts = run.iter().map(content).collect::<Result<Vec<_>, _>>()?;
        if field.is_list() {
            return parts.into_iter().try_for_each(|part| {
                let fields = self.split([part])?;
                self.child(field, schema, fields)
            });
        }
        if field.is_map() {
            let entries = self.entries(schema, parts)?;
            return entries.into_values().try_for_each(|fields| self.child(field, schema, fields));
        }
        let fields = self.split(parts)?;
        self.child(field, schema, fields)
    }

    /// The last entry for each key of a map. The default key, however it is spelled, is `None`.
    fn entries<'a>(
        &mut self,
        schema: &MessageDescriptor,
        parts: Vec<&'a [u8]>,
    ) -> Result<BTreeMap<Option<Value<'a>>, Vec<Field<'a>>>, Fault> {
        let key_field = schema.map_entry_key_field();
        let value_field = schema.map_entry_value_field();
        // Merging an empty part changes no message, and makes an absent one equal an empty one.
        let empty_part = value_field.kind().as_message().map(|_| Field {
            number: value_field.number(),
            wire_type: WireType::LengthDelimited,
            value: Value::Bytes(&[]),
        });
        let mut entries = BTreeMap::new();
        for part in parts {
            let mut fields = self.split([part])?;
            fields.extend(empty_part);
            let key = fields.iter().rfind(|field| field.number == key_field.number());
            let key = key.map(|&key| scalar(&key_field, &key_field.kind(), key)).transpose()?;
            let key = key.map(|key| key.value).filter(|&key| !is_default(key));
            if let Some(replaced) = entries.insert(key, fields) {
                self.only_check(|walk| walk.message(schema, replaced))?;
            }
        }
        Ok(entries)
    }

    fn child(
        &mut self,
        field: &FieldDescriptor,
        schema: &MessageDescriptor,
        fields: Vec<Field>,
    ) -> Result<(), Fault> {
        /// No wire type has this value, so a message cannot be mistaken for bytes.
        const MESSAGE: u8 = 0xff;
        self.hasher.update(field.number().to_le_bytes());
        self.hasher.update([MESSAGE]);
        self.message(schema, fields)
    }

    fn value(&mut self, field: Field) {
        self.hasher.update(field.number.to_le_bytes());
        self.hasher.update([field.wire_type as u8]);
        match field.value {
            Value::Number(number) => self.hasher.update(number.to_le_bytes()),
            Value::Bytes(bytes) => {
                self.hasher.update((bytes.len() as u64).to_le_bytes());
                self.hasher.update(bytes);
            }
        }
    }
}

/// Setting one member of a oneof clears whatever came before it in that oneof.
fn take_replaced_oneof_members<'a>(
    schema: &MessageDescriptor,
    fields: &mut Vec<Field<'a>>,
) -> Vec<Field<'a>> {
    let mut taken = Vec::new();
    for oneof in schema.oneofs().filter(|oneof| oneof.fields().len() > 1) {
        let is_member = |field: &Field| oneof.fields().any(|f| f.number() == field.number);
        let Some(winner) = fields.iter().rfind(|field| is_member(field)).map(|f| f.number) else {
            continue;
        };
        if let Some(last) = fields.iter().rposition(|f| is_member(f) && f.number != winner) {
            taken.extend(fields.extract_if(..=last, |field| is_member(field)));
        }
    }
    taken
}

/// Checks a scalar against its type, and drops the bits that the type ignores.
fn scalar<'a>(field: &FieldDescriptor, kind: &Kind, found: Field<'a>) -> Result<Field<'a>, Fault> {
    if found.wire_type != kind.wire_type() {
        return Err(Fault::Malformed);
    }
    let value = match (kind, found.value) {
        (Kind::Bool, Value::Number(n)) => Value::Number((n != 0).into()),
        (Kind::Int32 | Kind::Uint32 | Kind::Sint32 | Kind::Enum(_), Value::Number(n)) => {
            Value::Number((n as u32).into())
        }
        (Kind::String, Value::Bytes(text)) if str::from_utf8(text).is_err() => {
            return Err(Fault::NotText(field.clone()));
        }
        (_, value) => value,
    };
    Ok(Field { value, ..found })
}

fn content<'a>(field: &Field<'a>) -> Result<&'a [u8], Malformed> {
    match (field.wire_type, field.value) {
        (WireType::LengthDelimited, Value::Bytes(bytes)) => Ok(bytes),
        _ => Err(Malformed),
    }
}

fn is_default(value: Value) -> bool {
    matches!(value, Value::Number(0) | Value::Bytes([]))
}
