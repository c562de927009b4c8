//! Disputes. A payment has at most one, for its whole amount.

use axum::extract::{Path, State};
use chrono::{DateTime, Utc};
use serde_json::{Value, json};
use sqlx::{FromRow, PgConnection, PgPool};

use super::{answer::Answer, events, intents::Intent};

#[derive(FromRow)]
struct Dispute {
    id: String,
    intent_id: String,
    amount: i64,
    currency: String,
    status: String,
    create_time: DateTime<Utc>,
}

impl Dispute {
    fn json(&self) -> Value {
        json!({
            "object": "dispute",
            "id": self.id,
            "payment_intent": self.intent_id,
            "amount": self.amount,
            "currency": self.currency,
            "created": self.create_time.timestamp(),
            "reason": "general",
            "status": self.status,
        })
    }
}

pub async fn open(db: &mut PgConnection, intent: &Intent) -> Result<Answer, Answer> {
    if intent.status != "succeeded" {
        return Err(intent.unexpected());
    }
    let dispute = sqlx::query_as(
        "INSERT INTO disputes (id, intent_id, amount, currency, status)
         VALUES ($1, $2, $3, $4, 'needs_response') ON CONFLICT DO NOTHING RETURNING *",
    )
    .bind(dispute_id(intent))
    .bind(&intent.id)
    .bind(intent.amount)
    .bind(&intent.currency)
    .fetch_optional(&mut *db)
    .await?
    .ok_or_else(|| Answer::invalid("charge_disputed", "The payment has been disputed before."))?;
    queue_and_answer(db, "charge.dispute.created", dispute).await
}

/// `status` is `won` or `lost`.
pub async fn close(db: &mut PgConnection, intent: &Intent, status: &str) -> Result<Answer, Answer> {
    let dispute = sqlx::query_as(
        "UPDATE disputes SET status = $2 WHERE id = $1 AND status = 'needs_response' RETURNING *",
    )
    .bind(dispute_id(intent))
    .bind(status)
    .fetch_optional(&mut *db)
    .await?
    .ok_or_else(|| Answer::not_found("open dispute"))?;
    queue_and_answer(db, "charge.dispute.closed", dispute).await
}

pub async fn retrieve(
    State(pool): State<PgPool>,
    Path(id): Path<String>,
) -> Result<Answer, Answer> {
    let query = sqlx::query_as::<_, Dispute>("SELECT * FROM disputes WHERE id = $1").bind(id);
    let dispute = query.fetch_optional(&pool).await?.ok_or_else(|| Answer::not_found("dispute"))?;
    Ok(Answer::ok(dispute.json()))
}

/// Whether the bank holds the payment, or has kept it.
pub async fn is_disputed(db: &mut PgConnection, intent: &Intent) -> sqlx::Result<bool> {
    let query = sqlx::query("SELECT FROM disputes WHERE id = $1 AND status <> 'won'");
    Ok(query.bind(dispute_id(intent)).fetch_optional(db).await?.is_some())
}

fn dispute_id(intent: &Intent) -> String {
    intent.id.replacen("pi_", "du_", 1)
}

async fn queue_and_answer(
    db: &mut PgConnection,
    kind: &str,
    dispute: Dispute,
) -> Result<Answer, Answer> {
    let dispute = dispute.json();
    events::queue(db, kind, &dispute).await?;
    Ok(Answer::ok(dispute))
}
