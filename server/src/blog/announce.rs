//! Sends `post.published` for scheduled posts. Readers see them on time with or without this.

use std::time::Duration;

use onceward_support::{IndexedQuery, Next};
use sqlx::PgPool;

use super::row::{self, post_columns};
use crate::outbox::{Events, Notifier, PostEvent};

const BATCH: usize = 100;

pub const TAKE_DUE: IndexedQuery = IndexedQuery {
    name: "take the posts that have become visible",
    sql: concat!(
        "UPDATE onceward.posts SET is_unannounced = false
         WHERE ctid = ANY(ARRAY(
             SELECT ctid FROM onceward.posts WHERE is_unannounced AND publish_time <= now()
             ORDER BY publish_time LIMIT $1 FOR NO KEY UPDATE SKIP LOCKED
         ))
         RETURNING ",
        post_columns!("''")
    ),
    index: "posts_to_announce",
    samples: &["SELECT 100"],
};

pub async fn pass(pool: &PgPool, notifier: &Notifier) -> sqlx::Result<Next> {
    let mut transaction = pool.begin().await?;
    let rows = sqlx::query(TAKE_DUE.sql).bind(BATCH as i64).fetch_all(&mut *transaction).await?;
    if !rows.is_empty() {
        let mut events = Events::default();
        for row in &rows {
            events.post(PostEvent::Published, &mut row::post(row)?, None);
        }
        events.enqueue(&mut transaction).await?;
        transaction.commit().await?;
        notifier.notify();
    }
    Ok(if rows.len() == BATCH { Next::Now } else { Next::After(Duration::from_millis(500)) })
}
