//! The ways in which front matter holds a post back. Any one of them is enough, and a flag that
//! cannot be read is an error: a draft is never published on a guess.

use anyhow::{Context, Result};
use chrono::Utc;
use serde_json::Value;

use super::{
    date,
    front_matter::{FrontMatter, flag},
};

/// What WordPress and Pelican put in `status` for a post that is not public.
const HIDDEN_STATUSES: [&str; 5] = ["draft", "hidden", "pending", "private", "trash"];

/// Names whose value, if it is this one, keeps Hugo or Zola from making a page.
const UNRENDERED: [(&str, &str); 4] = [
    ("render", "false"),
    ("headless", "true"),
    ("build.render", "never"),
    ("_build.render", "never"),
];

pub fn is_draft(front: &FrontMatter) -> Result<bool> {
    let unrendered = UNRENDERED.iter().any(|(name, hidden)| says(front, name, &[hidden]));
    let expired = date::field(front, "expiryDate")?.is_some_and(|expiry| expiry <= Utc::now());
    Ok(is_flagged(front)? || unrendered || expired)
}

/// Whether the page is marked as a draft. In a section's `_index.md`, that holds for all below it.
pub fn is_flagged(front: &FrontMatter) -> Result<bool> {
    let unreadable =
        |name: &str, value: &Value| format!("`{name}` is {value}: write true or false");
    let draft = match front.get("draft")? {
        Some(value) => flag(value).with_context(|| unreadable("draft", value))?,
        None => false,
    };
    let published = match front.get("published")? {
        // To Hugo, `published` is another name for the date.
        Some(value) if value.as_str().and_then(date::parse).is_some() => true,
        Some(value) => flag(value).with_context(|| unreadable("published", value))?,
        None => true,
    };
    let status = says(front, "status", &HIDDEN_STATUSES);
    Ok(draft || !published || status || front.0.values().any(holds_draft_flag))
}

/// Finds Hugo's `cascade`, and a `draft = true` that was added at the end of TOML front matter,
/// where it belongs to whichever table came last.
fn holds_draft_flag(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(holds_draft_flag),
        Value::Object(table) => table.iter().any(|(name, value)| {
            name.eq_ignore_ascii_case("draft") && flag(value) == Some(true)
                || holds_draft_flag(value)
        }),
        _ => false,
    }
}

fn says(front: &FrontMatter, name: &str, words: &[&str]) -> bool {
    let text = front.text(name).ok().flatten().unwrap_or_default();
    words.iter().any(|word| word.eq_ignore_ascii_case(text.trim()))
}
