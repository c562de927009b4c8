//! Events: queued in the transaction of their change, and sent until a server accepts them.

use std::time::Duration;

use chrono::Utc;
use futures_util::future::join_all;
use onceward_support::{IndexedQuery, Next};
use serde_json::{Value, json};
use sqlx::{PgConnection, PgPool};
use uuid::Uuid;

use crate::payments::stripe::{API_VERSION, SigningSecret};

/// An event that is not accepted becomes due again.
pub const TAKE_DUE: IndexedQuery = IndexedQuery {
    name: "take the sandbox's due events",
    sql: "UPDATE sandbox_events SET due_time = now() + interval '2 seconds'
          WHERE id = ANY (ARRAY(
              SELECT id FROM sandbox_events WHERE due_time <= now()
              ORDER BY due_time LIMIT $1 FOR UPDATE SKIP LOCKED))
          RETURNING id, body",
    index: "sandbox_events_by_due_time",
    samples: &["SELECT 4"],
};

const AT_ONCE: i64 = 4;

pub async fn queue(db: &mut PgConnection, kind: &str, object: &Value) -> sqlx::Result<()> {
    let id = format!("evt_sandbox{}", Uuid::now_v7().simple());
    let event = json!({
        "object": "event",
        "id": id,
        "type": kind,
        "api_version": API_VERSION,
        "created": Utc::now().timestamp(),
        "livemode": false,
        "pending_webhooks": 1,
        "request": null,
        "data": { "object": object },
    });
    let insert = sqlx::query("INSERT INTO sandbox_events (id, body) VALUES ($1, $2)");
    insert.bind(id).bind(event.to_string()).execute(db).await.map(drop)
}

/// Gives `send` the signature and the body of some events that are due. It says which were accepted.
pub async fn send_events<F: Future<Output = bool>>(
    pool: &PgPool,
    secret: &SigningSecret,
    send: impl Fn(String, String) -> F,
) -> sqlx::Result<Next> {
    let due: Vec<(String, String)> =
        sqlx::query_as(TAKE_DUE.sql).bind(AT_ONCE).fetch_all(pool).await?;
    if due.is_empty() {
        return Ok(Next::After(Duration::from_millis(500)));
    }
    let sendings = due.into_iter().map(|(id, body)| {
        let sending = send(secret.sign(body.as_bytes(), Utc::now().timestamp()), body);
        async { sending.await.then_some(id) }
    });
    let accepted = Vec::from_iter(join_all(sendings).await.into_iter().flatten());
    sqlx::query("DELETE FROM sandbox_events WHERE id = ANY ($1)")
        .bind(accepted)
        .execute(pool)
        .await?;
    Ok(Next::Now)
}
