//! A post's tags, which include its categories.

use std::collections::HashSet;

use anyhow::Result;
use serde_json::Value;

use super::front_matter::{FrontMatter, text};

const OTHER_PLACES: [&str; 5] =
    ["tag", "taxonomies.tags", "categories", "category", "taxonomies.categories"];

/// Trims each tag and drops repeats, except in an export's own `tags`, which are as stored.
pub fn take(front: &mut FrontMatter, is_export: bool) -> Result<Vec<String>> {
    let mut found = read(front, "tags")?;
    let mut tags = if is_export { found.split_off(0) } else { Vec::new() };
    for place in OTHER_PLACES {
        found.extend(read(front, place)?);
    }
    let mut seen: HashSet<_> = tags.iter().cloned().collect();
    let found = found.iter().map(|tag| tag.trim().to_owned());
    tags.extend(found.filter(|tag| !tag.is_empty() && seen.insert(tag.clone())));

    // Categories stay in `extra` too, or nobody could tell them from tags again.
    front.remove("tags");
    front.remove("tag");
    Ok(tags)
}

fn read(front: &FrontMatter, place: &str) -> Result<Vec<String>> {
    let list = match front.get(place)? {
        Some(Value::Array(items)) => return items.iter().map(|item| text(place, item)).collect(),
        Some(value) => text(place, value)?,
        None => return Ok(Vec::new()),
    };
    // Jekyll splits `tags` and `categories` at spaces, but not `tag` and `category`.
    Ok(match place.ends_with('s') && !list.contains(',') {
        true => list.split_whitespace().map(str::to_owned).collect(),
        false => list.split(',').map(|tag| tag.trim().to_owned()).collect(),
    })
}
