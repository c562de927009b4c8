//! The front end for HTTP: the `Idempotency-Key` header of the IETF draft, for axum and other tower
//! services. It needs the feature `http`.
//!
//! ```
//! use axum::{Router, http::StatusCode, routing::post};
//! use onceward_idempotency::{Engine, Error, http::{Claim, IdempotencyLayer}};
//! # fn user_with_token(_: &axum::http::HeaderMap) -> Option<String> { None }
//!
//! async fn add_comment(mut claim: Claim, text: String) -> Result<StatusCode, Error> {
//!     let insert = sqlx::query("INSERT INTO comments (text) VALUES ($1)").bind(text);
//!     insert.execute(claim.transaction().await?).await?;
//!     Ok(StatusCode::CREATED)
//! }
//!
//! fn app(engine: &Engine) -> Router {
//!     let layer = IdempotencyLayer::new(engine, "comments-api", |request| {
//!         user_with_token(&request.headers).ok_or(StatusCode::UNAUTHORIZED)
//!     });
//!     layer.protect(Router::new().route("/comments", post(add_comment)))
//! }
//! ```
//!
//! Every request but GET, HEAD, OPTIONS and TRACE is a write. A repeat must have the same method,
//! path, query and body, and gets the first answer's status, headers and body.
//!
//! | Case | Answer |
//! |---|---|
//! | No key, or one that is not 1 to 255 printable ASCII characters | 400 |
//! | The key belongs to a different request | 422 |
//! | The first request is still running | A short wait, then its answer, or 409 with `Retry-After` |
//! | A repeat | The recorded answer, with `Idempotent-Replayed: true` |
//! | A body over the [limit](IdempotencyLayer::max_body_bytes) | 413 |
//!
//! The layer's own errors, and an [`Error`](crate::Error) that a handler returns, are problem details
//! (RFC 9457) with the members `reason` and `metadata` added.
//!
//! | The handler answers | Its writes | Its answer |
//! |---|---|---|
//! | 2xx, or a 3xx that is not below | Commit | Is recorded |
//! | 5xx, 307, 308, 401, 403, 405, 408, 413, 415, 425, 429, or an error with `Retry-After` | Are undone | Is not, and the key stays usable |
//! | Any other 4xx | Are undone | Is recorded as a refusal, with `Idempotency-Outcome: recorded` |
//! | An [`Error`](crate::Error) | Are undone | Is recorded if it is a refusal |
//!
//! A replay does not reach the handler or its extractors, so authenticate in the function that names
//! the caller, or in a layer outside this one.

mod layer;
mod request;
mod response;

pub use self::layer::{Idempotency, IdempotencyLayer};
pub use crate::engine::Claim;
