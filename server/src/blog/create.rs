//! CreatePost, for one request or a group of them.

use std::collections::HashMap;

use onceward_api::v1::{CreatePostRequest, Post};
use onceward_idempotency::{BatchHandler, BatchResult};
use onceward_support::trace;
use sqlx::{PgConnection, types::Json};
use tonic::Status;
use tracing::Instrument;
use uuid::Uuid;

use super::{fields, row};
use crate::{
    database::column,
    outbox::{Events, PostEvent},
    rpc::{
        errors::{Problem, SLUG_TAKEN},
        field,
        time::{self, Time},
    },
};

pub struct CreatePost;

/// A post that is fit to be stored.
pub struct NewPost {
    id: Uuid,
    post: Post,
    traceparent: Option<String>,
}

impl NewPost {
    /// `post` has passed [`fields::check`].
    pub fn new(mut post: Post) -> Result<Self, Status> {
        fields::complete(&mut post)?;
        Ok(Self { id: Uuid::now_v7(), post, traceparent: trace::current() })
    }
}

impl BatchHandler for CreatePost {
    type Request = CreatePostRequest;
    type Input = NewPost;
    type Response = Post;

    fn parse(&self, _: &str, request: CreatePostRequest) -> Result<NewPost, Status> {
        let mut post = field::required("post", request.post)?;
        fields::check(&mut post)?;
        NewPost::new(post)
    }

    async fn run(&self, transaction: &mut PgConnection, posts: Vec<NewPost>) -> BatchResult<Post> {
        let inserted = insert(transaction, &posts).await?;
        let mut events = Events::default();
        let results = posts.into_iter().map(|NewPost { id, mut post, traceparent }| {
            let now = inserted.get(&id).ok_or_else(|| slug_taken(&post.slug))?;
            let now = Some(time::encode(*now));
            // A post with a past date is being moved in, not published: that announces nothing.
            let is_published_now = post.published && post.publish_time.is_none();
            if is_published_now {
                post.publish_time = now;
            }
            let (id, etag) = (id.to_string(), "1".to_owned());
            let mut post =
                Post { id, etag, create_time: now, update_time: now, view_count: 0, ..post };
            events.post(PostEvent::Created, &mut post, traceparent.clone());
            if is_published_now {
                events.post(PostEvent::Published, &mut post, traceparent);
            }
            Ok(post)
        });
        let results = results.collect();
        events.enqueue(transaction).await?;
        Ok(results)
    }
}

/// Inserts the posts whose slugs are free, and returns their ids with the time of creation.
async fn insert(
    connection: &mut PgConnection,
    posts: &[NewPost],
) -> sqlx::Result<HashMap<Uuid, Time>> {
    // Slugs are taken in one order so that groups cannot deadlock. Among equals the first wins.
    let mut posts: Vec<_> = posts.iter().collect();
    posts.sort_by_key(|new| &new.post.slug);
    let inserted = sqlx::query_as(
        "INSERT INTO onceward.posts (id, slug, title, summary, content, author_id, byline, source,
             extra, is_published, is_featured, tags, publish_time, is_unannounced)
         SELECT id, slug, title, summary, content, author_id, byline, source,
             extra, published, featured, ARRAY(SELECT jsonb_array_elements_text(tags)),
             coalesce(publish_time, CASE WHEN published THEN now() END),
             (published AND publish_time > now()) IS TRUE
         FROM (
             SELECT unnest($1::uuid[]), unnest($2::text[]), unnest($3::text[]), unnest($4::text[]),
                 unnest($5::text[]), unnest($6::text[]), unnest($7::text[]), unnest($8::text[]),
                 unnest($9::bytea[]), unnest($10::boolean[]), unnest($11::boolean[]),
                 unnest($12::jsonb[]), unnest($13::timestamptz[])
         ) AS post (id, slug, title, summary, content, author_id, byline, source,
             extra, published, featured, tags, publish_time)
         ON CONFLICT (slug) DO NOTHING
         RETURNING id, create_time",
    )
    .bind(column(&posts, |new| new.id))
    .bind(column(&posts, |new| &new.post.slug))
    .bind(column(&posts, |new| &new.post.title))
    .bind(column(&posts, |new| &new.post.summary))
    .bind(column(&posts, |new| &new.post.content))
    .bind(column(&posts, |new| &new.post.author_id))
    .bind(column(&posts, |new| &new.post.byline))
    .bind(column(&posts, |new| &new.post.source))
    .bind(column(&posts, |new| row::extra(&new.post)))
    .bind(column(&posts, |new| new.post.published))
    .bind(column(&posts, |new| new.post.featured))
    .bind(column(&posts, |new| Json(&new.post.tags)))
    .bind(column(&posts, |new| row::publish_time(&new.post)))
    .fetch_all(connection)
    .instrument(trace::database("insert posts"))
    .await?;
    Ok(inserted.into_iter().collect())
}

pub fn slug_taken(slug: &str) -> Problem {
    SLUG_TAKEN.because(format!("another post has the slug {slug:?}")).with("slug", slug)
}
