//! Refunds. Every one that fits its charge succeeds at once.

use axum::extract::{Query, State};
use serde_json::{Value, json};
use sqlx::{FromRow, PgConnection, PgPool};
use uuid::Uuid;

use super::answer::Answer;
use super::intents::Intent;
use super::params::Params;

#[derive(FromRow)]
struct Refund {
    id: String,
    intent_id: String,
    amount: i64,
    metadata: Value,
}

impl Refund {
    fn json(&self) -> Value {
        json!({
            "object": "refund",
            "id": self.id,
            "payment_intent": self.intent_id,
            "amount": self.amount,
            "metadata": self.metadata,
            "status": "succeeded",
        })
    }
}

pub async fn create(db: &mut PgConnection, params: &Params) -> Result<Answer, Answer> {
    let amount: i64 = params.required("amount")?;
    if amount < 1 {
        return Err(Answer::invalid("amount_too_small", "The amount must be at least 1."));
    }
    let intent = Intent::lock(db, &params.required::<String>("payment_intent")?).await?;
    if intent.status != "succeeded" {
        return Ok(intent.unexpected());
    }
    if intent.refunded == intent.amount {
        return Ok(Answer::invalid("charge_already_refunded", "Nothing is left to refund."));
    }
    if amount > intent.amount - intent.refunded {
        return Ok(Answer::invalid("amount_too_large", "Less than that is left to refund."));
    }
    let refund: Refund = sqlx::query_as(
        "WITH counted AS (
             UPDATE intents SET refunded = refunded + $3 WHERE id = $1
         )
         INSERT INTO refunds (intent_id, id, amount, metadata)
         VALUES ($1, $2, $3, $4) RETURNING *",
    )
    .bind(&intent.id)
    .bind(format!("re_sandbox{}", Uuid::now_v7().simple()))
    .bind(amount)
    .bind(params.metadata())
    .fetch_one(db)
    .await?;
    Ok(Answer::ok(refund.json()))
}

/// One page of an intent's refunds, newest first.
pub async fn list(
    State(pool): State<PgPool>,
    Query(params): Query<Params>,
) -> Result<Answer, Answer> {
    let limit = params.optional("limit")?.unwrap_or(10_usize).clamp(1, 100);
    let refunds: Vec<Refund> = sqlx::query_as(
        // Every id sorts before a tilde.
        "SELECT * FROM refunds
         WHERE intent_id = $1 AND id < coalesce($2, '~') ORDER BY id DESC LIMIT $3",
    )
    .bind(params.required::<String>("payment_intent")?)
    .bind(params.optional::<String>("starting_after")?)
    .bind(limit as i64 + 1)
    .fetch_all(&pool)
    .await?;
    let data: Vec<_> = refunds.iter().take(limit).map(Refund::json).collect();
    Ok(Answer::ok(json!({ "object": "list", "data": data, "has_more": refunds.len() > limit })))
}
