//! A post's earlier versions: ListPostRevisions and RestorePost.
//!
//! Triggers on `posts` write the revisions and the former slugs.

use onceward_api::v1::{
    ListPostRevisionsRequest, ListPostRevisionsResponse, Post, PostView, RestorePostRequest,
};
use onceward_idempotency::{Clock, database_error};
use onceward_support::{IndexedQuery, trace};
use sqlx::PgConnection;
use tonic::Status;
use uuid::Uuid;

use super::{
    changes::{Changes, slug_taken},
    create::TAKEN_SLUGS,
    edit,
    lookup::unknown,
    row::{self, Stored, bytes_before, post_columns},
};
use crate::{
    database::Reader,
    rpc::{errors::NOT_FOUND, field, paging},
};

/// Up to $3 versions before $2, with content if $4. It ends with the one that passes $5 bytes.
pub const LIST: IndexedQuery = IndexedQuery {
    name: "list a post's revisions",
    sql: concat!(
        "SELECT * FROM (SELECT *, ",
        bytes_before!("octet_length(content)", ""),
        " FROM (SELECT ",
        post_columns!("CASE WHEN $4 THEN content ELSE '' END AS content"),
        ", NULL AS delete_time FROM posts WHERE id = $1 AND version < $2 UNION ALL (SELECT ",
        post_columns!("CASE WHEN $4 THEN content ELSE '' END"),
        ", delete_time FROM post_revisions WHERE id = $1 AND version < $2 ORDER BY version DESC)
             LIMIT $3) AS versions
         ) AS page WHERE bytes_before <= $5"
    ),
    index: "post_revisions_pkey",
    samples: &["SELECT id, 1000000, 21, false, 2097152 FROM post_revisions ORDER BY id LIMIT 1"],
};

/// The latest revision up to version $2.
pub const LOCK: IndexedQuery = IndexedQuery {
    name: "lock a revision",
    sql: concat!(
        "SELECT ",
        post_columns!("content"),
        ", is_unannounced, delete_time FROM post_revisions WHERE id = $1 AND version <= $2
         ORDER BY version DESC LIMIT 1 FOR UPDATE"
    ),
    index: "post_revisions_pkey",
    samples: &["SELECT gen_random_uuid(), 1"],
};

/// Returns every slug that it removed.
pub const REMOVE: IndexedQuery = IndexedQuery {
    name: "remove posts' revisions and former slugs",
    sql: "WITH revisions AS (DELETE FROM post_revisions WHERE id = ANY($1) RETURNING slug),
              slugs AS (DELETE FROM post_slugs WHERE post_id = ANY($1) RETURNING slug)
          SELECT slug FROM revisions UNION ALL SELECT slug FROM slugs",
    index: "post_revisions_pkey",
    samples: &["SELECT ARRAY[gen_random_uuid()]"],
};

pub async fn list(
    reader: &Reader,
    request: ListPostRevisionsRequest,
) -> Result<ListPostRevisionsResponse, Status> {
    let id = field::id("post_id", &request.post_id)?;
    let with_content = field::enumeration::<PostView>("view", request.view)? == PostView::Full;
    let size = paging::size(request.page_size)?;
    let before: Option<i64> = paging::position("page_token", &id, &request.page_token)?;

    let query = (sqlx::query(LIST.sql).bind(id).bind(before.unwrap_or(i64::MAX)))
        .bind(size as i64 + 1)
        .bind(with_content)
        .bind(paging::MAX_BYTES as i64)
        .try_map(|row| row::revision(&row));
    let mut revisions = reader.fetch(LIST.name, query).await.map_err(database_error)?;
    if revisions.is_empty() && before.is_none() {
        return Err(unknown());
    }
    let version = |last: &Post| last.etag.parse::<i64>().ok();
    let next_page_token = paging::finish(&mut revisions, size, &id, version);
    Ok(ListPostRevisionsResponse { revisions, next_page_token })
}

pub async fn restore(
    connection: &mut PgConnection,
    clock: &Clock,
    request: RestorePostRequest,
) -> Result<Post, Status> {
    let id = field::id("id", &request.id)?;
    let latest = lock_live_or_deleted(connection, id).await?.ok_or_else(unknown)?;
    latest.check_etag(&request.etag)?;
    let revision = match request.revision_etag {
        etag if etag.is_empty() || etag == latest.post.etag => latest.post.clone(),
        etag => {
            let found = lock(connection, id, etag.parse().unwrap_or(0)).await?;
            let found = found.map(|revision| revision.post).filter(|post| post.etag == etag);
            found.ok_or_else(|| NOT_FOUND.because("the post has no revision with this etag"))?
        }
    };
    if latest.is_deleted() {
        let taken = sqlx::query(TAKEN_SLUGS.sql).bind([&revision.slug]);
        if taken.fetch_optional(&mut *connection).await.map_err(database_error)?.is_some() {
            return Err(slug_taken(&revision.slug).into());
        }
    }
    let (changes, post) = Changes::restoring(clock, latest, &revision, &trace::current())?;
    edit::save(connection, changes, post).await
}

/// Locks a post or, if it is deleted, its last revision.
pub async fn lock_live_or_deleted(
    connection: &mut PgConnection,
    id: Uuid,
) -> Result<Option<Stored>, Status> {
    // If the last revision is not marked as deleted, the post was restored between the two queries.
    for _ in 0..3 {
        if let Some(live) = edit::lock(connection, id).await? {
            return Ok(Some(live));
        }
        let last = lock(connection, id, i64::MAX).await?;
        if last.as_ref().is_none_or(Stored::is_deleted) {
            return Ok(last);
        }
    }
    Ok(None)
}

async fn lock(
    connection: &mut PgConnection,
    id: Uuid,
    version: i64,
) -> Result<Option<Stored>, Status> {
    let query = sqlx::query(LOCK.sql).bind(id).bind(version).try_map(Stored::from_revision);
    query.fetch_optional(connection).await.map_err(database_error)
}
