//! A post's tags, which include its categories.

use std::collections::HashSet;

use anyhow::Result;
use serde_json::Value;

use super::Place;
use crate::markdown::front_matter::{FrontMatter, text};

/// `tags` comes first.
const PLACES: [&str; 8] = [
    "tags",
    "tag",
    "taxonomies.tags",
    "params.tags",
    "categories",
    "category",
    "taxonomies.categories",
    "params.categories",
];

/// Trims each tag and drops repeats, except in an export's own `tags`, which are as stored.
pub fn take(front: &mut FrontMatter, place: &Place, is_export: bool) -> Result<Vec<String>> {
    let (mut tags, mut found) = (Vec::new(), Vec::new());
    for name in PLACES {
        let into = if is_export && name == "tags" { &mut tags } else { &mut found };
        let added = place.defaults.iter().filter(|defaults| defaults.adds_tags);
        for value in added.filter_map(|defaults| defaults.fields.get(name)).chain(front.get(name)?)
        {
            // Jekyll splits `tags` and `categories` at spaces, but not `tag` and `category`.
            let at_spaces = place.generator.splits_tags_at_spaces && name.ends_with('s');
            match value {
                Value::Array(_) => flatten(name, value, into)?,
                _ => into.extend(split(&text(name, value)?, at_spaces)),
            }
        }
    }
    let mut seen: HashSet<_> = tags.iter().cloned().collect();
    let found = found.iter().map(|tag| tag.trim().to_owned());
    tags.extend(found.filter(|tag| !tag.is_empty() && seen.insert(tag.clone())));

    // Categories stay in `extra` too, or nobody could tell them from tags again.
    front.remove("tags");
    front.remove("tag");
    Ok(tags)
}

/// Hexo writes a category and its subcategories as a list within the list.
fn flatten(name: &str, value: &Value, into: &mut Vec<String>) -> Result<()> {
    match value {
        Value::Array(items) => items.iter().try_for_each(|item| flatten(name, item, into))?,
        _ => into.push(text(name, value.get("name").unwrap_or(value))?),
    }
    Ok(())
}

fn split(list: &str, at_spaces: bool) -> Vec<String> {
    match at_spaces && !list.contains(',') {
        true => list.split_whitespace().map(str::to_owned).collect(),
        false => list.split(',').map(|tag| tag.trim().to_owned()).collect(),
    }
}
