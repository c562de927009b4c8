//! The page that stands in for a bank's 3-D Secure challenge.

use axum::{
    Form,
    extract::{Path, State},
    response::Html,
};
use serde::Deserialize;
use serde_json::json;
use sqlx::{PgConnection, PgPool};

use super::{answer::Answer, events, intents::Intent};

const PAGE: &str = r#"<!doctype html>
<html lang="en">
<title>Sandbox 3-D Secure</title>
<h1>Sandbox 3-D Secure</h1>
<p>A bank would check the customer here. No money moves.</p>
<form method="post">
  <button name="outcome" value="complete">Complete</button>
  <button name="outcome" value="fail">Fail</button>
</form>
</html>
"#;

#[derive(Deserialize)]
pub struct Decision {
    outcome: Outcome,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Outcome {
    Complete,
    Fail,
}

pub async fn show(
    State(pool): State<PgPool>,
    Path(client_secret): Path<String>,
) -> Result<Html<&'static str>, Answer> {
    challenged(&mut *pool.acquire().await?, &client_secret).await?;
    Ok(Html(PAGE))
}

pub async fn decide(
    State(pool): State<PgPool>,
    Path(client_secret): Path<String>,
    Form(decision): Form<Decision>,
) -> Result<&'static str, Answer> {
    let (status, event, error, told) = match decision.outcome {
        Outcome::Complete => (
            "succeeded",
            "payment_intent.succeeded",
            None,
            "The challenge is complete. Retry PayOrder with the same key.\n",
        ),
        Outcome::Fail => (
            "requires_payment_method",
            "payment_intent.payment_failed",
            Some(json!({
                "type": "invalid_request_error",
                "code": "payment_intent_authentication_failure",
                "message": "The customer failed the challenge.",
            })),
            "The challenge has failed. Retry PayOrder with the same key.\n",
        ),
    };
    let mut transaction = pool.begin().await?;
    let mut intent = challenged(&mut transaction, &client_secret).await?;
    intent.change(&mut transaction, status, error).await?;
    events::queue(&mut transaction, event, &intent.json()).await?;
    transaction.commit().await?;
    Ok(told)
}

/// The intent that has this secret, if it is still waiting for its customer.
async fn challenged(db: &mut PgConnection, client_secret: &str) -> Result<Intent, Answer> {
    let missing = || Answer::not_found("challenge");
    let (id, _) = client_secret.split_once("_secret_").ok_or_else(missing)?;
    let intent = Intent::lock(db, id).await?;
    if intent.client_secret != client_secret {
        return Err(missing());
    }
    if intent.status != "requires_action" {
        return Err(intent.unexpected());
    }
    Ok(intent)
}
