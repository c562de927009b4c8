//! A post as its table holds it.

use onceward_api::v1::Post;
use prost::Message;
use prost_types::Struct;
use sqlx::{Row, postgres::PgRow};
use tonic::Status;
use uuid::Uuid;

use crate::rpc::{
    errors::ETAG_MISMATCH,
    time::{self, Time},
};

/// The columns that [`post`] reads, given an expression for the content.
#[macro_export]
macro_rules! post_columns {
    ($content:literal) => {
        concat!(
            "id, slug, title, summary, author_id, byline, tags, is_published, is_featured, source,
             extra, publish_time, create_time, update_time, view_count, version, coauthor_ids, ",
            $content
        )
    };
}

pub(super) use crate::post_columns;

/// The bytes of the rows before this one in `$order`, given an expression for the content's bytes.
/// It counts only the long columns, so a page that it bounds is never cut too early.
macro_rules! bytes_before {
    ($content_bytes:literal, $order:expr) => {
        concat!(
            "coalesce(sum(octet_length(summary) + coalesce(octet_length(extra), 0) + ",
            $content_bytes,
            ") OVER (",
            $order,
            " ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING), 0) AS bytes_before"
        )
    };
}

pub(super) use bytes_before;

/// How many columns [`post_columns`] has.
pub(super) const COLUMNS: usize = 18;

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
        coauthor_ids: row.try_get(16)?,
        content: row.try_get(17)?,
        ..Post::default()
    })
}

/// From the columns of a post, and `delete_time`.
pub(super) fn revision(row: &PgRow) -> sqlx::Result<Post> {
    let delete_time = row.try_get::<Option<Time>, _>("delete_time")?.map(time::encode);
    Ok(Post { delete_time, ..post(row)? })
}

pub fn extra(post: &Post) -> Option<Vec<u8>> {
    post.extra.as_ref().map(Struct::encode_to_vec)
}

pub fn publish_time(post: &Post) -> Option<Time> {
    post.publish_time.and_then(time::decode)
}

/// A post and the columns that are not part of it.
#[derive(Clone)]
pub(super) struct Stored {
    pub id: Uuid,
    pub post: Post,
    pub version: i64,
    /// Scheduled, with its `post.published` event still to be sent.
    pub is_unannounced: bool,
}

impl Stored {
    /// From the columns of a post, and `is_unannounced`.
    pub fn from_row(row: PgRow) -> sqlx::Result<Self> {
        Self::with(post(&row)?, &row)
    }

    /// From the columns of a post, `is_unannounced` and `delete_time`.
    pub fn from_revision(row: PgRow) -> sqlx::Result<Self> {
        Self::with(revision(&row)?, &row)
    }

    fn with(post: Post, row: &PgRow) -> sqlx::Result<Self> {
        let (id, version) = (row.try_get("id")?, row.try_get("version")?);
        Ok(Self { id, post, version, is_unannounced: row.try_get("is_unannounced")? })
    }

    pub fn is_deleted(&self) -> bool {
        self.post.delete_time.is_some()
    }

    /// The etag in the event of this version's deletion.
    pub fn deletion_etag(&self) -> String {
        (self.version + 1).to_string()
    }

    pub fn check_etag(&self, etag: &str) -> Result<(), Status> {
        let is_current =
            etag == self.post.etag || self.is_deleted() && etag == self.deletion_etag();
        if etag.is_empty() || is_current {
            return Ok(());
        }
        let problem = ETAG_MISMATCH.because("the post has changed since this etag; read it again");
        Err(problem.with("etag", &self.post.etag).into())
    }
}
