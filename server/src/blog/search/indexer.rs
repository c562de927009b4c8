//! Brings `post_search` and `post_counts` up to date with the posts, outside their writes.
//!
//! One server at a time does so, under the lock on `post_indexer`. A post's row says what it was
//! counted under, so indexing it again is always safe.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use onceward_api::v1::Post;
use onceward_support::{IndexedQuery, Next, PollWindow};
use sqlx::{FromRow, PgConnection, PgPool, Row, postgres::PgRow, types::Json};
use tokio::task::spawn_blocking;
use uuid::Uuid;

use super::{document::Document, labels, terms::Terms};
use crate::{
    blog::row::{self, post_columns},
    database::column,
    rpc::time::Time,
};

const PAUSE: Next = Next::After(Duration::from_millis(400));
const BATCH: usize = 500;
/// A batch ends with the post that passes this much text.
const BATCH_BYTES: i32 = 1 << 20;

pub const DUE: IndexedQuery = IndexedQuery {
    name: "find the posts that wait to be indexed",
    sql: "SELECT post_id AS id, queue.ctid::text AS entry,
              extract(epoch FROM now() - due_time)::float8 AS overdue,
              coalesce((
                  SELECT octet_length(summary) + octet_length(content) FROM posts WHERE id = post_id
              ), 0) AS bytes
          FROM post_index_queue AS queue
          WHERE due_time BETWEEN now() - make_interval(secs => $2) AND now()
          ORDER BY due_time LIMIT $1",
    index: "post_index_queue_pkey",
    samples: &["SELECT 500, 60"],
};

pub const BACKFILL: IndexedQuery = IndexedQuery {
    name: "find the posts that are older than the search index",
    sql: "SELECT id, octet_length(summary) + octet_length(content) FROM posts
          WHERE id > $2 ORDER BY id LIMIT $1",
    index: "posts_pkey",
    samples: &["SELECT 500, '00000000-0000-0000-0000-000000000000'"],
};

pub const READ: IndexedQuery = IndexedQuery {
    name: "read posts to index them",
    sql: concat!(
        "SELECT ",
        post_columns!("content"),
        ", published_at, published_at <= now() FROM posts WHERE id = ANY($1) ORDER BY id"
    ),
    index: "posts_pkey",
    samples: &["SELECT ARRAY[gen_random_uuid()]"],
};

pub const REMOVE: IndexedQuery = IndexedQuery {
    name: "remove posts from the search index",
    sql: "DELETE FROM post_search WHERE ctid = ANY(ARRAY(
              SELECT ctid FROM post_search WHERE post_id = ANY($1) ORDER BY post_id
          ))
          RETURNING counted",
    index: "post_search_pkey",
    samples: &["SELECT ARRAY[gen_random_uuid()]"],
};

const INSERT: &str = "
    INSERT INTO post_search (post_id, published_at, content_bytes, is_published, is_truncated, words,
        all_terms, title_terms, counted)
    SELECT id, time, bytes, published, truncated, words, terms, title_terms,
        ARRAY(SELECT jsonb_array_elements_text(counted))
    FROM (
        SELECT unnest($1::uuid[]), unnest($2::timestamptz[]), unnest($3::integer[]),
            unnest($4::boolean[]), unnest($5::boolean[]), unnest($6::tsvector[]), unnest($7::text[]),
            unnest($8::integer[]), unnest($9::jsonb[])
    ) AS new (id, time, bytes, published, truncated, words, terms, title_terms, counted)";

#[derive(FromRow)]
struct Due {
    id: Uuid,
    entry: String,
    overdue: f64,
    bytes: i32,
}

/// Indexes one batch of the posts that have changed, and one of those that are older than the index.
pub async fn pass(pool: &PgPool, window: &PollWindow) -> sqlx::Result<Next> {
    let mut connection = pool.acquire().await?;
    let poll = window.begin();
    let lookback = poll.lookback();
    let first: Option<Due> =
        sqlx::query_as(DUE.sql).bind(1_i64).bind(lookback).fetch_optional(&mut *connection).await?;
    let behind = first.map(|first| first.overdue);
    poll.finish(behind);
    // Locking a row is a write, which an idle server should not make.
    let backfills = sqlx::query("SELECT FROM post_indexer WHERE backfill_after IS NOT NULL");
    if behind.is_none() && backfills.fetch_optional(&mut *connection).await?.is_none() {
        return Ok(PAUSE);
    }

    let mut transaction = sqlx::Connection::begin(&mut *connection).await?;
    let lock = sqlx::query_scalar("SELECT backfill_after FROM post_indexer FOR UPDATE SKIP LOCKED");
    let Some(backfill_after) = lock.fetch_optional(&mut *transaction).await? else {
        return Ok(PAUSE);
    };
    let mut more = index_due(&mut transaction, lookback).await?;
    if let Some(after) = backfill_after {
        more |= backfill(&mut transaction, after).await?;
    }
    transaction.commit().await?;
    Ok(if more { Next::Now } else { PAUSE })
}

/// Indexes one post now, ahead of the queue.
pub async fn index_now(pool: &PgPool, id: Uuid) -> sqlx::Result<()> {
    let mut transaction = pool.begin().await?;
    sqlx::query("SELECT FROM post_indexer FOR UPDATE").execute(&mut *transaction).await?;
    index(&mut transaction, &[id]).await?;
    transaction.commit().await
}

/// Returns whether more posts may be waiting.
async fn index_due(transaction: &mut PgConnection, lookback: f64) -> sqlx::Result<bool> {
    let query = sqlx::query_as(DUE.sql).bind(BATCH as i64).bind(lookback);
    let due: Vec<Due> = query.fetch_all(&mut *transaction).await?;
    let batch = one_batch(&due, |due| due.bytes);
    sqlx::query("DELETE FROM post_index_queue WHERE ctid = ANY($1::text[]::tid[])")
        .bind(column(batch, |due| &due.entry))
        .execute(&mut *transaction)
        .await?;
    index(transaction, &column(batch, |due| due.id)).await?;
    Ok(batch.len() < due.len() || due.len() == BATCH)
}

/// Returns whether more posts may be left.
async fn backfill(transaction: &mut PgConnection, after: Uuid) -> sqlx::Result<bool> {
    let query = sqlx::query_as(BACKFILL.sql).bind(BATCH as i64).bind(after);
    let posts: Vec<(Uuid, i32)> = query.fetch_all(&mut *transaction).await?;
    let ids = column(one_batch(&posts, |(_, bytes)| *bytes), |(id, _)| *id);
    index(transaction, &ids).await?;
    let advance = sqlx::query("UPDATE post_indexer SET backfill_after = $1").bind(ids.last());
    advance.execute(transaction).await.map(|_| !ids.is_empty())
}

fn one_batch<T>(posts: &[T], bytes: impl Fn(&T) -> i32) -> &[T] {
    let mut total = 0;
    let last = posts.iter().position(|post| {
        total += bytes(post);
        total >= BATCH_BYTES
    });
    last.map_or(posts, |last| &posts[..=last])
}

/// A row of `post_search`.
struct Entry {
    id: Uuid,
    published_at: Time,
    content_bytes: i32,
    is_published: bool,
    is_scheduled: bool,
    counted: BTreeSet<String>,
    document: Document,
}

impl Entry {
    fn new(row: &PgRow, terms: &mut Terms) -> sqlx::Result<Self> {
        let post = row::post(row)?;
        let (published_at, has_come): (Time, bool) =
            (row.try_get(row::COLUMNS)?, row.try_get(row::COLUMNS + 1)?);
        let Post { author_id, coauthor_ids, tags, .. } = &post;
        let authors = coauthor_ids.iter().chain([author_id]).map(|id| labels::author(id));
        let mut counted = BTreeSet::from_iter(authors.chain(tags.iter().map(|it| labels::tag(it))));
        let featured = post.featured.then(|| labels::FEATURED.to_owned());
        let document =
            Document::new(&post, &Vec::from_iter(counted.iter().cloned().chain(featured)), terms);

        counted.remove(&labels::author(""));
        counted.insert(labels::month(published_at));
        counted.retain(|_| post.published && has_come);
        Ok(Self {
            id: row.try_get(0)?,
            published_at,
            content_bytes: post.content.len() as i32,
            is_published: post.published,
            is_scheduled: post.published && !has_come,
            counted,
            document,
        })
    }
}

/// Replaces the rows of these posts. One that no longer exists gets none.
async fn index(transaction: &mut PgConnection, ids: &[Uuid]) -> sqlx::Result<()> {
    if ids.is_empty() {
        return Ok(());
    }
    let rows = sqlx::query(READ.sql).bind(ids).fetch_all(&mut *transaction).await?;
    let entries = spawn_blocking(move || {
        let mut terms = Terms::default();
        rows.iter().map(|row| Entry::new(row, &mut terms)).collect::<sqlx::Result<Vec<_>>>()
    });
    let removed: Vec<Vec<String>> =
        sqlx::query_scalar(REMOVE.sql).bind(ids).fetch_all(&mut *transaction).await?;
    let entries = entries.await.map_err(std::io::Error::from)??;
    sqlx::query(INSERT)
        .bind(column(&entries, |entry| entry.id))
        .bind(column(&entries, |entry| entry.published_at))
        .bind(column(&entries, |entry| entry.content_bytes))
        .bind(column(&entries, |entry| entry.is_published))
        .bind(column(&entries, |entry| entry.document.is_truncated))
        .bind(column(&entries, |entry| &entry.document.words))
        .bind(column(&entries, |entry| &entry.document.all_terms))
        .bind(column(&entries, |entry| entry.document.title_terms as i32))
        .bind(column(&entries, |entry| Json(&entry.counted)))
        .execute(&mut *transaction)
        .await?;

    let scheduled = Vec::from_iter(entries.iter().filter(|entry| entry.is_scheduled));
    if !scheduled.is_empty() {
        let sql = "INSERT INTO post_index_queue (due_time, post_id)
                   SELECT unnest($1::timestamptz[]), unnest($2::uuid[]) ON CONFLICT DO NOTHING";
        sqlx::query(sql)
            .bind(column(&scheduled, |entry| entry.published_at))
            .bind(column(&scheduled, |entry| entry.id))
            .execute(&mut *transaction)
            .await?;
    }

    let mut changes = BTreeMap::<&String, i64>::new();
    removed.iter().flatten().for_each(|label| *changes.entry(label).or_default() -= 1);
    let added = entries.iter().flat_map(|entry| &entry.counted);
    added.for_each(|label| *changes.entry(label).or_default() += 1);
    count(transaction, changes).await
}

async fn count(
    transaction: &mut PgConnection,
    changes: BTreeMap<&String, i64>,
) -> sqlx::Result<()> {
    let (labels, changes): (Vec<_>, Vec<_>) =
        changes.into_iter().filter(|(_, change)| *change != 0).unzip();
    let sql =
        "INSERT INTO post_counts (label, count) SELECT unnest($1::text[]), unnest($2::bigint[])
               ON CONFLICT (label) DO UPDATE SET count = post_counts.count + excluded.count";
    sqlx::query(sql).bind(&labels).bind(changes).execute(&mut *transaction).await?;
    let sql = "DELETE FROM post_counts WHERE label = ANY($1) AND count = 0";
    sqlx::query(sql).bind(labels).execute(transaction).await.map(drop)
}
