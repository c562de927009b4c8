//! UpsertPost, UpdatePost and DeletePost. Each locks its post, and decides from what it finds.

use onceward_api::v1::{DeletePostRequest, Post, UpdatePostRequest, UpsertPostRequest};
use onceward_idempotency::{BatchHandler, database_error};
use onceward_support::{IndexedQuery, trace};
use sqlx::{Encode, PgConnection, Postgres, Row, Type, postgres::PgRow};
use tonic::Status;
use tracing::Instrument;
use uuid::Uuid;

use super::{
    create::{CreatePost, NewPost, slug_taken},
    fields::{self, Mask},
    lookup::unknown,
    row::{self, post_columns},
};
use crate::{
    outbox::{Events, PostEvent},
    rpc::{
        errors::{ETAG_MISMATCH, SLUG_TAKEN},
        field,
        time::{self, Time},
    },
};

macro_rules! lock_where {
    ($condition:literal) => {
        concat!(
            "SELECT ",
            post_columns!("content"),
            ", is_unannounced, clock_timestamp() AS now FROM onceward.posts WHERE ",
            $condition,
            " FOR UPDATE"
        )
    };
}

pub const LOCK_BY_ID: IndexedQuery = IndexedQuery {
    name: "lock a post by id",
    sql: lock_where!("id = $1"),
    index: "posts_pkey",
    samples: &["SELECT gen_random_uuid()"],
};

pub const LOCK_BY_SLUG: IndexedQuery = IndexedQuery {
    name: "lock a post by slug",
    sql: lock_where!("slug = $1"),
    index: "posts_by_slug",
    samples: &["SELECT 'slug'"],
};

/// What an upsert did.
#[derive(Clone, Copy)]
pub enum Change {
    Created,
    Updated,
    Unchanged,
}

pub async fn upsert(
    connection: &mut PgConnection,
    request: UpsertPostRequest,
) -> Result<(Post, Change), Status> {
    let mut post = field::required("post", request.post)?;
    fields::check(&mut post)?;
    let mask = Mask::parse(request.update_mask)?.unwrap_or_else(Mask::all);
    if post.slug.is_empty() {
        fields::complete(&mut post)?;
    }
    // The unique index decides between simultaneous creations. Its loser finds the winner next time.
    loop {
        if let Some(stored) = Locked::find(connection, LOCK_BY_SLUG, &post.slug).await? {
            if stored.post.source != post.source && !request.overwrite {
                let message = "a post from another source has this slug; `overwrite` replaces it";
                let problem = SLUG_TAKEN.because(message).with("slug", &post.slug);
                return Err(problem.with("source", stored.post.source).into());
            }
            return stored.edit(connection, &post, &mask).await;
        }
        let created = CreatePost.run(connection, vec![NewPost::new(post.clone())?]).await;
        if let Some(Ok(post)) = created.map_err(database_error)?.pop() {
            return Ok((post, Change::Created));
        }
    }
}

pub async fn update(
    connection: &mut PgConnection,
    request: UpdatePostRequest,
) -> Result<Post, Status> {
    let mut post = field::required("post", request.post)?;
    let id = field::id("post.id", &post.id)?;
    fields::check(&mut post)?;
    let mask = Mask::parse(request.update_mask)?.unwrap_or_else(|| Mask::set_in(&post));
    let stored = Locked::find(connection, LOCK_BY_ID, id).await?.ok_or_else(unknown)?;
    Ok(stored.edit(connection, &post, &mask).await?.0)
}

pub async fn delete(
    connection: &mut PgConnection,
    request: DeletePostRequest,
) -> Result<(), Status> {
    let id = field::id("id", &request.id)?;
    let mut stored = Locked::find(connection, LOCK_BY_ID, id).await?.ok_or_else(unknown)?;
    stored.check_etag(&request.etag)?;

    let mut events = Events::default();
    stored.post.etag = stored.next_version.to_string();
    events.post(PostEvent::Deleted, &mut stored.post, trace::current());
    let query = sqlx::query("DELETE FROM onceward.posts WHERE id = $1").bind(id);
    let deleted = query.execute(&mut *connection).instrument(trace::database("delete a post"));
    deleted.await.map_err(database_error)?;
    events.enqueue(connection).await.map_err(database_error)
}

/// A post that this transaction has locked.
struct Locked {
    id: Uuid,
    post: Post,
    next_version: i64,
    /// Whether it is visible and subscribers know it.
    is_announced: bool,
    now: Time,
}

impl Locked {
    async fn find(
        connection: &mut PgConnection,
        by: IndexedQuery,
        value: impl for<'q> Encode<'q, Postgres> + Type<Postgres>,
    ) -> Result<Option<Self>, Status> {
        let locked = |row: PgRow| {
            let post = row::post(&row)?;
            Ok(Self {
                id: row.try_get("id")?,
                next_version: row.try_get::<i64, _>("version")? + 1,
                is_announced: post.published && !row.try_get::<bool, _>("is_unannounced")?,
                now: row.try_get("now")?,
                post,
            })
        };
        let query = sqlx::query(by.sql).bind(value).try_map(locked);
        let found = query.fetch_optional(connection).instrument(trace::database(by.name)).await;
        found.map_err(database_error)
    }

    fn check_etag(&self, etag: &str) -> Result<(), Status> {
        if etag.is_empty() || etag == self.post.etag {
            return Ok(());
        }
        let problem = ETAG_MISMATCH.because("the post has changed since this etag; read it again");
        Err(problem.with("etag", &self.post.etag).into())
    }

    async fn edit(
        self,
        connection: &mut PgConnection,
        wanted: &Post,
        mask: &Mask,
    ) -> Result<(Post, Change), Status> {
        self.check_etag(&wanted.etag)?;
        let now = Some(time::encode(self.now));
        let mut post = self.post.clone();
        mask.copy(wanted, &mut post);
        fields::complete(&mut post)?;
        if post.published {
            post.publish_time = post.publish_time.or(self.post.publish_time).or(now);
        }
        if post == self.post {
            return Ok((post, Change::Unchanged));
        }
        post.etag = self.next_version.to_string();
        post.update_time = now;

        let is_scheduled = post.published && row::publish_time(&post) > Some(self.now);
        let mut events = Events::default();
        events.post(PostEvent::Updated, &mut post, trace::current());
        if post.published && !is_scheduled && !self.is_announced {
            events.post(PostEvent::Published, &mut post, trace::current());
        }
        self.save(connection, &post, is_scheduled).await.map_err(|error| {
            match error.as_database_error().and_then(|error| error.constraint()) {
                Some("posts_by_slug") => slug_taken(&post.slug).into(),
                _ => database_error(error),
            }
        })?;
        events.enqueue(connection).await.map_err(database_error)?;
        Ok((post, Change::Updated))
    }

    async fn save(
        &self,
        connection: &mut PgConnection,
        post: &Post,
        is_scheduled: bool,
    ) -> sqlx::Result<()> {
        sqlx::query(
            "UPDATE onceward.posts
             SET slug = $2, title = $3, summary = $4, content = coalesce($5, content),
                 author_id = $6, byline = $7, tags = $8, is_published = $9, is_featured = $10,
                 source = $11, extra = $12, publish_time = $13, is_unannounced = $14,
                 update_time = $15, version = $16
             WHERE id = $1",
        )
        .bind(self.id)
        .bind(&post.slug)
        .bind(&post.title)
        .bind(&post.summary)
        // Content that has not changed is not sent, compressed and logged again.
        .bind(Some(&post.content).filter(|&content| *content != self.post.content))
        .bind(&post.author_id)
        .bind(&post.byline)
        .bind(&post.tags)
        .bind(post.published)
        .bind(post.featured)
        .bind(&post.source)
        .bind(row::extra(post))
        .bind(row::publish_time(post))
        .bind(is_scheduled)
        .bind(self.now)
        .bind(self.next_version)
        .execute(connection)
        .instrument(trace::database("update a post"))
        .await?;
        Ok(())
    }
}
