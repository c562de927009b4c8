//! Which destinations get messages.
//!
//! Writes queue for a destination until it is retired, which sets its `active_until` to
//! `-infinity`. They consult no clock, so a wrong one cannot make them lose an event.

use std::time::Duration;

use chrono::Utc;
use sqlx::{PgExecutor, PgPool};

use super::destination::{Destination, webhook_name};
use crate::rpc::time::Time;

/// How long a destination gets messages after the last replica that had it stopped.
const ACTIVE_FOR: Duration = Duration::from_hours(3 * 24);

/// Names and activates a server's destinations.
///
/// A webhook keeps the name that its URL had, so that reordering or removing URLs sends no backlog
/// to the wrong receiver. A new URL takes the first name that is left, so that a backlog follows a
/// corrected URL.
pub(super) async fn register(pool: &PgPool, destinations: &mut [Destination]) -> sqlx::Result<()> {
    let sql = "SELECT name, url_hash FROM destinations ORDER BY length(name), name";
    let mut known: Vec<(String, Option<Vec<u8>>)> = sqlx::query_as(sql).fetch_all(pool).await?;
    let (mut kept, mut new) = (Vec::new(), Vec::new());
    for webhook in destinations.iter_mut().filter(|destination| destination.url_hash.is_some()) {
        match known.iter().position(|(_, url_hash)| *url_hash == webhook.url_hash) {
            Some(index) => {
                webhook.name = known.remove(index).0;
                kept.push(webhook.name.clone());
            }
            None => new.push(webhook),
        }
    }
    let free_names = (1..).map(webhook_name).filter(|name| !kept.contains(name));
    for (webhook, name) in new.into_iter().zip(free_names) {
        webhook.name = name;
    }

    for Destination { name, url_hash, .. } in destinations {
        activate(pool, name).await?;
        let sql = "UPDATE destinations SET url_hash = $2 WHERE name = $1";
        sqlx::query(sql).bind(&*name).bind(&*url_hash).execute(pool).await?;
    }
    Ok(())
}

/// Makes every replica queue messages for a destination. Its time runs from the later of the two
/// clocks, in case one is behind.
pub async fn activate(executor: impl PgExecutor<'_>, name: &str) -> sqlx::Result<()> {
    let sql = "INSERT INTO destinations (name, active_until)
               VALUES ($1, greatest(now(), $2) + make_interval(secs => $3))
               ON CONFLICT (name) DO UPDATE SET active_until = excluded.active_until";
    let query = sqlx::query(sql).bind(name).bind(Utc::now()).bind(ACTIVE_FOR.as_secs_f64());
    query.execute(executor).await.map(drop)
}

/// Retires the destinations whose time is up by both the database's clock and `server_time`.
pub(super) async fn retire_unused(
    executor: impl PgExecutor<'_>,
    server_time: Time,
) -> sqlx::Result<()> {
    let sql = "UPDATE destinations SET active_until = '-infinity'
               WHERE name = ANY(ARRAY(
                   SELECT name FROM destinations
                   WHERE active_until > '-infinity' AND active_until < least(now(), $1)
                   FOR NO KEY UPDATE SKIP LOCKED
               ))
               RETURNING name";
    let retired: Vec<String> =
        sqlx::query_scalar(sql).bind(server_time).fetch_all(executor).await?;
    for destination in retired {
        tracing::warn!(
            destination,
            "no server has this destination; nothing more is queued for it"
        );
    }
    Ok(())
}
