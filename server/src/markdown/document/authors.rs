//! A post's authors, and their byline.

use anyhow::Result;
use serde_json::Value;

use crate::markdown::front_matter::{FrontMatter, items, text};

/// Where authors are looked for, in order. The tables are Zola's and Hugo's.
const PLACES: [&str; 7] = [
    "authors",
    "author",
    "taxonomies.authors",
    "extra.authors",
    "extra.author",
    "params.authors",
    "params.author",
];

/// The authors' names as written. One string is one name, since commas occur inside names.
pub fn take(front: &mut FrontMatter) -> Result<Vec<String>> {
    for place in PLACES {
        let Some(value) = front.get(place)? else { continue };
        let entries = items(value);
        let mut names =
            entries.iter().map(|entry| name(place, entry)).collect::<Result<Vec<_>>>()?;
        names.retain(|name| !name.is_empty());
        // A table says more than a name, so it stays in `extra`.
        if !place.contains('.') && !entries.iter().any(Value::is_object) {
            front.remove(place);
        }
        if !names.is_empty() {
            return Ok(names);
        }
    }
    Ok(Vec::new())
}

fn name(place: &str, entry: &Value) -> Result<String> {
    let Value::Object(table) = entry else { return text(place, entry) };
    let name = ["name", "display_name"].iter().find_map(|name| table.get(*name));
    name.map_or(Ok(String::new()), |name| text(place, name))
}

pub fn byline(names: &[String]) -> String {
    names.join(if names.iter().any(|name| name.contains(',')) { "; " } else { ", " })
}
