//! What an import last wrote to a post, which tells a changed file from a changed post.
//!
//! Digests are stored with posts, so what goes into them must stay as it is: after a change, every
//! file and every post would seem to have been edited.

use onceward_api::v1::Post;
use prost::Message;
use prost_types::{Struct, value::Kind};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::RESERVED;
use crate::markdown::front_matter::value;

/// Kept in the post's `extra`, so that it is written in the same call, and any clone can read it.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct Record {
    /// The [`digest`] of the site's file.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub digest: String,
    /// The slug that went with it.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub slug: String,
    /// The slug that the file asked for, if other files did too and it got another.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub shared_slug: String,
    /// A hash of what tells the site from another of its name, if it has anything.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub site: String,
    /// The [`version`] that was last written from an edited export.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub export: String,
}

impl Record {
    /// Empty for a post that no import has recorded.
    pub fn of(post: &Post) -> Self {
        let entry = post.extra.as_ref().and_then(|extra| extra.fields.get(RESERVED)?.kind.as_ref());
        let Some(Kind::StructValue(fields)) = entry else { return Self::default() };
        serde_json::from_value(value::from_struct(fields).into()).unwrap_or_default()
    }

    pub fn write_to(&self, post: &mut Post) {
        let entry = [(RESERVED.to_owned(), serde_json::json!(self))].into_iter().collect();
        post.extra.get_or_insert_default().fields.extend(value::to_struct(entry).fields);
    }
}

/// Which of the optional fields a file gives. The others are left to the editors.
#[derive(Clone, Copy, Debug)]
pub struct Owned {
    pub featured: bool,
    pub publish_time: bool,
}

impl Owned {
    pub const ALL: Self = Self { featured: true, publish_time: true };
}

/// A hash of what a file can say about a post, except for its slug.
pub fn digest(post: &Post, owned: Owned) -> String {
    let extra =
        post.extra.iter().flat_map(|extra| &extra.fields).filter(|(name, _)| *name != RESERVED);
    let fields = Post {
        title: post.title.clone(),
        summary: post.summary.clone(),
        author_id: post.author_id.clone(),
        coauthor_ids: post.coauthor_ids.clone(),
        byline: post.byline.clone(),
        tags: post.tags.clone(),
        published: post.published,
        featured: owned.featured && post.featured,
        extra: Some(Struct {
            fields: extra.map(|(name, value)| (name.clone(), value.clone())).collect(),
        }),
        publish_time: post.publish_time.filter(|_| owned.publish_time),
        ..Post::default()
    };
    // A `Struct` is a sorted map, so equal posts encode to equal bytes.
    hash(&[
        &fields.encode_length_delimited_to_vec(),
        &[owned.featured.into()],
        post.content.as_bytes(),
    ])
}

/// A digest together with a slug.
pub fn version(digest: &str, slug: &str) -> String {
    hash(&[digest.as_bytes(), slug.as_bytes()])
}

/// The versions of every file that could have left the post as it is.
pub fn versions_of(post: &Post) -> [String; 4] {
    [(false, false), (false, true), (true, false), (true, true)].map(|(featured, publish_time)| {
        version(&digest(post, Owned { featured, publish_time }), &post.slug)
    })
}

pub fn hash(parts: &[&[u8]]) -> String {
    let hasher = parts.iter().fold(Sha256::new(), Sha256::chain_update);
    hex::encode(&hasher.finalize()[..12])
}
