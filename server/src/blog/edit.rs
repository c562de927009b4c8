//! UpdatePost and DeletePost. Each locks its post, and decides from what it finds.

use onceward_api::v1::{DeletePostRequest, Post, UpdatePostRequest};
use onceward_idempotency::{Clock, Writes, database_error};
use onceward_support::{IndexedQuery, trace};
use sqlx::{PgConnection, error::DatabaseError};
use tonic::Status;
use tracing::Instrument;
use uuid::Uuid;

use super::{
    changes::{Changes, slug_taken},
    fields,
    lookup::unknown,
    mask::Mask,
    row::{Stored, post_columns},
};
use crate::{
    outbox::{Events, PostEvent},
    rpc::field,
};

pub const LOCK: IndexedQuery = IndexedQuery {
    name: "lock a post by id",
    sql: concat!(
        "SELECT ",
        post_columns!("content"),
        ", is_unannounced FROM posts WHERE id = $1 FOR UPDATE"
    ),
    index: "posts_pkey",
    samples: &["SELECT gen_random_uuid()"],
};

pub async fn update(
    connection: &mut PgConnection,
    clock: &Clock,
    request: UpdatePostRequest,
) -> Result<Post, Status> {
    let mut wanted = field::required("post", request.post)?;
    let id = field::id("post.id", &wanted.id)?;
    fields::check(&mut wanted)?;
    let mask = Mask::parse(request.update_mask)?.unwrap_or_else(|| Mask::set_in(&wanted));
    let stored = lock(connection, id).await?.ok_or_else(unknown)?;

    let slug = stored.post.slug.clone();
    let mut changes = Changes::new(clock, vec![stored]);
    let (post, _) = changes.edit(&slug, &wanted, &mask, &trace::current())?;
    save(connection, changes, post).await
}

/// Writes the changes to one post, which may have given it a slug that is taken.
pub async fn save(
    connection: &mut PgConnection,
    changes: Changes,
    post: Post,
) -> Result<Post, Status> {
    // By the message, since Citus does not pass on the constraint's name as a field.
    let is_slug_taken = |error: &dyn DatabaseError| {
        error.is_unique_violation() && error.message().contains("posts_by_slug")
    };
    match changes.into_writes().run(connection, "update a post").await {
        Ok(()) => Ok(post),
        Err(sqlx::Error::Database(error)) if is_slug_taken(&*error) => {
            Err(slug_taken(&post.slug).into())
        }
        Err(error) => Err(database_error(error)),
    }
}

pub async fn delete(
    connection: &mut PgConnection,
    request: DeletePostRequest,
) -> Result<(), Status> {
    let stored = lock(connection, field::id("id", &request.id)?).await?.ok_or_else(unknown)?;
    stored.check_etag(&request.etag)?;
    remove(connection, stored).await
}

/// Deletes a post that is locked. A trigger keeps it as a revision.
pub async fn remove(connection: &mut PgConnection, mut stored: Stored) -> Result<(), Status> {
    let (mut events, mut writes) = (Events::default(), Writes::default());
    stored.post.etag = stored.deletion_etag();
    events.post(PostEvent::Deleted, &mut stored.post, trace::current());
    writes.add("DELETE FROM posts USING input WHERE id = post").bind("post", stored.id);
    events.save(&mut writes);
    writes.run(connection, "delete a post").await.map_err(database_error)
}

pub async fn lock(connection: &mut PgConnection, id: Uuid) -> Result<Option<Stored>, Status> {
    let query = sqlx::query(LOCK.sql).bind(id).try_map(Stored::from_row);
    let found = query.fetch_optional(connection).instrument(trace::database(LOCK.name)).await;
    found.map_err(database_error)
}
