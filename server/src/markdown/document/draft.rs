//! The ways in which a post is held back. Any one of them is enough, and a post is never published
//! on a guess: a flag that cannot be read holds it back too, or is an error.

use anyhow::{Context, Result};
use chrono::Utc;
use chrono_tz::Tz;
use serde_json::Value;

use super::{Place, secrets};
use crate::markdown::front_matter::{FrontMatter, date, flag, is_one_of, same_name, text};

/// Fields that hold a post back unless they are false or empty.
const HIDING: [&str; 10] = [
    "hidden",
    "isDraft",
    "isHidden",
    "unlisted",
    "unpublished",
    "private",
    "protected",
    "encrypted",
    "membersOnly",
    "eleventyExcludeFromCollections",
];

/// Fields that hold a post back if they are true. Themes give their other values other meanings.
const HIDING_IF_TRUE: [&str; 5] = ["hide", "archived", "encrypt", "paid", "premium"];

/// Fields that hold a post back if they are false.
const SHOWING: [&str; 6] = ["published", "publish", "isPublished", "public", "visible", "listed"];

/// Fields that hold a post back with any value but one of [`PUBLIC`].
const AUDIENCES: [&str; 2] = ["visibility", "access"];
const PUBLIC: [&str; 7] = ["public", "published", "visible", "listed", "all", "everyone", "free"];

/// What WordPress, Pelican and Ghost put in `status` for a post that is not public.
const HIDDEN_STATUSES: [&str; 9] = [
    "draft",
    "hidden",
    "pending",
    "private",
    "trash",
    "unlisted",
    "unpublished",
    "archived",
    "skip",
];

/// The values with which Hugo, Zola or Eleventy make no page, or list none. They are about that
/// one page, so a section's page does not hand them down.
const UNRENDERED: [(&str, &[&str]); 7] = [
    ("render", &["false"]),
    ("headless", &["true"]),
    ("permalink", &["false"]),
    ("build.render", &["never", "false", "link"]),
    ("_build.render", &["never", "false", "link"]),
    ("build.list", &["never", "false"]),
    ("_build.list", &["never", "false"]),
];

const EXPIRY: [&str; 2] = ["expiryDate", "unpublishDate"];

/// Why its front matter makes a post a draft, if it does.
pub fn reason(front: &FrontMatter, zone: Tz) -> Result<Option<String>> {
    let mut reason = flagged(front)?;
    for (name, values) in UNRENDERED {
        if let Some(value) = front.get(name)?.filter(|value| is_word(value, values)) {
            reason.get_or_insert_with(|| describe(name, value));
        }
    }
    for name in EXPIRY {
        if front.date(name, zone)?.is_some_and(|expiry| expiry <= Utc::now()) {
            reason.get_or_insert_with(|| format!("its `{name}` has passed"));
        }
    }
    Ok(reason)
}

/// Why a page is marked as not public. In a section's `_index.md`, that holds for all below it.
pub fn flagged(front: &FrontMatter) -> Result<Option<String>> {
    for name in ["draft", "published"] {
        let Some(value) = front.get(name)? else { continue };
        // To Hugo, `published` is another name for the date.
        let is_date = name == "published" && value.as_str().is_some_and(date::looks_like_one);
        if !is_date {
            flag(value).with_context(|| format!("`{name}` is {value}: write true or false"))?;
        }
    }
    if front.0.iter().any(|(name, value)| holds_draft_flag(name, value)) {
        return Ok(Some("`draft` is true".into()));
    }
    Ok(front.page_fields().find_map(|(name, value)| match secrets::is_password(name) {
        true => is_set(value).then(|| format!("`{name}` is set")),
        false => hides(name, value).then(|| describe(name, value)),
    }))
}

/// Why its site would not list a post, whatever its front matter says.
pub fn reason_in_site(place: &Place, tags: &[String]) -> Option<String> {
    let is_misnamed = place.generator.needs_dated_name && !place.name.starts_with_date();
    let private = tags.iter().find(|tag| place.settings.private_tags.contains(tag));
    (place.in_drafts.then(|| "it is in a folder of drafts".into()))
        .or_else(|| place.draft_reason.clone())
        .or_else(|| is_misnamed.then(|| "its name does not start like 2024-01-31-".into()))
        .or_else(|| private.map(|tag| format!("the site has a password for the tag {tag:?}")))
}

pub fn is_expiry(name: &str) -> bool {
    is_one_of(name, &EXPIRY)
}

fn hides(name: &str, value: &Value) -> bool {
    is_one_of(name, &HIDING) && is_set(value)
        || is_one_of(name, &HIDING_IF_TRUE) && flag(value) == Some(true)
        || is_one_of(name, &SHOWING) && flag(value) == Some(false)
        || is_one_of(name, &AUDIENCES) && is_restricted(value)
        || same_name(name, "status") && is_word(value, &HIDDEN_STATUSES)
}

fn is_restricted(audience: &Value) -> bool {
    flag(audience).map_or(is_set(audience) && !is_word(audience, &PUBLIC), |is_open| !is_open)
}

fn is_set(value: &Value) -> bool {
    !is_word(value, &["", "false", "no", "off"]) && *value != 0
}

fn is_word(value: &Value, words: &[&str]) -> bool {
    text("", value)
        .is_ok_and(|text| words.iter().any(|word| word.eq_ignore_ascii_case(text.trim())))
}

/// Also finds a `draft = true` that was added at the end of TOML front matter, where it belongs to
/// whichever table came last. One in a `cascade` is for other pages.
fn holds_draft_flag(name: &str, value: &Value) -> bool {
    match value {
        _ if same_name(name, "cascade") => false,
        Value::Array(items) => items.iter().any(|item| holds_draft_flag("", item)),
        Value::Object(table) => table.iter().any(|(name, value)| holds_draft_flag(name, value)),
        _ => same_name(name, "draft") && flag(value) == Some(true),
    }
}

fn describe(name: &str, value: &Value) -> String {
    match value {
        Value::Array(_) | Value::Object(_) => format!("`{name}` is set"),
        _ => format!("`{name}` is {value}"),
    }
}
