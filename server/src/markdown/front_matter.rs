//! The block of YAML or TOML that opens a file, and the content after it.

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_json::{Map, Value};

use super::{value, yaml};

/// Front matter as JSON. Names are matched in any case, as Hugo matches them.
#[derive(Debug)]
pub struct FrontMatter(pub Map<String, Value>);

/// The error of a file that does not open with a fence.
#[derive(Debug, thiserror::Error)]
#[error("it has no front matter: its first line must be --- (for YAML) or +++ (for TOML)")]
pub struct Missing;

/// Splits a file into its front matter and its content.
pub fn split(text: &str) -> Result<(FrontMatter, String)> {
    let text = text.trim_start_matches('\u{feff}');
    let mut lines = text.split_inclusive('\n').scan(0, |end, line| {
        *end += line.len();
        Some((line, *end))
    });
    let (opening, start) = lines.find(|(line, _)| !line.trim().is_empty()).ok_or(Missing)?;
    let (parse, fences): (fn(&str) -> _, &[&str]) = match opening.trim() {
        "---" => (yaml::parse, &["---", "..."]),
        "+++" => (parse_toml, &["+++"]),
        _ => bail!(Missing),
    };
    let (closing, end) = lines
        .find(|(line, _)| fences.contains(&line.trim_end()))
        .with_context(|| format!("its front matter never ends: add a line of {}", fences[0]))?;

    // Blank lines stand in for the opening, so that a parser's line numbers are the file's.
    let padding = "\n".repeat(text[..start].matches('\n').count());
    let block = padding + &text[start..end - closing.len()].replace("\r\n", "\n");
    // A checkout on Windows is the same post. In a file that is not CRLF, a CRLF is content.
    let content = match opening.ends_with("\r\n") {
        true => text[end..].replace("\r\n", "\n"),
        false => text[end..].to_owned(),
    };
    let fields = parse(&block)?;

    // Both slips leave valid front matter, in which a `draft` would go unseen.
    ensure!(
        !fields.is_empty() || !starts_with_fields(&content, fences),
        "its front matter is empty, and fields follow it: remove the second {}",
        fences[0]
    );
    if let Some(name) = fields.keys().find(|name| name.contains(is_odd_space)) {
        bail!("the name {name:?} holds a no-break or invisible space: type that line again");
    }
    Ok((FrontMatter(fields), content))
}

fn starts_with_fields(content: &str, fences: &[&str]) -> bool {
    let mut lines = content.lines().map(str::trim).filter(|line| !line.is_empty());
    let name = lines
        .by_ref()
        .find(|line| !line.starts_with('#'))
        .and_then(|line| line.split_once([':', '=']));
    name.is_some_and(|(name, _)| !name.trim().contains(' '))
        && lines.any(|line| fences.contains(&line))
}

fn is_odd_space(character: char) -> bool {
    matches!(character, '\u{200b}' | '\u{feff}') || character.is_whitespace() && character != ' '
}

fn parse_toml(block: &str) -> Result<Map<String, Value>> {
    let table = block.parse().map_err(|error: toml::de::Error| {
        let before = &block.as_bytes()[..error.span().map_or(0, |span| span.start)];
        let line = before.iter().filter(|&&byte| byte == b'\n').count() + 1;
        anyhow!("its TOML front matter is not valid: {} at line {line}", error.message())
    })?;
    Ok(value::from_toml(table))
}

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

    /// Drops a name whose whole meaning is in the post now. What remains becomes `extra`.
    pub fn remove(&mut self, name: &str) {
        self.0.retain(|key, _| !key.eq_ignore_ascii_case(name));
    }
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

fn entry<'a>(table: &'a Map<String, Value>, name: &str) -> Result<Option<&'a Value>> {
    let mut found = table.iter().filter(|(key, _)| key.eq_ignore_ascii_case(name));
    let first = found.next();
    ensure!(found.next().is_none(), "`{name}` is given twice, in different case: remove one");
    Ok(first.map(|(_, value)| value))
}
