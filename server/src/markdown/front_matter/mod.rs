//! The fields that open a file, and the values in them.

pub mod block;
pub mod date;
mod script;
pub mod value;
pub mod yaml;

use std::slice;

use anyhow::{Context, Result, anyhow, bail, ensure};
use chrono::{DateTime, Utc};
use chrono_tz::Tz;
use serde_json::{Map, Value};

pub type Fields = Map<String, Value>;

/// Front matter as JSON. Names are matched by [`same_name`].
#[derive(Debug, Default)]
pub struct FrontMatter(pub Fields);

impl FrontMatter {
    /// The value of a name, or of a path such as `taxonomies.tags`.
    pub fn get(&self, path: &str) -> Result<Option<&Value>> {
        let mut names = path.split('.');
        let mut value = entry(&self.0, names.next().unwrap_or(path))?;
        for name in names {
            let table = value.and_then(Value::as_object);
            value = table.map(|table| entry(table, name)).transpose()?.flatten();
        }
        Ok(value)
    }

    /// The text at a path, or `None` if it is missing or empty.
    pub fn text(&self, path: &str) -> Result<Option<String>> {
        let text = self.get(path)?.map(|value| text(path, value)).transpose()?;
        Ok(text.filter(|text| !text.is_empty()))
    }

    /// The date at a path, if it has one. `zone` is for a date that names none.
    pub fn date(&self, path: &str, zone: Tz) -> Result<Option<DateTime<Utc>>> {
        let read = |text: String| {
            date::parse(&text, zone).with_context(|| {
                format!("`{path}` is {text:?}: write it like 2024-01-31 or 2024-01-31 09:30 +01:00")
            })
        };
        self.text(path)?.map(read).transpose()
    }

    /// The fields at the top, and those in the tables where Hugo and Zola keep a theme's own.
    pub fn page_fields(&self) -> impl Iterator<Item = (&String, &Value)> {
        let tables = self.0.iter().filter(|(name, _)| is_one_of(name, &["params", "extra"]));
        self.0.iter().chain(tables.filter_map(|(_, table)| table.as_object()).flatten())
    }

    /// Drops a name whose whole meaning is in the post now. What remains becomes `extra`.
    pub fn remove(&mut self, name: &str) {
        self.0.retain(|key, _| !same_name(key, name));
    }
}

/// Ignores case, as Hugo does, and how words are joined: `pub_date` is `pubDate`.
pub fn same_name(a: &str, b: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = u8> {
        // A leading `_` counts, since people put one there to switch a field off.
        let kept = |(at, byte): &(usize, u8)| *at == 0 || !matches!(byte, b'_' | b'-');
        name.bytes().enumerate().filter(kept).map(|(_, byte)| byte.to_ascii_lowercase())
    }
    letters(a).eq(letters(b))
}

pub fn is_one_of(name: &str, names: &[&str]) -> bool {
    names.iter().any(|known| same_name(name, known))
}

/// A single value as text.
pub fn text(name: &str, value: &Value) -> Result<String> {
    match value {
        Value::Null => Ok(String::new()),
        Value::String(text) => Ok(text.clone()),
        Value::Bool(_) | Value::Number(_) => Ok(value.to_string()),
        Value::Array(_) | Value::Object(_) => {
            bail!("`{name}` must be text, but it reads as {value}: put it in quotes")
        }
    }
}

/// A value in one of the usual spellings of yes and no.
pub fn flag(value: &Value) -> Option<bool> {
    match text("", value).ok()?.trim().to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Some(true),
        "false" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

/// A list's items, or any other value as a list of one.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(slice::from_ref(value), Vec::as_slice)
}

pub fn parse_toml(text: &str) -> Result<Fields> {
    let table = text.parse().map_err(|error: toml::de::Error| {
        let before = &text.as_bytes()[..error.span().map_or(0, |span| span.start)];
        let line = before.iter().filter(|&&byte| byte == b'\n').count() + 1;
        anyhow!("its TOML is not valid: {} at line {line}", error.message())
    })?;
    Ok(value::from_toml(table))
}

pub fn parse_json(text: &str) -> Result<Fields> {
    serde_json::from_str(text).context("its JSON is not valid")
}

fn entry<'a>(table: &'a Fields, name: &str) -> Result<Option<&'a Value>> {
    let mut found = table.iter().filter(|(key, _)| same_name(key, name)).map(|(_, value)| value);
    let first = found.next();
    ensure!(
        found.all(|other| Some(other) == first),
        "`{name}` is given twice, in different spellings: remove one"
    );
    Ok(first)
}
