//! Stripe's idempotency: a key replays its first answer for a day, and only to the same request.

use axum::{
    Form,
    extract::State,
    response::{IntoResponse, Response},
};
use http::{HeaderMap, StatusCode, Uri};
use onceward_support::IndexedQuery;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use sqlx::{PgConnection, PgPool};

use super::{answer::Answer, intents, params::Params, refunds};

/// Serves every POST of the API.
pub async fn write(
    State(pool): State<PgPool>,
    uri: Uri,
    headers: HeaderMap,
    Form(params): Form<Params>,
) -> Result<Response, Answer> {
    let key = (headers.get("idempotency-key").and_then(|key| key.to_str().ok()))
        .filter(|key| (1..=255).contains(&key.len()))
        .ok_or_else(|| Answer::invalid("parameter_missing", "Idempotency-Key is required."))?;
    let request_hash = Sha256::digest(json!([uri.path(), params]).to_string());

    let mut transaction = pool.begin().await?;
    let response = async {
        if let Some(answer) = earlier_answer(&mut transaction, key, &request_hash).await? {
            return Ok(([("idempotent-replayed", "true")], answer).into_response());
        }
        let answer = run(&mut transaction, &uri, &headers, &params).await?;
        keep(&mut transaction, key, &request_hash, &answer).await?;
        Ok(answer.into_response())
    };
    let response = response.await;
    // Dropping the transaction would free the key only after the answer, and a retry could get 409.
    match response {
        Ok(_) => transaction.commit().await?,
        Err(_) => transaction.rollback().await?,
    }
    response
}

async fn run(
    db: &mut PgConnection,
    uri: &Uri,
    headers: &HeaderMap,
    params: &Params,
) -> Result<Answer, Answer> {
    let path: Vec<_> = uri.path().split('/').skip(2).collect();
    match path[..] {
        ["payment_intents"] => intents::create(db, params).await,
        ["payment_intents", id, "confirm"] => intents::confirm(db, id, params, headers).await,
        ["payment_intents", id, "cancel"] => intents::cancel(db, id).await,
        ["refunds"] => refunds::create(db, params).await,
        _ => Err(Answer::not_found("call")),
    }
}

/// Takes the key for this transaction, and returns what it answered before.
async fn earlier_answer(
    db: &mut PgConnection,
    key: &str,
    request_hash: &[u8],
) -> Result<Option<Answer>, Answer> {
    // The lock's name has the site's schema in it.
    let taken: bool = sqlx::query_scalar(
        "SELECT pg_try_advisory_xact_lock(
             hashtextextended((current_schemas(false))[2] || ' ' || $1, 0)
         )",
    )
    .bind(key)
    .fetch_one(&mut *db)
    .await?;
    if !taken {
        let busy = Answer::invalid("idempotency_key_in_use", "This key's request is running.");
        return Err(busy.with_status(StatusCode::CONFLICT));
    }

    let earlier: Option<(Vec<u8>, i16, Value)> =
        sqlx::query_as("SELECT request_hash, status, body FROM answers WHERE key = $1")
            .bind(key)
            .fetch_optional(db)
            .await?;
    let Some((earlier_hash, status, body)) = earlier else { return Ok(None) };
    if earlier_hash != request_hash {
        let message = "This key was used for another request.";
        let error = json!({ "type": "idempotency_error", "message": message });
        return Err(Answer::error(StatusCode::BAD_REQUEST, error));
    }
    let status = StatusCode::from_u16(status as u16).expect("only statuses are stored");
    Ok(Some(Answer { status, body }))
}

/// Stores one answer and forgets up to two that have lapsed, so that nothing has to sweep.
pub const KEEP: IndexedQuery = IndexedQuery {
    name: "keep a sandbox answer",
    sql: "WITH lapsed AS (
              DELETE FROM answers WHERE key = ANY (ARRAY(
                  SELECT key FROM answers
                  WHERE create_time < now() - interval '24 hours'
                  ORDER BY create_time LIMIT 2 FOR UPDATE SKIP LOCKED))
          )
          INSERT INTO answers (key, request_hash, status, body)
          VALUES ($1, $2, $3, $4::json)",
    index: "answers_by_age",
    samples: &["SELECT 'key', ''::bytea, 200, '{}'"],
};

async fn keep(
    db: &mut PgConnection,
    key: &str,
    request_hash: &[u8],
    answer: &Answer,
) -> sqlx::Result<()> {
    sqlx::query(KEEP.sql)
        .bind(key)
        .bind(request_hash)
        .bind(answer.status.as_u16() as i16)
        .bind(answer.body.to_string())
        .execute(db)
        .await?;
    Ok(())
}
