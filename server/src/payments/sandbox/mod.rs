//! A small server shaped like Stripe, so that payments work with no account. No money moves.
//!
//! It answers the calls of the [adapter](super::stripe) and keeps its data in the database. Each
//! write commits together with the answer that its idempotency key replays.

mod answer;
mod challenge;
mod dashboard;
mod disputes;
mod events;
mod idempotency;
mod intents;
mod params;
mod refunds;

use std::sync::Arc;

use axum::{
    Router,
    extract::{Request, State},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::{get, post},
};
use http::{StatusCode, header};
use onceward_support::IndexedQuery;
use secrecy::{ExposeSecret, SecretString};
use sha2::{Digest, Sha256};
use sqlx::PgPool;

use self::answer::Answer;
pub use self::events::send_events;

pub const QUERIES: &[IndexedQuery] = &[idempotency::KEEP, events::TAKE_DUE];

/// The sandbox's routes. Those under `/v1` need `api_key`; a page needs only its URL.
pub fn router(pool: PgPool, api_key: &SecretString) -> Router {
    let bearer = Sha256::digest(format!("Bearer {}", api_key.expose_secret()));
    Router::new()
        .route("/v1/payment_intents", post(idempotency::write))
        .route("/v1/payment_intents/{id}", get(intents::retrieve))
        .route("/v1/payment_intents/{id}/{action}", post(idempotency::write))
        .route("/v1/refunds", post(idempotency::write).get(refunds::list))
        .route("/v1/disputes/{id}", get(disputes::retrieve))
        .route_layer(middleware::from_fn_with_state(Arc::from(&bearer[..]), authenticate))
        .route("/challenges/{client_secret}", get(challenge::show).post(challenge::decide))
        .route("/payments/{id}", get(dashboard::show).post(dashboard::act))
        .with_state(pool)
}

async fn authenticate(State(bearer): State<Arc<[u8]>>, request: Request, next: Next) -> Response {
    let given = request.headers().get(header::AUTHORIZATION);
    if given.is_some_and(|given| Sha256::digest(given)[..] == *bearer) {
        return next.run(request).await;
    }
    Answer::invalid("api_key_invalid", "The API key is missing or wrong.")
        .with_status(StatusCode::UNAUTHORIZED)
        .into_response()
}
