//! Takes erased data out of waiting messages and dead letters.

use onceward_support::IndexedQuery;
use sqlx::PgConnection;
use uuid::Uuid;

use super::{destination::EMAIL, event::event_type};

const BATCH: usize = 1000;

pub const SCAN: IndexedQuery = IndexedQuery {
    name: "search messages for erased text",
    sql: "SELECT id, destination, position($3::bytea IN resource) > 0 FROM outbox
          WHERE (id, destination) > ($1, $2) ORDER BY id, destination LIMIT $4",
    index: "outbox_pkey",
    samples: &["SELECT '00000000-0000-0000-0000-000000000000', '', 'text', 100"],
};

const LOCK: &str = concat!(
    "SELECT ",
    event_type!(),
    ", resource FROM outbox WHERE id = $1 AND (destination = $2) IS TRUE FOR UPDATE"
);
const REPLACE: &str =
    "UPDATE outbox SET resource = $3 WHERE id = $1 AND (destination = $2) IS TRUE";
const DELETE: &str = "DELETE FROM outbox WHERE id = $1 AND (destination = $2) IS TRUE";

/// What to do with a message.
pub enum Scrub {
    Keep,
    /// Delivers the webhook with this resource instead. A mail has lost its address, and is deleted.
    Replace(Vec<u8>),
    Delete,
}

/// The last message that has been looked at.
#[derive(prost::Message)]
pub struct Cursor {
    #[prost(string, tag = "1")]
    id: String,
    #[prost(string, tag = "2")]
    destination: String,
    #[prost(bool, tag = "3")]
    pub is_at_end: bool,
}

/// Looks at the next messages, and lets `decide` see the event type and the resource of each one
/// that holds `text`. Unlike the workers it waits for a locked message, since it may miss none.
pub async fn batch(
    transaction: &mut PgConnection,
    cursor: &mut Cursor,
    text: &str,
    decide: impl Fn(&str, &[u8]) -> Scrub,
) -> sqlx::Result<()> {
    let mut messages: Vec<(Uuid, String, bool)> = sqlx::query_as(SCAN.sql)
        .bind(cursor.id.parse::<Uuid>().unwrap_or_default())
        .bind(&cursor.destination)
        .bind(text.as_bytes())
        .bind(BATCH as i64)
        .fetch_all(&mut *transaction)
        .await?;
    for (id, destination, _) in messages.iter().filter(|(_, _, has_text)| *has_text) {
        let lock = sqlx::query_as(LOCK).bind(id).bind(destination);
        let locked: Option<(String, Vec<u8>)> = lock.fetch_optional(&mut *transaction).await?;
        let statement = |sql: &'static str| sqlx::query(sql).bind(id).bind(destination);
        let change = match locked.map(|(event, resource)| decide(&event, &resource)) {
            None | Some(Scrub::Keep) => continue,
            Some(Scrub::Replace(new)) if destination != EMAIL => statement(REPLACE).bind(new),
            Some(Scrub::Replace(_) | Scrub::Delete) => statement(DELETE),
        };
        change.execute(&mut *transaction).await?;
    }
    cursor.is_at_end = messages.len() < BATCH;
    if let Some((id, destination, _)) = messages.pop() {
        (cursor.id, cursor.destination) = (id.to_string(), destination);
    }
    Ok(())
}
