//! GetPost. Lookups that are waiting go to the database as one query.

use std::{hash::Hash, sync::Arc};

use bytes::Bytes;
use onceward_api::v1::{GetPostRequest, get_post_request::By};
use onceward_idempotency::grpc::Frame;
use onceward_support::IndexedQuery;
use sqlx::{
    Decode, Encode, Postgres, Row, Type,
    postgres::{PgHasArrayType, PgRow},
};
use tonic::Status;
use uuid::Uuid;

use super::row::{self, post_columns};
use crate::{
    auth::{Caller, Scope},
    database::Reader,
    rpc::{
        errors::NOT_FOUND,
        field,
        sharing::{Lookups, Waiting},
    },
};

macro_rules! select_where {
    ($condition:literal) => {
        concat!(
            "SELECT ",
            post_columns!("content"),
            ", is_published AND published_at <= now() AS is_visible FROM posts WHERE ",
            $condition
        )
    };
}

/// `ORDER BY` rules out the other indexes that have `id`, which cost the same on a tiny table.
pub const BY_ID: IndexedQuery = IndexedQuery {
    name: "get posts by id",
    sql: select_where!("id = ANY($1) ORDER BY id"),
    index: "posts_pkey",
    samples: &["SELECT ARRAY(SELECT id FROM posts ORDER BY id LIMIT 3)"],
};

pub const BY_SLUG: IndexedQuery = IndexedQuery {
    name: "get posts by slug",
    sql: select_where!("slug = ANY($1)"),
    index: "posts_by_slug",
    samples: &["SELECT ARRAY(SELECT slug FROM posts ORDER BY slug LIMIT 3)"],
};

/// The post that each slug leads to: the one that has it, or else the last to have had it, visible
/// ones first. A post may have been given the slug since it was looked for.
pub const BY_FORMER_SLUG: IndexedQuery = IndexedQuery {
    name: "find posts by former slugs",
    sql: "WITH holders AS MATERIALIZED (
              SELECT slug, id, true AS is_visible, timestamptz 'infinity' AS held_until
              FROM posts WHERE slug = ANY($1)
              UNION ALL
              SELECT slug, post_id, (
                  SELECT is_published AND published_at <= now() FROM posts WHERE id = post_id
              ), rename_time
              FROM post_slugs WHERE slug = ANY($1)
          )
          SELECT DISTINCT ON (slug) slug, id FROM holders WHERE is_visible IS NOT NULL
          ORDER BY slug, is_visible DESC, held_until DESC",
    index: "posts_by_former_slug",
    samples: &["SELECT ARRAY(SELECT slug FROM post_slugs ORDER BY slug LIMIT 3)"],
};

#[derive(Clone)]
struct Found {
    /// A framed `Post`.
    frame: Bytes,
    is_visible: bool,
}

pub struct Finder {
    by_id: Arc<Lookups<Uuid, Found>>,
    by_slug: Arc<Lookups<String, Found>>,
    by_former_slug: Arc<Lookups<String, Uuid>>,
}

impl Finder {
    pub fn new(reader: &Reader) -> Self {
        let reader = &reader.with_own_limit();
        Self {
            by_id: lookups(reader, BY_ID, "id"),
            by_slug: lookups(reader, BY_SLUG, "slug"),
            by_former_slug: former_slugs(reader),
        }
    }

    pub async fn get(&self, caller: &Caller, request: GetPostRequest) -> Result<Bytes, Status> {
        if request.include_hidden {
            caller.require(Scope::BlogPreview)?;
        }
        let found = match request.by {
            Some(By::Id(id)) => self.by_id.get(field::id("id", &id)?).await?,
            Some(By::Slug(slug)) => {
                field::name("slug", &slug)?;
                self.by_any_slug(slug).await?
            }
            None => return Err(field::invalid("id", "or slug is required")),
        };
        let found = found.filter(|found| found.is_visible || request.include_hidden);
        Ok(found.ok_or_else(unknown)?.frame)
    }

    async fn by_any_slug(&self, slug: String) -> Result<Option<Found>, Status> {
        if let Some(found) = self.by_slug.get(slug.clone()).await? {
            return Ok(Some(found));
        }
        let Some(id) = self.by_former_slug.get(slug).await? else { return Ok(None) };
        self.by_id.get(id).await
    }
}

fn former_slugs(reader: &Reader) -> Arc<Lookups<String, Uuid>> {
    let reader = reader.clone();
    Lookups::new(move |slugs: Vec<String>, waiting: Waiting<String, Uuid>| {
        let found = move |row: PgRow| {
            waiting.answer(&row.try_get("slug")?, row.try_get("id")?);
            Ok(0)
        };
        let (reader, query) = (reader.clone(), sqlx::query(BY_FORMER_SLUG.sql).bind(slugs));
        async move { reader.for_each(BY_FORMER_SLUG.name, query, found).await }
    })
}

fn lookups<K>(reader: &Reader, by: IndexedQuery, key: &'static str) -> Arc<Lookups<K, Found>>
where
    K: for<'a> Encode<'a, Postgres>
        + for<'a> Decode<'a, Postgres>
        + Type<Postgres>
        + PgHasArrayType,
    K: Clone + Eq + Hash + Send + Unpin + 'static,
{
    let reader = reader.clone();
    Lookups::new(move |keys: Vec<K>, waiting: Waiting<K, Found>| {
        let found = move |row: PgRow| {
            let frame = Frame::encode(&row::post(&row)?).into_bytes();
            let bytes = frame.len();
            let found = Found { frame, is_visible: row.try_get("is_visible")? };
            waiting.answer(&row.try_get(key)?, found);
            Ok(bytes)
        };
        let (reader, query) = (reader.clone(), sqlx::query(by.sql).bind(keys));
        async move { reader.for_each(by.name, query, found).await }
    })
}

/// A hidden post gets the same answer as a missing one.
pub fn unknown() -> Status {
    NOT_FOUND.because("there is no such post").into()
}
