//! The fields of a post that callers write: their limits, and the masks that choose among them.

use onceward_api::v1::Post;
use prost::Message;
use prost_types::{FieldMask, Struct, Value, value::Kind};
use tonic::Status;

use super::slug;
use crate::rpc::{
    field::{self, KIB, NAME_BYTES},
    time,
};

const MAX_TAGS: usize = 50;
/// Each level is three messages deep, and stock parsers stop at a hundred.
const MAX_EXTRA_DEPTH: usize = 24;
const OUTPUT_ONLY: [&str; 5] = ["id", "create_time", "update_time", "view_count", "etag"];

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
    if post.tags.len() > MAX_TAGS {
        let fault = format!("has {} items; the limit is {MAX_TAGS}", post.tags.len());
        return Err(field::invalid("post.tags", fault));
    }
    for (index, tag) in post.tags.iter().enumerate() {
        field::name(format_args!("post.tags[{index}]"), tag)?;
    }
    post.extra.take_if(|extra| extra.fields.is_empty());
    if let Some(extra) = &post.extra {
        field::size("post.extra", extra.encoded_len(), 64 * KIB)?;
        check_struct(extra, 1)?;
    }
    if let Some(publish_time) = &mut post.publish_time {
        *publish_time = time::encode(time::parse("post.publish_time", *publish_time)?);
    }
    Ok(())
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

/// Whatever is stored must have a JSON form, or it would break every listing in grpcurl.
fn check_struct(object: &Struct, depth: usize) -> Result<(), Status> {
    object.fields.iter().try_for_each(|(name, value)| {
        field::text("post.extra", name, usize::MAX)?;
        check_value(value, depth)
    })
}

fn check_value(value: &Value, depth: usize) -> Result<(), Status> {
    let invalid = |fault: &str| Err(field::invalid("post.extra", fault));
    match &value.kind {
        _ if depth > MAX_EXTRA_DEPTH => invalid(&format!("nests more than {MAX_EXTRA_DEPTH} deep")),
        None => invalid("holds a value with no kind"),
        Some(Kind::NumberValue(number)) if !number.is_finite() => {
            invalid("holds a number that is not finite")
        }
        Some(Kind::StringValue(text)) => field::text("post.extra", text, usize::MAX),
        Some(Kind::StructValue(object)) => check_struct(object, depth + 1),
        Some(Kind::ListValue(list)) => {
            list.values.iter().try_for_each(|v| check_value(v, depth + 1))
        }
        Some(_) => Ok(()),
    }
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
        let paths = mask.unwrap_or_default().paths;
        let names = || WRITABLE.iter().map(|field| field.name);
        let known = |path: &str| names().chain(OUTPUT_ONLY).chain(["*"]).any(|name| name == path);
        if let Some(unknown) = paths.iter().find(|path| !known(path)) {
            let names = names().collect::<Vec<_>>().join(", ");
            let fault = format!("names \"{unknown:.64}\", which is not one of {names}");
            return Err(field::invalid("update_mask", fault));
        }
        let named = |field: &&Writable| paths.iter().any(|path| path == field.name || path == "*");
        Ok((!paths.is_empty()).then(|| Self(WRITABLE.iter().filter(named).collect())))
    }

    pub fn copy(&self, from: &Post, to: &mut Post) {
        self.0.iter().for_each(|field| (field.copy)(from, to));
    }
}
