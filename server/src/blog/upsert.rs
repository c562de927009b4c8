//! UpsertPost, for one request or a group of them.

use onceward_api::v1::{Post, UpsertPostRequest};
use onceward_idempotency::{
    BatchHandler, BatchResult, Clock, Prepared, PreparedHandler, WithMetadata, Writes,
};
use onceward_support::{IndexedQuery, trace};
use prost::Message;
use sqlx::PgConnection;
use tonic::{
    Status,
    metadata::{MetadataMap, MetadataValue},
};
use tracing::Instrument;

use super::{
    changes::{Change, Changes},
    fields,
    mask::Mask,
    row::{Stored, post_columns},
};
use crate::{
    database::{Reader, column},
    rpc::{errors::SLUG_TAKEN, field},
};

/// A small request can name a large post. If a group's posts have more content than this, the query
/// returns NULL for it. That fails the group, and its members then run one by one.
const MAX_READ_BYTES: i64 = 4 << 20;

macro_rules! select {
    ($name:literal, $locking:literal) => {
        IndexedQuery {
            name: $name,
            sql: concat!(
                "SELECT ",
                post_columns!(
                    "CASE WHEN $2 >= (
                         SELECT sum(octet_length(content)) FROM posts WHERE slug = ANY($1)
                     ) THEN content END"
                ),
                ", is_unannounced FROM posts
                 WHERE id = ANY(ARRAY(SELECT id FROM posts WHERE slug = ANY($1)))
                 ORDER BY id",
                $locking
            ),
            index: "posts_by_slug",
            samples: &["SELECT ARRAY['slug'], 1000000"],
        }
    };
}

pub const READ: IndexedQuery = select!("read posts by slug", "");
/// In the order of their ids, as views lock them too.
pub const LOCK: IndexedQuery = select!("lock posts by slug", " FOR UPDATE");

#[derive(Clone)]
pub struct UpsertPost {
    pub clock: Clock,
    pub reader: Reader,
}

/// A request that has passed every check that needs no database.
pub struct Upsert {
    post: Post,
    mask: Mask,
    overwrite: bool,
    traceparent: Option<String>,
}

type Reply = WithMetadata<Post>;

impl BatchHandler for UpsertPost {
    type Request = UpsertPostRequest;
    type Input = Upsert;
    type Response = Reply;

    fn parse(&self, _: &str, request: UpsertPostRequest) -> Result<Upsert, Status> {
        let mut post = field::required("post", request.post)?;
        fields::check(&mut post)?;
        let mask = Mask::parse(request.update_mask)?.unwrap_or_else(Mask::all);
        if post.slug.is_empty() {
            fields::complete(&mut post)?;
        }
        Ok(Upsert { post, mask, overwrite: request.overwrite, traceparent: trace::current() })
    }

    fn rows(&self, upsert: &Upsert) -> Vec<String> {
        vec![upsert.post.slug.clone()]
    }

    async fn run(
        &self,
        transaction: &mut PgConnection,
        upserts: Vec<Upsert>,
    ) -> BatchResult<Reply> {
        let slugs = column(&upserts, |upsert| &upsert.post.slug);
        let query =
            sqlx::query(LOCK.sql).bind(slugs).bind(MAX_READ_BYTES).try_map(Stored::from_row);
        let stored =
            query.fetch_all(&mut *transaction).instrument(trace::database(LOCK.name)).await?;
        let (results, writes) = self.upsert_all(&Vec::from_iter(&upserts), stored);
        writes.run(transaction, "upsert posts").await.map(|()| results)
    }
}

impl PreparedHandler for UpsertPost {
    async fn prepare(&self, upserts: &[&Upsert]) -> sqlx::Result<Prepared<Reply>> {
        let slugs = column(upserts, |upsert| &upsert.post.slug);
        let (query, mut stored) =
            (sqlx::query(READ.sql).bind(slugs).bind(MAX_READ_BYTES), Vec::new());
        let keep = |row| {
            stored.push(Stored::from_row(row)?);
            Ok(stored.last().map_or(0, |last| last.post.encoded_len()))
        };
        self.reader.for_each(READ.name, query, keep).await?;
        let (results, writes) = self.upsert_all(upserts, stored);
        Ok(Prepared { responses: results.into_iter().map(Result::ok).collect(), writes })
    }
}

impl UpsertPost {
    /// A post that is missing from `stored` is taken to be new. If it is not, the writes fail.
    fn upsert_all(
        &self,
        upserts: &[&Upsert],
        stored: Vec<Stored>,
    ) -> (Vec<Result<Reply, Status>>, Writes) {
        let mut changes = Changes::new(&self.clock, stored);
        let results = upserts.iter().map(|upsert| upsert.apply(&mut changes).map(reply));
        (results.collect(), changes.into_writes())
    }
}

impl Upsert {
    fn apply(&self, changes: &mut Changes) -> Result<(Post, Change), Status> {
        let Self { post, mask, overwrite, traceparent } = self;
        match changes.get(&post.slug) {
            None => {
                fields::require_title(post)?;
                Ok((changes.create(post, traceparent)?, Change::Created))
            }
            Some(stored) if stored.post.source != post.source && !overwrite => {
                let message = format!(
                    "a post from another source has the slug {:?}; `overwrite` replaces it",
                    post.slug
                );
                let problem = SLUG_TAKEN.because(message).with("slug", &post.slug);
                Err(problem.with("source", &stored.post.source).into())
            }
            Some(_) => changes.edit(&post.slug, post, mask, traceparent),
        }
    }
}

fn reply((post, change): (Post, Change)) -> Reply {
    let change = MetadataValue::from_static(match change {
        Change::Created => "created",
        Change::Updated => "updated",
        Change::Unchanged => "unchanged",
    });
    let mut metadata = MetadataMap::new();
    metadata.insert("onceward-change", change);
    WithMetadata(post, metadata)
}
