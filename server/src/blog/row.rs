//! A post as its table holds it.

use onceward_api::v1::Post;
use prost::Message;
use prost_types::Struct;
use sqlx::{Row, postgres::PgRow};
use uuid::Uuid;

use crate::rpc::time::{self, Time};

/// The columns that [`post`] reads, given an expression for the content.
#[macro_export]
macro_rules! post_columns {
    ($content:literal) => {
        concat!(
            "id, slug, title, summary, author_id, byline, tags, is_published, is_featured, source,
             extra, publish_time, create_time, update_time, view_count, version, ",
            $content
        )
    };
}

pub(super) use crate::post_columns;

pub fn post(row: &PgRow) -> sqlx::Result<Post> {
    let extra = row.try_get::<Option<&[u8]>, _>(10)?.map(Struct::decode).transpose();
    Ok(Post {
        id: row.try_get::<Uuid, _>(0)?.to_string(),
        slug: row.try_get(1)?,
        title: row.try_get(2)?,
        summary: row.try_get(3)?,
        author_id: row.try_get(4)?,
        byline: row.try_get(5)?,
        tags: row.try_get(6)?,
        published: row.try_get(7)?,
        featured: row.try_get(8)?,
        source: row.try_get(9)?,
        extra: extra.map_err(|error| sqlx::Error::Decode(error.into()))?,
        publish_time: row.try_get::<Option<Time>, _>(11)?.map(time::encode),
        create_time: Some(time::encode(row.try_get(12)?)),
        update_time: Some(time::encode(row.try_get(13)?)),
        view_count: row.try_get(14)?,
        etag: row.try_get::<i64, _>(15)?.to_string(),
        content: row.try_get(16)?,
        ..Post::default()
    })
}

pub fn extra(post: &Post) -> Option<Vec<u8>> {
    post.extra.as_ref().map(Struct::encode_to_vec)
}

pub fn publish_time(post: &Post) -> Option<Time> {
    post.publish_time.and_then(time::decode)
}
