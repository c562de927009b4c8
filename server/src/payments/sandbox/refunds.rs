//! Refunds. Every one that fits its charge succeeds at once, and can be made to fail afterwards.

use axum::extract::{Query, State};
use serde_json::{Value, json};
use sqlx::{FromRow, PgConnection, PgPool};
use uuid::Uuid;

use super::{answer::Answer, disputes, events, intents::Intent, params::Params};
use crate::rpc::time;

const ID_PREFIX: &str = "re_sandbox";

#[derive(FromRow)]
struct Refund {
    id: String,
    amount: i64,
    metadata: Value,
    has_failed: bool,
}

impl Refund {
    fn json(&self, intent: &Intent) -> Value {
        let uuid = self.id.trim_start_matches(ID_PREFIX).parse().unwrap_or_default();
        let mut refund = json!({
            "object": "refund",
            "id": self.id,
            "payment_intent": intent.id,
            "amount": self.amount,
            "currency": intent.currency,
            "created": time::of_id(uuid).timestamp(),
            "metadata": self.metadata,
            "status": if self.has_failed { "failed" } else { "succeeded" },
        });
        if self.has_failed {
            refund["failure_reason"] = json!("expired_or_canceled_card");
        }
        refund
    }
}

pub async fn create(db: &mut PgConnection, params: &Params) -> Result<Answer, Answer> {
    let intent = Intent::lock(db, &params.required::<String>("payment_intent")?).await?;
    refund(db, &intent, params).await
}

/// Refunds `amount`, or the rest.
pub async fn refund(
    db: &mut PgConnection,
    intent: &Intent,
    params: &Params,
) -> Result<Answer, Answer> {
    let rest = intent.amount - intent.refunded;
    let amount = params.optional("amount")?.unwrap_or(rest);
    if intent.status != "succeeded" {
        return Ok(intent.unexpected());
    }
    if disputes::is_disputed(db, intent).await? {
        return Ok(Answer::invalid("charge_disputed", "The payment is disputed."));
    }
    if rest == 0 {
        return Ok(Answer::invalid("charge_already_refunded", "Nothing is left to refund."));
    }
    if amount < 1 {
        return Err(Answer::invalid("amount_too_small", "The amount must be at least 1."));
    }
    if amount > rest {
        return Ok(Answer::invalid("amount_too_large", "Less than that is left to refund."));
    }
    let id = format!("{ID_PREFIX}{}", Uuid::now_v7().simple());
    let refund = Refund { id, amount, metadata: params.metadata(), has_failed: false };
    sqlx::query("INSERT INTO refunds (intent_id, id, amount, metadata) VALUES ($1, $2, $3, $4)")
        .bind(&intent.id)
        .bind(&refund.id)
        .bind(amount)
        .bind(&refund.metadata)
        .execute(&mut *db)
        .await?;
    record(db, intent, &refund).await
}

/// Fails the latest refund that has not failed yet.
pub async fn fail_latest(db: &mut PgConnection, intent: &Intent) -> Result<Answer, Answer> {
    let refunds = newest_first(db, intent, None, usize::MAX).await?;
    let latest = refunds.into_iter().find(|refund| !refund.has_failed);
    let latest = latest.ok_or_else(|| Answer::not_found("refund"))?;
    let insert = sqlx::query("INSERT INTO failed_refunds (id) VALUES ($1)");
    insert.bind(&latest.id).execute(&mut *db).await?;
    record(db, intent, &Refund { has_failed: true, ..latest }).await
}

/// Counts a refund that was just made, or has just failed, and queues its event.
async fn record(db: &mut PgConnection, intent: &Intent, refund: &Refund) -> Result<Answer, Answer> {
    let (kind, sign) =
        if refund.has_failed { ("refund.failed", -1) } else { ("refund.created", 1) };
    let count = sqlx::query("UPDATE intents SET refunded = refunded + $2 WHERE id = $1");
    count.bind(&intent.id).bind(sign * refund.amount).execute(&mut *db).await?;
    let refund = refund.json(intent);
    events::queue(db, kind, &refund).await?;
    Ok(Answer::ok(refund))
}

/// One page of an intent's refunds.
pub async fn list(
    State(pool): State<PgPool>,
    Query(params): Query<Params>,
) -> Result<Answer, Answer> {
    let limit = params.optional("limit")?.unwrap_or(10_usize).clamp(1, 100);
    let db = &mut *pool.acquire().await?;
    let intent = Intent::lock(db, &params.required::<String>("payment_intent")?).await?;
    let refunds = newest_first(db, &intent, params.optional("starting_after")?, limit + 1).await?;
    let data: Vec<_> = refunds.iter().take(limit).map(|refund| refund.json(&intent)).collect();
    Ok(Answer::ok(json!({ "object": "list", "data": data, "has_more": refunds.len() > limit })))
}

async fn newest_first(
    db: &mut PgConnection,
    intent: &Intent,
    after: Option<String>,
    limit: usize,
) -> sqlx::Result<Vec<Refund>> {
    sqlx::query_as(
        // Every id sorts before a tilde.
        "SELECT id, amount, metadata,
             EXISTS (SELECT FROM failed_refunds WHERE id = refunds.id) AS has_failed
         FROM refunds WHERE intent_id = $1 AND id < coalesce($2, '~') ORDER BY id DESC LIMIT $3",
    )
    .bind(&intent.id)
    .bind(after)
    .bind(i64::try_from(limit).unwrap_or(i64::MAX))
    .fetch_all(db)
    .await
}
