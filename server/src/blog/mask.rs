//! Which fields of a post an edit writes.

use onceward_api::v1::Post;
use prost_types::FieldMask;
use tonic::Status;

use crate::rpc::mask;

const OUTPUT_ONLY: [&str; 7] =
    ["id", "create_time", "update_time", "delete_time", "view_count", "etag", "former_slug"];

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
