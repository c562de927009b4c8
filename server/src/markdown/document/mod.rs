//! What one file says about its post.

mod authors;
pub mod draft;
pub mod file_name;
pub mod images;
mod publish_time;
pub mod record;
mod secrets;
mod tags;

use anyhow::{Context, Result};
use onceward_api::v1::Post;
use prost_types::FieldMask;
use serde::{Deserialize, Serialize};

use self::{file_name::FileName, record::Owned};
use super::{
    front_matter::{
        Fields, FrontMatter,
        block::{self, Body},
        date, flag, is_one_of, value,
    },
    generators::{self, Defaults, Generator, Settings},
};
use crate::blog::slug;

/// The name of [`Exported`] in front matter, and of a [`record::Record`] in a post's `extra`.
pub const RESERVED: &str = "onceward";

/// The fields that every file decides, also by leaving them out.
const ALWAYS_WRITTEN: [&str; 11] = [
    "slug",
    "title",
    "summary",
    "content",
    "author_id",
    "coauthor_ids",
    "byline",
    "tags",
    "published",
    "source",
    "extra",
];

/// What an export must say beyond the usual front matter to give the same post back.
#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Exported {
    pub source: String,
    /// For a post without a source, which has nothing else to tell it from another blog's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// The [`record::version`] of the post when it was exported.
    pub version: String,
    /// If it is not the one that the byline gives.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub author_id: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub coauthor_ids: Vec<String>,
    /// If it has names, such as `title`, that would mean something else in the front matter.
    #[serde(skip_serializing_if = "Fields::is_empty")]
    pub extra: Fields,
}

/// Where a file lies, which says what its front matter leaves out.
pub struct Place<'a> {
    pub generator: &'static Generator,
    pub settings: &'a Settings,
    pub name: FileName,
    /// Its path from the root of its site.
    pub path: &'a str,
    pub source: String,
    /// What it inherits. Later ones win.
    pub defaults: Vec<&'a Defaults>,
    /// Whether a folder above it is named for drafts.
    pub in_drafts: bool,
    /// Why else its path makes it a draft, if it does.
    pub draft_reason: Option<String>,
}

impl<'a> Place<'a> {
    /// A file in a plain folder, with its path as its source.
    pub fn plain(path: &'a str, settings: &'a Settings) -> Self {
        Self {
            generator: &generators::PLAIN,
            settings,
            name: FileName::of(path.as_ref()),
            path,
            source: path.to_owned(),
            defaults: Vec::new(),
            in_drafts: false,
            draft_reason: None,
        }
    }
}

#[derive(Debug)]
pub struct Document {
    pub post: Post,
    pub body: Body,
    pub owned: Owned,
    /// For a file that `onceward export` wrote, its post's version then. Empty if it does not say.
    pub exported_version: Option<String>,
    /// Why the post is a draft, if it is one.
    pub draft_reason: Option<String>,
    /// The fields that were left out of `extra` as secret.
    pub secrets: Vec<String>,
}

impl Document {
    pub fn parse(text: &str, place: Place) -> Result<Self> {
        let (mut front, body) = block::split(text, place.generator.syntax)?;
        let exported = front.0.remove(RESERVED).map(serde_json::from_value::<Exported>);
        let exported = exported.transpose().context("`onceward` is not as an export writes it")?;
        let is_export = exported.is_some();
        // An export says everything itself, also if its folder lies within some site.
        let no_settings = Settings::default();
        let place = match is_export {
            true => Place {
                generator: &generators::EXPORT,
                settings: &no_settings,
                defaults: Vec::new(),
                draft_reason: None,
                ..place
            },
            false => place,
        };

        let mut draft_reason = draft::reason(&front, place.settings.zone)?;
        let inherited = inherit(&mut front, &place, &mut draft_reason)?;
        front.remove("draft");
        let secrets = secrets::remove(&mut front.0);
        let tags = tags::take(&mut front, &place, is_export)?;
        let mut draft_reason = draft_reason.or_else(|| draft::reason_in_site(&place, &tags));
        let date = match is_export {
            true => publish_time::take_field(&mut front, &place)?,
            false => publish_time::take(&mut front, &place)?,
        };
        if date.is_none() && draft_reason.is_none() && !is_export {
            draft_reason = publish_time::check_undated(&front, &place)?;
        }

        let featured = front.get("featured")?.and_then(flag);
        if featured.is_some() {
            front.remove("featured");
        }
        // People leave white space around text, and an export means every character.
        let tidy = |text: String| if is_export { text } else { text.trim().to_owned() };
        let mut take = |names: &[&str]| anyhow::Ok(take_text(&mut front, names)?.map(tidy));
        let slug = take(&["slug"])?.filter(|slug| !slug.is_empty());
        let title = take(&["title"])?.filter(|title| !title.is_empty());
        let summary = take(&["description", "summary", "excerpt"])?;
        let mut authors = authors::take(&mut front)?;
        authors.entries = authors.entries.into_iter().map(tidy).collect();
        inherited.iter().for_each(|name| front.remove(name));
        let exported = exported.unwrap_or(Exported { source: place.source, ..Exported::default() });
        front.0.extend(exported.extra);

        let of_first_entry =
            || slug::from_title(authors.entries.first().map_or("", String::as_str));
        let (author_id, coauthor_ids) = match is_export {
            true => (exported.author_id.unwrap_or_else(of_first_entry), exported.coauthor_ids),
            false => authors.ids(),
        };
        let post = Post {
            id: exported.id.unwrap_or_default(),
            slug: slug.unwrap_or_else(|| place.name.slug()),
            title: title.unwrap_or_else(|| place.name.title()),
            summary: summary.unwrap_or_default(),
            content: body.content(text),
            author_id,
            coauthor_ids,
            byline: authors.byline(),
            tags,
            published: draft_reason.is_none(),
            featured: featured.unwrap_or_default(),
            source: exported.source,
            extra: Some(value::to_struct(front.0)).filter(|extra| !extra.fields.is_empty()),
            publish_time: date.map(date::timestamp),
            ..Post::default()
        };
        let owned = Owned { featured: featured.is_some(), publish_time: date.is_some() };
        let exported_version = is_export.then_some(exported.version);
        Ok(Self { post, body, owned, exported_version, draft_reason, secrets })
    }

    /// The fields that an import writes.
    pub fn mask(&self) -> FieldMask {
        let featured = self.owned.featured.then_some("featured");
        let publish_time = self.owned.publish_time.then_some("publish_time");
        let paths = ALWAYS_WRITTEN.into_iter().chain(featured).chain(publish_time);
        FieldMask { paths: paths.map(str::to_owned).collect() }
    }
}

/// Adds the inherited fields that the file does not set, and returns their names.
fn inherit(
    front: &mut FrontMatter,
    place: &Place,
    draft_reason: &mut Option<String>,
) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for Defaults { fields, origin, .. } in place.defaults.iter().rev() {
        let mut added = FrontMatter::default();
        for (name, value) in fields {
            if !is_one_of(name, &["slug", RESERVED]) && front.get(name)?.is_none() {
                added.0.insert(name.clone(), value.clone());
                names.push(name.clone());
            }
        }
        if draft_reason.is_none() {
            let reason = draft::reason(&added, place.settings.zone)
                .with_context(|| format!("in {origin}"))?;
            *draft_reason = reason.map(|reason| format!("{reason} in {origin}"));
        }
        front.0.extend(added.0);
    }
    Ok(names)
}

/// Takes the first of `names` that has any text. Those after it stay in `extra`.
fn take_text(front: &mut FrontMatter, names: &[&str]) -> Result<Option<String>> {
    for name in names {
        let text = front.text(name)?;
        front.remove(name);
        if text.is_some() {
            return Ok(text);
        }
    }
    Ok(None)
}
