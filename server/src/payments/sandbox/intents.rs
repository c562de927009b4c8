//! PaymentIntents, and the cards that the sandbox knows.

use axum::extract::{Path, State};
use http::{HeaderMap, StatusCode, header};
use serde::Serialize;
use serde_json::{Value, json};
use sqlx::{FromRow, PgConnection, PgPool};
use uuid::Uuid;

use super::{answer::Answer, params::Params};

/// Stripe's limit for most currencies.
const MAX_AMOUNT: i64 = 99_999_999;

#[derive(FromRow, Serialize)]
pub struct Intent {
    pub id: String,
    pub client_secret: String,
    pub amount: i64,
    pub currency: String,
    metadata: Value,
    pub status: String,
    last_payment_error: Option<Value>,
    #[serde(skip)]
    pub refunded: i64,
}

impl Intent {
    pub async fn lock(db: &mut PgConnection, id: &str) -> Result<Self, Answer> {
        sqlx::query_as("SELECT * FROM intents WHERE id = $1 FOR NO KEY UPDATE")
            .bind(Some(id).filter(|id| !id.contains('\0')))
            .fetch_optional(db)
            .await?
            .ok_or_else(|| Answer::not_found("payment_intent"))
    }

    pub async fn change(
        &mut self,
        db: &mut PgConnection,
        status: &str,
        error: Option<Value>,
    ) -> sqlx::Result<()> {
        *self = sqlx::query_as(
            "UPDATE intents SET status = $2, last_payment_error = $3
             WHERE id = $1 RETURNING *",
        )
        .bind(&self.id)
        .bind(status)
        .bind(error)
        .fetch_one(db)
        .await?;
        Ok(())
    }

    /// The refusal of a call that the intent's status rules out.
    pub fn unexpected(&self) -> Answer {
        let message = format!("The intent's status is {}.", self.status);
        Answer::invalid("payment_intent_unexpected_state", &message)
    }

    fn is_open(&self) -> bool {
        self.status.starts_with("requires_")
    }

    async fn has_customer(&self, db: &mut PgConnection) -> sqlx::Result<bool> {
        let query = sqlx::query("SELECT FROM customer_intents WHERE intent_id = $1");
        Ok(query.bind(&self.id).fetch_optional(db).await?.is_some())
    }

    pub fn json(&self) -> Value {
        let mut intent = json!(self);
        intent["object"] = json!("payment_intent");
        intent
    }

    fn answer(&self) -> Answer {
        Answer::ok(self.json())
    }

    /// The challenge's URL follows the request's `Host`, since a restart may move the sandbox.
    fn answer_with_challenge(&self, headers: &HeaderMap) -> Answer {
        let mut answer = self.answer();
        let host = headers.get(header::HOST).and_then(|host| host.to_str().ok());
        if let ("requires_action", Some(host)) = (self.status.as_str(), host) {
            let url = format!("http://{host}/challenges/{}", self.client_secret);
            answer.body["next_action"] =
                json!({ "type": "redirect_to_url", "redirect_to_url": { "url": url } });
        }
        answer
    }
}

pub async fn create(db: &mut PgConnection, params: &Params) -> Result<Answer, Answer> {
    let amount: i64 = params.required("amount")?;
    let currency: String = params.required("currency")?;
    if amount < 1 {
        return Err(Answer::invalid("amount_too_small", "The amount must be at least 1."));
    }
    if amount > MAX_AMOUNT {
        return Err(Answer::invalid("amount_too_large", "The amount has more than eight digits."));
    }
    let customer: Option<String> = params.optional("customer")?;
    if customer.as_ref().is_some_and(|customer| !customer.starts_with("cus_")) {
        return Err(Answer::not_found("customer").with_status(StatusCode::BAD_REQUEST));
    }
    let id = format!("pi_sandbox{}", Uuid::now_v7().simple());
    let intent: Intent = sqlx::query_as(
        "INSERT INTO intents (id, client_secret, amount, currency, metadata, status)
         VALUES ($1, $2, $3, $4, $5, 'requires_payment_method') RETURNING *",
    )
    .bind(&id)
    .bind(format!("{id}_secret_{}", Uuid::new_v4().simple()))
    .bind(amount)
    .bind(currency)
    .bind(params.metadata())
    .fetch_one(&mut *db)
    .await?;
    if customer.is_some() {
        let insert = sqlx::query("INSERT INTO customer_intents (intent_id) VALUES ($1)");
        insert.bind(&id).execute(db).await?;
    }
    Ok(intent.answer())
}

pub async fn confirm(
    db: &mut PgConnection,
    id: &str,
    params: &Params,
    headers: &HeaderMap,
) -> Result<Answer, Answer> {
    let payment_method: String = params.required("payment_method")?;
    let mut intent = Intent::lock(db, id).await?;
    if !intent.is_open() {
        return Ok(intent.unexpected());
    }
    match payment_method.as_str() {
        "pm_card_visa" => intent.change(db, "succeeded", None).await?,
        "pm_card_saved" if intent.has_customer(db).await? => {
            intent.change(db, "succeeded", None).await?;
        }
        "pm_card_saved" => {
            let message = "This card belongs to a customer, and the intent has none.";
            let error = json!({ "type": "invalid_request_error", "message": message });
            return Ok(Answer::error(StatusCode::BAD_REQUEST, error));
        }
        "pm_card_authenticationRequired" => intent.change(db, "requires_action", None).await?,
        "pm_card_chargeDeclined" => {
            let error = json!({
                "type": "card_error",
                "code": "card_declined",
                "decline_code": "generic_decline",
                "message": "The card was declined.",
            });
            intent.change(db, "requires_payment_method", Some(error.clone())).await?;
            return Ok(Answer::error(StatusCode::PAYMENT_REQUIRED, error));
        }
        _ => return Ok(Answer::not_found("payment_method").with_status(StatusCode::BAD_REQUEST)),
    }
    Ok(intent.answer_with_challenge(headers))
}

pub async fn cancel(db: &mut PgConnection, id: &str) -> Result<Answer, Answer> {
    let mut intent = Intent::lock(db, id).await?;
    if !intent.is_open() {
        return Ok(intent.unexpected());
    }
    intent.change(db, "canceled", None).await?;
    Ok(intent.answer())
}

pub async fn retrieve(
    State(pool): State<PgPool>,
    Path(id): Path<String>,
    headers: HeaderMap,
) -> Result<Answer, Answer> {
    let intent = Intent::lock(&mut *pool.acquire().await?, &id).await?;
    Ok(intent.answer_with_challenge(&headers))
}
