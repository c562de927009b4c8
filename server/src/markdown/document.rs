//! What one file says about its post.

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use onceward_api::v1::Post;
use prost_types::FieldMask;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{
    authors, date, draft,
    file_name::FileName,
    front_matter::{self, FrontMatter, flag},
    tags, value,
};
use crate::blog::slug;

/// The name in the front matter under which an export keeps [`Exported`].
pub const EXPORTED: &str = "onceward";

/// The fields that every file decides, also by leaving them out.
const OWNED: [&str; 9] =
    ["title", "summary", "content", "author_id", "byline", "tags", "published", "source", "extra"];

/// What an export must say beyond the usual front matter to give the same post back.
#[derive(Debug, Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Exported {
    pub source: String,
    /// For a post without a source, which has nothing else to tell it from another blog's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    /// If it is not the one that the byline gives.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub author_id: Option<String>,
    /// If it has names, such as `title`, that would mean something else in the front matter.
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub extra: Map<String, Value>,
}

/// Where a file lies, which says what its front matter leaves out.
pub struct Place {
    pub name: FileName,
    pub source: String,
    pub in_drafts: bool,
}

#[derive(Debug)]
pub struct Document {
    pub post: Post,
    /// Whether the file says if the post is featured. Otherwise that is left to the editors.
    owns_featured: bool,
}

impl Document {
    pub fn parse(text: &str, place: Place) -> Result<Self> {
        let (mut front, content) = front_matter::split(text)?;
        let exported = front.0.remove(EXPORTED).map(serde_json::from_value::<Exported>);
        let exported = exported.transpose().context("`onceward` is not as an export writes it")?;
        // People leave white space around text, and an export means every character.
        let is_export = exported.is_some();
        let tidy = |text: String| if is_export { text } else { text.trim().to_owned() };
        let exported = exported.unwrap_or(Exported { source: place.source, ..Exported::default() });

        let published = !(draft::is_draft(&front)? || place.in_drafts);
        front.remove("draft");
        let date = match take_date(&mut front)? {
            None if !is_export => place.name.date()?,
            date => date,
        };
        let featured = front.get("featured")?.and_then(flag);
        if featured.is_some() {
            front.remove("featured");
        }
        let mut take = |names: &[&str]| anyhow::Ok(take_text(&mut front, names)?.map(tidy));
        let slug = take(&["slug"])?.filter(|slug| !slug.is_empty());
        let title = take(&["title"])?.filter(|title| !title.is_empty());
        let summary = take(&["description", "summary", "excerpt"])?;
        let authors: Vec<_> = authors::take(&mut front)?.into_iter().map(tidy).collect();
        let tags = tags::take(&mut front, is_export)?;
        front.0.extend(exported.extra);

        let first_author = authors.first().map_or("", String::as_str);
        let post = Post {
            id: exported.id.unwrap_or_default(),
            slug: slug.unwrap_or_else(|| place.name.slug()),
            title: title.unwrap_or_else(|| place.name.title()),
            summary: summary.unwrap_or_default(),
            content,
            author_id: exported.author_id.unwrap_or_else(|| slug::from_title(first_author)),
            byline: authors::byline(&authors),
            tags,
            published,
            featured: featured.unwrap_or_default(),
            source: exported.source,
            extra: Some(value::to_struct(front.0)).filter(|extra| !extra.fields.is_empty()),
            publish_time: date.map(date::timestamp),
            ..Post::default()
        };
        Ok(Self { post, owns_featured: featured.is_some() })
    }

    /// The fields that an import writes.
    pub fn mask(&self) -> FieldMask {
        let featured = self.owns_featured.then_some("featured");
        let publish_time = self.post.publish_time.map(|_| "publish_time");
        let paths = OWNED.into_iter().chain(featured).chain(publish_time);
        FieldMask { paths: paths.map(str::to_owned).collect() }
    }

    /// Whether `stored` already says all that the file does, wherever it came from.
    pub fn describes(&self, stored: &Post) -> bool {
        let post = &self.post;
        post.slug == stored.slug
            && post.title == stored.title
            && post.summary == stored.summary
            && post.content == stored.content
            && post.author_id == stored.author_id
            && post.byline == stored.byline
            && post.tags == stored.tags
            && post.published == stored.published
            && post.extra.as_ref() == stored.extra.as_ref().filter(|extra| !extra.fields.is_empty())
            && (!self.owns_featured || post.featured == stored.featured)
            && (post.publish_time.is_none() || post.publish_time == stored.publish_time)
    }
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

/// Hugo shows a post from its `publishDate` on, whatever its `date`.
fn take_date(front: &mut FrontMatter) -> Result<Option<DateTime<Utc>>> {
    if front.get("published")?.and_then(flag).is_some() {
        front.remove("published");
    }
    for name in ["publishDate", "pubDate", "published", "date"] {
        let date = date::field(front, name)?;
        front.remove(name);
        if date.is_some() {
            return Ok(date);
        }
    }
    Ok(None)
}
