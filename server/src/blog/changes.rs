//! Creates and edits posts in memory, and then turns what has changed into writes.
//!
//! Every write of a post's fields goes through here, whether its posts were locked or only read.

use std::collections::HashMap;

use chrono::TimeDelta;
use onceward_api::v1::Post;
use onceward_idempotency::{Clock, Error, Writes};
use onceward_support::IndexedQuery;
use sqlx::{Row, postgres::PgRow, types::Json};
use tonic::Status;
use uuid::Uuid;

use super::{
    fields::{self, Mask},
    row,
};
use crate::{
    database::column,
    outbox::{Events, PostEvent},
    rpc::{
        errors::{ETAG_MISMATCH, SLUG_TAKEN},
        time::{self, Time},
    },
};

/// A new post with an older date is being moved in, not published, and announces nothing. One with
/// a later date has its caller's "now", after whatever retries it took.
const RECENT: TimeDelta = TimeDelta::minutes(15);

/// The posts of `input`, one to a row.
macro_rules! input_posts {
    () => {
        "(SELECT id, slug, title, summary, content, author_id, byline, source, extra, published,
              featured, ARRAY(SELECT jsonb_array_elements_text(tags)) AS tags, publish_time,
              unannounced, version, now
          FROM (
              SELECT unnest(id), unnest(slug), unnest(title), unnest(summary), unnest(content),
                  unnest(author_id), unnest(byline), unnest(source), unnest(extra),
                  unnest(published), unnest(featured), unnest(tags), unnest(publish_time),
                  unnest(unannounced), unnest(version), now
              FROM input
          ) AS post (id, slug, title, summary, content, author_id, byline, source, extra, published,
              featured, tags, publish_time, unannounced, version, now)
         ) AS new"
    };
}

const INSERT: &str = concat!(
    "INSERT INTO posts (id, slug, title, summary, content, author_id, byline, source, extra,
         is_published, is_featured, tags, publish_time, is_unannounced, version, create_time,
         update_time)
     SELECT *, now FROM ",
    input_posts!(),
    " ON CONFLICT (slug) DO NOTHING"
);

const UPDATE: &str = concat!(
    "UPDATE posts AS old
     SET slug = new.slug, title = new.title, summary = new.summary,
         content = coalesce(new.content, old.content), author_id = new.author_id,
         byline = new.byline, source = new.source, extra = new.extra, is_published = new.published,
         is_featured = new.featured, tags = new.tags, publish_time = new.publish_time,
         is_unannounced = new.unannounced, version = new.version, update_time = new.now
     FROM ",
    input_posts!(),
    " WHERE old.ctid = (SELECT ctid FROM posts WHERE id = new.id)"
);

/// Locks the posts that are still as they were read, in the order in which views lock them too.
macro_rules! lock_unchanged {
    () => {
        "SELECT FROM posts, input
         WHERE id = ANY(ids) AND (
             SELECT (version, view_count, is_unannounced)
                 = (versions[place], view_counts[place], unannounced[place])
             FROM (SELECT array_position(ids, id) OFFSET 0) AS found (place)
         )
         ORDER BY id FOR UPDATE OF posts"
    };
}

pub const LOCK_UNCHANGED: IndexedQuery = IndexedQuery {
    name: "lock the posts that are as they were read",
    sql: concat!(
        "WITH input (ids, versions, view_counts, unannounced) AS (
             SELECT $1::uuid[], $2::bigint[], $3::bigint[], $4::boolean[]
         ) ",
        lock_unchanged!()
    ),
    index: "posts_pkey",
    samples: &["SELECT ARRAY[gen_random_uuid()], ARRAY[1], ARRAY[0], ARRAY[false]"],
};

/// A post and the columns that are not part of it.
#[derive(Clone)]
pub struct Stored {
    pub id: Uuid,
    pub post: Post,
    pub version: i64,
    /// Scheduled, with its `post.published` event still to be sent.
    is_unannounced: bool,
}

impl Stored {
    /// From the columns of a post, and `is_unannounced`.
    pub fn from_row(row: PgRow) -> sqlx::Result<Self> {
        let (id, version) = (row.try_get("id")?, row.try_get("version")?);
        Ok(Self {
            id,
            version,
            is_unannounced: row.try_get("is_unannounced")?,
            post: row::post(&row)?,
        })
    }

    pub fn check_etag(&self, etag: &str) -> Result<(), Status> {
        if etag.is_empty() || etag == self.post.etag {
            return Ok(());
        }
        let problem = ETAG_MISMATCH.because("the post has changed since this etag; read it again");
        Err(problem.with("etag", &self.post.etag).into())
    }
}

/// What a write did to its post.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    Created,
    Updated,
    Unchanged,
}

pub struct Changes {
    now: Time,
    /// By the slug that each had when it was read or created.
    posts: HashMap<String, Entry>,
    events: Events,
}

struct Entry {
    /// `None` for a post that is new.
    read: Option<Stored>,
    /// `None` while it is as it was read.
    changed: Option<Stored>,
}

impl Changes {
    /// Readers compare a post's time with the database's clock, so that is the one to write by.
    pub fn new(clock: &Clock, read: Vec<Stored>) -> Self {
        let entry = |stored: Stored| {
            (stored.post.slug.clone(), Entry { read: Some(stored), changed: None })
        };
        let now = time::from_system(clock.database_time());
        Self { now, posts: read.into_iter().map(entry).collect(), events: Events::default() }
    }

    pub fn get(&self, slug: &str) -> Option<&Stored> {
        let entry = self.posts.get(slug)?;
        entry.changed.as_ref().or(entry.read.as_ref())
    }

    /// `post` has passed [`fields::check`] and [`fields::complete`].
    pub fn create(&mut self, post: &Post, traceparent: &Option<String>) -> Result<Post, Status> {
        if self.posts.contains_key(&post.slug) {
            return Err(slug_taken(&post.slug).into());
        }
        let (id, now) = (time::new_id(self.now), Some(time::encode(self.now)));
        let mut post = Post {
            id: id.to_string(),
            etag: "1".to_owned(),
            publish_time: post.publish_time.or(now.filter(|_| post.published)),
            create_time: now,
            update_time: now,
            view_count: 0,
            ..post.clone()
        };
        let is_unannounced = self.is_scheduled(&post);
        self.events.post(PostEvent::Created, &mut post, traceparent.clone());
        if post.published && !is_unannounced && row::publish_time(&post) >= Some(self.now - RECENT)
        {
            self.events.post(PostEvent::Published, &mut post, traceparent.clone());
        }
        let changed = Some(Stored { id, post: post.clone(), version: 1, is_unannounced });
        self.posts.insert(post.slug.clone(), Entry { read: None, changed });
        Ok(post)
    }

    /// Copies the fields of `mask` to the post that [`get`](Self::get) finds under `slug`.
    pub fn edit(
        &mut self,
        slug: &str,
        wanted: &Post,
        mask: &Mask,
        traceparent: &Option<String>,
    ) -> Result<(Post, Change), Status> {
        let stored = self.get(slug).expect("the post was read or created");
        stored.check_etag(&wanted.etag)?;
        let now = Some(time::encode(self.now));
        let mut post = stored.post.clone();
        mask.copy(wanted, &mut post);
        fields::complete(&mut post)?;
        if post.published {
            post.publish_time = post.publish_time.or(stored.post.publish_time).or(now);
        }
        if post == stored.post {
            return Ok((post, Change::Unchanged));
        }
        let (id, version) = (stored.id, stored.version + 1);
        let was_announced = stored.post.published && !stored.is_unannounced;
        (post.etag, post.update_time) = (version.to_string(), now);

        let is_unannounced = self.is_scheduled(&post);
        self.events.post(PostEvent::Updated, &mut post, traceparent.clone());
        if post.published && !is_unannounced && !was_announced {
            self.events.post(PostEvent::Published, &mut post, traceparent.clone());
        }
        let changed = Some(Stored { id, post: post.clone(), version, is_unannounced });
        self.posts.entry(slug.to_owned()).and_modify(|entry| entry.changed = changed);
        Ok((post, Change::Updated))
    }

    fn is_scheduled(&self, post: &Post) -> bool {
        post.published && row::publish_time(post) > Some(self.now)
    }

    /// The writes, which fail if a post has changed since it was read or a new slug has been taken.
    pub fn into_writes(self) -> Writes {
        let mut writes = Writes::default();
        let read = Vec::from_iter(self.posts.values().filter_map(|entry| entry.read.as_ref()));
        if !read.is_empty() {
            writes
                .lock(lock_unchanged!())
                .bind("ids", column(&read, |stored| stored.id))
                .bind("versions", column(&read, |stored| stored.version))
                .bind("view_counts", column(&read, |stored| stored.post.view_count))
                .bind("unannounced", column(&read, |stored| stored.is_unannounced))
                .expect_rows(read.len());
        }
        let changed = self
            .posts
            .values()
            .filter_map(|entry| Some((entry.changed.as_ref()?, entry.read.as_ref())));
        let (edited, mut created): (Vec<_>, Vec<_>) = changed.partition(|(_, read)| read.is_some());
        // Slugs are taken in one order, so that groups cannot deadlock.
        created.sort_unstable_by_key(|(new, _)| &new.post.slug);
        write(&mut writes, UPDATE, &edited, self.now);
        write(&mut writes, INSERT, &created, self.now);
        self.events.save(&mut writes);
        writes
    }
}

/// `posts` has each post as it is to be, and as it was read.
fn write(writes: &mut Writes, sql: &'static str, posts: &[(&Stored, Option<&Stored>)], now: Time) {
    if posts.is_empty() {
        return;
    }
    // Content that has not changed is not sent, compressed and logged again.
    let content = column(posts, |(new, old)| {
        Some(&new.post.content)
            .filter(|&content| old.is_none_or(|old| old.post.content != *content))
    });
    writes
        .add(sql)
        .bind("id", column(posts, |(new, _)| new.id))
        .bind("slug", column(posts, |(new, _)| &new.post.slug))
        .bind("title", column(posts, |(new, _)| &new.post.title))
        .bind("summary", column(posts, |(new, _)| &new.post.summary))
        .bind("content", content)
        .bind("author_id", column(posts, |(new, _)| &new.post.author_id))
        .bind("byline", column(posts, |(new, _)| &new.post.byline))
        .bind("source", column(posts, |(new, _)| &new.post.source))
        .bind("extra", column(posts, |(new, _)| row::extra(&new.post)))
        .bind("published", column(posts, |(new, _)| new.post.published))
        .bind("featured", column(posts, |(new, _)| new.post.featured))
        .bind("tags", column(posts, |(new, _)| Json(&new.post.tags)))
        .bind("publish_time", column(posts, |(new, _)| row::publish_time(&new.post)))
        .bind("unannounced", column(posts, |(new, _)| new.is_unannounced))
        .bind("version", column(posts, |(new, _)| new.version))
        .bind("now", now)
        .expect_rows(posts.len());
}

pub fn slug_taken(slug: &str) -> Error {
    SLUG_TAKEN.because(format!("another post has the slug {slug:?}")).with("slug", slug)
}
