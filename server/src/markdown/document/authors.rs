//! A post's authors: their byline and their ids.

use std::collections::HashSet;

use anyhow::Result;
use serde_json::Value;

use crate::{
    blog::slug,
    markdown::front_matter::{FrontMatter, items, text},
};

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

/// What stands between two names in one string, besides a comma.
const CONJUNCTIONS: [&str; 3] = [" and ", " & ", " on behalf of "];

#[derive(Default)]
pub struct Authors {
    /// As written. A string is one entry, however many names it has.
    pub entries: Vec<String>,
    is_string: bool,
}

impl Authors {
    pub fn byline(&self) -> String {
        let has_comma = self.entries.iter().any(|entry| entry.contains(','));
        self.entries.join(if has_comma { "; " } else { ", " })
    }

    /// The first author's id, and those of the others.
    pub fn ids(&self) -> (String, Vec<String>) {
        let names = match &self.entries[..] {
            [string] if self.is_string => split(string),
            entries => entries.iter().map(String::as_str).collect(),
        };
        let mut seen = HashSet::new();
        let ids = names.into_iter().map(slug::from_title);
        let mut ids = ids.filter(|id| !id.is_empty() && seen.insert(id.clone()));
        (ids.next().unwrap_or_default(), ids.collect())
    }
}

/// A comma may be part of a name, as in `Tea, Inc.`, so it only separates names of several words.
fn split(string: &str) -> Vec<&str> {
    let mut names = Vec::from_iter(string.split(','));
    for conjunction in CONJUNCTIONS {
        names = names.into_iter().flat_map(|part| part.split(conjunction)).collect();
    }
    let is_one_word = |name: &&str| name.split_whitespace().count() == 1;
    if string.contains(',') && names.iter().any(is_one_word) { vec![string] } else { names }
}

pub fn take(front: &mut FrontMatter) -> Result<Authors> {
    for place in PLACES {
        let Some(value) = front.get(place)? else { continue };
        let (entries, is_string) = (items(value), value.is_string());
        let mut names =
            entries.iter().map(|entry| name(place, entry)).collect::<Result<Vec<_>>>()?;
        names.retain(|name| !name.is_empty());
        // A table says more than a name, so it stays in `extra`.
        if !place.contains('.') && !entries.iter().any(Value::is_object) {
            front.remove(place);
        }
        if !names.is_empty() {
            return Ok(Authors { entries: names, is_string });
        }
    }
    Ok(Authors::default())
}

fn name(place: &str, entry: &Value) -> Result<String> {
    let Value::Object(table) = entry else { return text(place, entry) };
    let name = ["name", "display_name"].iter().find_map(|name| table.get(*name));
    name.map_or(Ok(String::new()), |name| text(place, name))
}
