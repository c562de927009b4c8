//! Finds where a file's front matter ends and its content begins.

use anyhow::{Context, Result, bail, ensure};
use serde::de::IgnoredAny;

use super::{Fields, FrontMatter, parse_json, parse_toml, script, yaml};

/// What a generator accepts beyond valid front matter between two fences.
#[derive(Clone, Copy, Debug)]
pub struct Syntax {
    /// A file may have no front matter.
    pub is_optional: bool,
    /// The opening fence may be left out, whatever the fields are.
    pub allows_unopened: bool,
    /// YAML may be indented with tabs.
    pub allows_tabs: bool,
    /// YAML may repeat a name, and its last value counts.
    pub allows_repeats: bool,
}

impl Syntax {
    pub const STRICT: Self = Self {
        is_optional: false,
        allows_unopened: false,
        allows_tabs: false,
        allows_repeats: false,
    };
    pub const OPTIONAL: Self = Self { is_optional: true, ..Self::STRICT };
}

/// The error of a file that does not open with a fence.
#[derive(Debug, thiserror::Error)]
#[error("it has no front matter: its first line must be --- (for YAML) or +++ (for TOML)")]
pub struct Missing;

/// Where a file's content is.
#[derive(Clone, Copy, Debug)]
pub struct Body {
    /// Its length in bytes, from the end of the file.
    length: usize,
    is_crlf: bool,
}

impl Body {
    pub fn bytes(self) -> usize {
        self.length
    }

    pub fn content(self, file: &str) -> String {
        let content = file.get(file.len().saturating_sub(self.length)..).unwrap_or_default();
        // A checkout on Windows is the same post. In a file that is not CRLF, a CRLF is content.
        if self.is_crlf { content.replace("\r\n", "\n") } else { content.to_owned() }
    }
}

#[derive(Clone, Copy)]
enum Format {
    Yaml,
    Toml,
    Json,
    /// Hexo's JSON, which has no outer braces.
    JsonMembers,
    Script,
}

pub fn split(file: &str, syntax: Syntax) -> Result<(FrontMatter, Body)> {
    let text = file.trim_start_matches('\u{feff}');
    let (opening, start) = lines(text).find(|(line, _)| !line.trim().is_empty()).unwrap_or(("", 0));
    let (fields, end) = match opening.trim() {
        "+++" => fenced(text, start, Format::Toml, "+++", syntax)?,
        ";;;" => fenced(text, start, Format::JsonMembers, ";;;", syntax)?,
        "---toml" => fenced(text, start, Format::Toml, "---", syntax)?,
        "---json" => fenced(text, start, Format::Json, "---", syntax)?,
        "---js" | "---javascript" | "---node" => {
            fenced(text, start, Format::Script, "---", syntax)?
        }
        line if line == "---yaml" || is_fence(line, "---") => {
            fenced(text, start, Format::Yaml, "---", syntax)?
        }
        line if line == "{" || line.starts_with("{\"") || line.starts_with("{ \"") => json(text)?,
        _ => unopened(text, syntax)?,
    };
    if let Some(name) = fields.keys().find(|name| name.contains(is_odd_space)) {
        bail!("the name {name:?} holds a no-break or invisible space: type that line again");
    }
    // Within braces, YAML reads `draft:true` as a name without a value.
    if let Some((name, _)) =
        fields.iter().find(|(name, value)| is_run_together(name) && value.is_null())
    {
        bail!("`{name}` needs a space after its colon");
    }
    Ok((FrontMatter(fields), Body { length: text.len() - end, is_crlf: opening.ends_with("\r\n") }))
}

/// Reads from `start` to the closing fence. Returns the fields, and where the content starts.
fn fenced(
    text: &str,
    start: usize,
    format: Format,
    fence: &str,
    syntax: Syntax,
) -> Result<(Fields, usize)> {
    let closes = |line: &str| is_fence(line, fence) || fence == "---" && line.trim_end() == "...";
    let (closing, end) = lines(text)
        .find(|&(line, end)| end > start && closes(line))
        .with_context(|| format!("its front matter never ends: add a line of {fence}"))?;

    // Blank lines stand in for the opening, so that a parser's line numbers are the file's.
    let padding = "\n".repeat(text[..start].matches('\n').count());
    let block = padding + &text[start..end - closing.len()].replace("\r\n", "\n");
    let fields = match format {
        Format::Yaml => yaml::parse(&block, syntax.allows_tabs, syntax.allows_repeats),
        Format::Toml => parse_toml(&block),
        Format::Script => script::parse(&block),
        Format::Json => parse_json(&block),
        Format::JsonMembers => parse_json(&format!("{{{block}}}")),
    }?;
    // This slip leaves valid front matter, in which a `draft` would go unseen.
    ensure!(
        !fields.is_empty() || !starts_with_fields(&text[end..], fence),
        "its front matter is empty, and fields follow it: remove the second {fence}"
    );
    Ok((fields, end))
}

/// Hugo's JSON front matter, which is an object with no fences.
fn json(text: &str) -> Result<(Fields, usize)> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    values.next().transpose().context("its JSON is not valid")?;
    let (object, rest) = text.split_at(values.byte_offset());
    let line_end = lines(rest).next().filter(|(line, _)| line.trim().is_empty());
    Ok((parse_json(object)?, object.len() + line_end.map_or(0, |(_, end)| end)))
}

fn unopened(text: &str, syntax: Syntax) -> Result<(Fields, usize)> {
    let fences = [("---", Format::Yaml), (";;;", Format::JsonMembers), ("+++", Format::Toml)];
    match fences.into_iter().find(|(fence, _)| starts_with_fields(text, fence)) {
        Some((fence, format)) if syntax.allows_unopened => fenced(text, 0, format, fence, syntax),
        // To Markdown these lines are a heading. A title among several makes them fields.
        Some((fence, format)) => fenced(text, 0, format, fence, syntax)
            .ok()
            .filter(|(fields, _)| fields.len() > 1 && fields.contains_key("title"))
            .ok_or(Missing.into()),
        None if syntax.is_optional && !has_stray_fields(text) => Ok((Fields::new(), 0)),
        None => bail!(Missing),
    }
}

/// Finds front matter whose fence is mistyped or out of place, and which must not become content.
fn has_stray_fields(text: &str) -> bool {
    let lines = text.split(['\n', '\r']).filter(|line| !line.trim().is_empty()).take(10);
    let mut names = lines
        .take_while(|line| !line.starts_with("```"))
        .filter_map(|line| line.split_once([':', '=']));
    names.any(|(name, _)| {
        ["title", "date", "layout", "draft", "published", "password"].contains(&name.trim_end())
    })
}

/// Each line with its line ending, and where it ends.
fn lines(text: &str) -> impl Iterator<Item = (&str, usize)> {
    text.split_inclusive('\n').scan(0, |end, line| {
        *end += line.len();
        Some((line, *end))
    })
}

/// Hexo lets a fence be longer than three characters.
fn is_fence(line: &str, fence: &str) -> bool {
    line.starts_with(fence) && line.trim_end().chars().all(|character| fence.contains(character))
}

fn starts_with_fields(text: &str, fence: &str) -> bool {
    let mut lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    let first = lines.by_ref().find(|line| !line.starts_with('#'));
    let is_name = |name: &str| {
        name.trim().chars().all(|letter| letter.is_ascii_alphanumeric() || "_-\"".contains(letter))
    };
    first.and_then(|line| line.split_once([':', '='])).is_some_and(|(name, value)| {
        // A web address is not a field.
        is_name(name) && !value.starts_with("//")
    }) && lines.any(|line| is_fence(line, fence))
}

/// `og:image` is a name, but `draft:true` and `title:"Tea"` are not.
fn is_run_together(name: &str) -> bool {
    name.split_once(':')
        .is_some_and(|(_, value)| value.starts_with(['"', '\'']) || value.parse::<bool>().is_ok())
}

fn is_odd_space(character: char) -> bool {
    matches!(character, '\u{200b}' | '\u{feff}') || character.is_whitespace() && character != ' '
}
