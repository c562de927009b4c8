//! The same transfers and withdrawals over HTTP, with an `Idempotency-Key` header.

use std::sync::Arc;

use axum::{Json, Router, extract, routing::post};
use onceward_idempotency::{
    Engine, Error,
    http::{Claim, IdempotencyLayer},
};
use serde::Deserialize;

use crate::{State, transfer::transfer, withdraw::withdraw};

#[derive(Deserialize)]
struct Payment {
    to: String,
    cents: u32,
}

pub fn router(engine: &Engine, state: Arc<State>) -> Router {
    let routes = Router::new().route("/transfers", post(post_transfer));
    let routes = routes.route("/withdrawals", post(post_withdrawal)).with_state(state.clone());
    IdempotencyLayer::new(engine, "wallet", move |head| state.users.authenticate(&head.headers))
        .protect(routes)
}

async fn post_transfer(mut claim: Claim, Json(payment): Json<Payment>) -> Result<Json<i64>, Error> {
    Ok(Json(transfer(&mut claim, &payment.to, payment.cents).await?.cents))
}

async fn post_withdrawal(
    mut claim: Claim,
    state: extract::State<Arc<State>>,
    Json(payment): Json<Payment>,
) -> Result<Json<i64>, Error> {
    Ok(Json(withdraw(&mut claim, &state.bank, &payment.to, payment.cents).await?.cents))
}
