//! YAML as JSON, without YAML's guesses about what a title or a tag is.

use std::fmt;

use anyhow::{Result, anyhow, bail};
use serde::de::{Deserialize, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};
use serde_saphyr::{DuplicateKeyPolicy, NonFiniteFloatPolicy, Options, UserMessageFormatter};

/// The names whose values are text however they look: the tag `1.10` is not the number 1.1.
const TEXT: [&str; 11] = [
    "title",
    "slug",
    "description",
    "summary",
    "excerpt",
    "author",
    "authors",
    "tag",
    "tags",
    "category",
    "categories",
];

pub fn parse(block: &str, allows_tabs: bool, allows_repeats: bool) -> Result<Map<String, Value>> {
    let indented = allows_tabs.then(|| indent_with_spaces(block));
    let block = indented.as_deref().unwrap_or(block);
    let options = || options(allows_repeats);
    let invalid = |error: serde_saphyr::Error| {
        let cause = error.render_with_formatter(&UserMessageFormatter);
        anyhow!("its YAML is not valid: {cause}")
    };
    let mut fields = match serde_saphyr::from_str_with_options(block, options()).map_err(invalid)? {
        Value::Object(fields) => fields,
        Value::Null => Map::new(),
        _ => bail!("its YAML must be lines of `name: value`"),
    };

    let is_text = |name: &str| TEXT.iter().any(|text| text.eq_ignore_ascii_case(name));
    if fields.iter().any(|(name, value)| is_text(name) && has_guess(value)) {
        let shape = Value::Object(fields.clone());
        let written =
            serde_saphyr::with_deserializer_from_str_with_options(block, options(), |yaml| {
                AsWritten(&shape).deserialize(yaml)
            });
        if let Value::Object(written) = written.map_err(invalid)? {
            fields.extend(written.into_iter().filter(|(name, _)| is_text(name)));
        }
    }
    Ok(fields)
}

fn indent_with_spaces(block: &str) -> String {
    let indent = |line: &str| {
        let rest = line.trim_start_matches('\t');
        "  ".repeat(line.len() - rest.len()) + rest
    };
    block.split_inclusive('\n').map(indent).collect()
}

fn options(allows_repeats: bool) -> Options {
    serde_saphyr::options! {
        duplicate_keys: match allows_repeats {
            true => DuplicateKeyPolicy::LastWins,
            false => DuplicateKeyPolicy::Error,
        },
        strict_booleans: true,
        leading_zero_numbers_as_strings: true,
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        with_snippet: false,
    }
}

fn has_guess(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_guess),
        _ => value.is_number() || value.is_boolean(),
    }
}

/// Reads again a value whose shape is known, with numbers and booleans as they were written.
/// The parser gives that text only when asked for a string, so the shape must be known first.
struct AsWritten<'a>(&'a Value);

impl<'de> DeserializeSeed<'de> for AsWritten<'_> {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, yaml: D) -> Result<Value, D::Error> {
        match self.0 {
            Value::Bool(_) | Value::Number(_) => String::deserialize(yaml).map(Value::String),
            Value::Array(_) | Value::Object(_) => yaml.deserialize_any(self),
            Value::Null | Value::String(_) => Value::deserialize(yaml),
        }
    }
}

impl<'de> Visitor<'de> for AsWritten<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list or a mapping")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = list.next_element_seed(AsWritten(&self.0[items.len()]))? {
            items.push(item);
        }
        Ok(Value::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut mapping: A) -> Result<Value, A::Error> {
        let mut fields = Map::new();
        while let Some(name) = mapping.next_key::<String>()? {
            let value = mapping.next_value_seed(AsWritten(&self.0[&name]))?;
            fields.insert(name, value);
        }
        Ok(Value::Object(fields))
    }
}
