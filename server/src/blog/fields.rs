//! The fields of a post that callers write: their limits, and the masks that choose among them.

use onceward_api::v1::Post;
use prost_types::FieldMask;
use tonic::Status;

use super::slug;
use crate::rpc::{
    extra,
    field::{self, KIB, NAME_BYTES},
    mask, time,
};

/// The limit of a post's tags, and of its co-authors.
const MAX_NAMES: usize = 50;
const OUTPUT_ONLY: [&str; 7] =
    ["id", "create_time", "update_time", "delete_time", "view_count", "etag", "former_slug"];

/// Checks every limit, and brings equal values to one form so that a change is a real change.
pub fn check(post: &mut Post) -> Result<(), Status> {
    field::text("post.slug", &post.slug, NAME_BYTES)?;
    if post.slug.contains(char::is_control)
        || (!post.slug.is_empty() && post.slug.trim().is_empty())
    {
        return Err(field::invalid("post.slug", "may not be blank or hold control characters"));
    }
    field::text("post.title", &post.title, KIB)?;
    field::text("post.summary", &post.summary, 8 * KIB)?;
    field::text("post.content", &post.content, KIB * KIB)?;
    field::text("post.author_id", &post.author_id, NAME_BYTES)?;
    field::text("post.byline", &post.byline, KIB)?;
    field::text("post.source", &post.source, KIB)?;
    check_names("post.tags", &post.tags)?;
    check_names("post.coauthor_ids", &post.coauthor_ids)?;
    extra::check("post.extra", &mut post.extra)?;
    if let Some(publish_time) = &mut post.publish_time {
        *publish_time = time::encode(time::parse("post.publish_time", *publish_time)?);
    }
    Ok(())
}

fn check_names(list: &str, names: &[String]) -> Result<(), Status> {
    field::count(list, names.len(), MAX_NAMES)?;
    let mut names = names.iter().enumerate();
    names.try_for_each(|(index, name)| field::name(format_args!("{list}[{index}]"), name))
}

/// Checks that a post about to be stored has what it needs, and makes its slug if it has none.
pub fn complete(post: &mut Post) -> Result<(), Status> {
    require_title(post)?;
    if post.slug.is_empty() {
        post.slug = slug::from_title(&post.title);
    }
    if post.slug.is_empty() {
        return Err(field::invalid("post.slug", "is required if the title has no letter or digit"));
    }
    Ok(())
}

pub fn require_title(post: &Post) -> Result<(), Status> {
    field::required_text("post.title", &post.title, KIB)
}

struct Writable {
    name: &'static str,
    is_set: fn(&Post) -> bool,
    copy: fn(from: &Post, to: &mut Post),
}

macro_rules! writable {
    ($($field:ident),+) => {
        &[$(Writable {
            name: stringify!($field),
            is_set: |post| post.$field != Post::default().$field,
            copy: |from, to| to.$field.clone_from(&from.$field),
        }),+]
    };
}

const WRITABLE: &[Writable] = writable!(
    slug,
    title,
    summary,
    content,
    author_id,
    coauthor_ids,
    byline,
    tags,
    published,
    featured,
    source,
    extra,
    publish_time
);

/// The fields that an edit writes.
pub struct Mask(Vec<&'static Writable>);

impl Mask {
    pub fn all() -> Self {
        Self(WRITABLE.iter().collect())
    }

    pub fn set_in(post: &Post) -> Self {
        Self(WRITABLE.iter().filter(|field| (field.is_set)(post)).collect())
    }

    /// `None` if the caller named no field. Output-only fields are ignored, as the AIPs ask.
    pub fn parse(mask: Option<FieldMask>) -> Result<Option<Self>, Status> {
        let names = Vec::from_iter(WRITABLE.iter().map(|field| field.name));
        let fields = |named: Vec<_>| WRITABLE.iter().filter(move |it| named.contains(&it.name));
        Ok(mask::parse(mask, &names, &OUTPUT_ONLY)?.map(|named| Self(fields(named).collect())))
    }

    pub fn copy(&self, from: &Post, to: &mut Post) {
        self.0.iter().for_each(|field| (field.copy)(from, to));
    }
}
