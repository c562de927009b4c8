//! The SQL that stores posts, many in one statement.

use onceward_idempotency::Writes;
use onceward_support::IndexedQuery;
use sqlx::types::Json;

use super::row::{self, Stored};
use crate::{
    database::column,
    rpc::time::{self, Time},
};

/// The posts of `input`, one to a row.
macro_rules! input_posts {
    () => {
        "(SELECT id, slug, title, summary, content, author_id, byline, source, extra, published,
              featured, ARRAY(SELECT jsonb_array_elements_text(tags)) AS tags, publish_time,
              unannounced, version,
              ARRAY(SELECT jsonb_array_elements_text(coauthor_ids)) AS coauthor_ids, view_count,
              create_time, now
          FROM (
              SELECT unnest(id), unnest(slug), unnest(title), unnest(summary), unnest(content),
                  unnest(author_id), unnest(byline), unnest(source), unnest(extra),
                  unnest(published), unnest(featured), unnest(tags), unnest(publish_time),
                  unnest(unannounced), unnest(version), unnest(coauthor_ids), unnest(view_count),
                  unnest(create_time), now
              FROM input
          ) AS post (id, slug, title, summary, content, author_id, byline, source, extra, published,
              featured, tags, publish_time, unannounced, version, coauthor_ids, view_count,
              create_time, now)
         ) AS new"
    };
}

macro_rules! insert_into {
    ($table:literal) => {
        concat!(
            "INSERT INTO ",
            $table,
            " (id, slug, title, summary, content, author_id, byline, source, extra, is_published,
                 is_featured, tags, publish_time, is_unannounced, version, coauthor_ids, view_count,
                 create_time, update_time)
             SELECT * FROM ",
            input_posts!()
        )
    };
}

pub const INSERT: &str = concat!(insert_into!("posts"), " ON CONFLICT (slug) DO NOTHING");

/// A group that read a post before its latest edit may repeat a revision. Skipping that row fails
/// the group's guard, whereas Citus could otherwise report the duplicate first.
pub const INSERT_REVISIONS: &str =
    concat!(insert_into!("post_revisions"), " ON CONFLICT DO NOTHING");

pub const UPDATE: &str = concat!(
    "UPDATE posts AS old
     SET slug = new.slug, title = new.title, summary = new.summary,
         content = coalesce(new.content, old.content), author_id = new.author_id,
         coauthor_ids = new.coauthor_ids, byline = new.byline, source = new.source,
         extra = new.extra, is_published = new.published, is_featured = new.featured,
         tags = new.tags, publish_time = new.publish_time, is_unannounced = new.unannounced,
         version = new.version, update_time = new.now
     FROM ",
    input_posts!(),
    " WHERE old.ctid = (SELECT ctid FROM posts WHERE id = new.id)"
);

/// Locks the posts that are still as they were read, in the order in which views lock them too.
macro_rules! lock_unchanged {
    () => {
        "SELECT 1 FROM posts, input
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

/// Fails the writes if one of these posts has changed since it was read.
pub fn require_unchanged(writes: &mut Writes, read: &[&Stored]) {
    if read.is_empty() {
        return;
    }
    writes
        .lock(lock_unchanged!())
        .bind("ids", column(read, |stored| stored.id))
        .bind("versions", column(read, |stored| stored.version))
        .bind("view_counts", column(read, |stored| stored.post.view_count))
        .bind("unannounced", column(read, |stored| stored.is_unannounced))
        .expect_rows(read.len());
}

/// `posts` has each post as it is to be, and as it was read.
pub fn write(
    writes: &mut Writes,
    sql: &'static str,
    posts: &[(&Stored, Option<&Stored>)],
    now: Time,
) {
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
        .bind("coauthor_ids", column(posts, |(new, _)| Json(&new.post.coauthor_ids)))
        .bind("view_count", column(posts, |(new, _)| new.post.view_count))
        .bind("create_time", column(posts, |(new, _)| new.post.create_time.and_then(time::decode)))
        .bind("now", now)
        .expect_rows(posts.len());
}
