//! Removes the deleted posts that can no longer be restored.

use std::time::Duration;

use onceward_idempotency::Clock;
use onceward_support::{IndexedQuery, Next};
use sqlx::PgPool;
use uuid::Uuid;

use super::revisions::REMOVE;
use crate::rpc::time::Time;

const KEPT_AFTER_DELETION: Duration = Duration::from_hours(30 * 24);
const BATCH: usize = 50;

pub const LOCK_EXPIRED: IndexedQuery = IndexedQuery {
    name: "lock the posts that were deleted long ago",
    sql: "SELECT id FROM post_revisions
          WHERE delete_time < least($2, now()) - make_interval(secs => $3)
          ORDER BY delete_time LIMIT $1 FOR UPDATE SKIP LOCKED",
    index: "posts_by_deletion",
    samples: &["SELECT 50, now(), 2592000"],
};

pub async fn pass(pool: &PgPool, clock: &Clock) -> sqlx::Result<Next> {
    let mut transaction = pool.begin().await?;
    let ids: Vec<Uuid> = sqlx::query_scalar(LOCK_EXPIRED.sql)
        .bind(BATCH as i64)
        .bind(Time::from(clock.confirmed_time()))
        .bind(KEPT_AFTER_DELETION.as_secs_f64())
        .fetch_all(&mut *transaction)
        .await?;
    if ids.is_empty() {
        return Ok(Next::After(Duration::from_secs(5)));
    }
    sqlx::query(REMOVE.sql).bind(ids).execute(&mut *transaction).await?;
    transaction.commit().await.map(|()| Next::Now)
}
