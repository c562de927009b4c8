//! Sends `post.published` for scheduled posts. Readers see them on time with or without this.

use std::time::Duration;

use onceward_idempotency::{Clock, Writes};
use onceward_support::{IndexedQuery, Next, PollWindow};
use sqlx::PgPool;

use super::row::{self, post_columns};
use crate::{
    outbox::{Events, Notifier, PostEvent},
    rpc::time::Time,
};

const BATCH: usize = 100;

pub const TAKE_DUE: IndexedQuery = IndexedQuery {
    name: "take the posts that have become visible",
    sql: concat!(
        "UPDATE posts SET is_unannounced = false
         WHERE ctid = ANY(ARRAY(
             SELECT ctid FROM posts
             WHERE is_unannounced
                 AND publish_time BETWEEN $2::timestamptz - make_interval(secs => $3) AND least($2, now())
             ORDER BY publish_time LIMIT $1 FOR NO KEY UPDATE SKIP LOCKED
         ))
         RETURNING ",
        post_columns!("''")
    ),
    index: "posts_to_announce",
    samples: &["SELECT 100, now(), 60"],
};

pub async fn pass(
    pool: &PgPool,
    clock: &Clock,
    window: &PollWindow,
    notifier: &Notifier,
) -> sqlx::Result<Next> {
    let mut transaction = pool.begin().await?;
    let (poll, now) = (window.begin(), Time::from(clock.confirmed_time()));
    let query = sqlx::query(TAKE_DUE.sql).bind(BATCH as i64).bind(now).bind(poll.lookback());
    let rows = query.fetch_all(&mut *transaction).await?;
    if !rows.is_empty() {
        let (mut events, mut writes) = (Events::default(), Writes::default());
        for row in &rows {
            events.post(PostEvent::Published, &mut row::post(row)?, None);
        }
        events.save(&mut writes);
        writes.run(&mut transaction, "queue events").await?;
        transaction.commit().await?;
        notifier.notify();
    }
    if rows.len() == BATCH {
        return Ok(Next::Now);
    }
    poll.finish(None);
    Ok(Next::After(Duration::from_millis(500)))
}
