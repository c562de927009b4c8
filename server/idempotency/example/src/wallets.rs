//! The service's one table.

use onceward_idempotency::database_error;
use sqlx::{PgConnection, PgExecutor};
use tonic::Status;

use crate::api::Balance;

pub const TABLE: &str =
    "CREATE TABLE IF NOT EXISTS wallets (owner text PRIMARY KEY, cents bigint NOT NULL)";

pub fn amount(cents: u32) -> Result<i64, Status> {
    match cents {
        0 => Err(Status::invalid_argument("cents must be more than zero")),
        _ => Ok(cents.into()),
    }
}

pub async fn balance(executor: impl PgExecutor<'_>, owner: &str) -> Result<Balance, Status> {
    let query = sqlx::query_scalar("SELECT cents FROM wallets WHERE owner = $1").bind(owner);
    let cents = query.fetch_optional(executor).await.map_err(database_error)?;
    Ok(Balance { cents: cents.unwrap_or(0) })
}

/// Adds to a wallet or takes from it. It writes first and refuses afterwards, which is safe before
/// a checkpoint: the layer undoes the writes of a refused request.
pub async fn add(
    connection: &mut PgConnection,
    owner: &str,
    cents: i64,
) -> Result<Balance, Status> {
    let sql = "UPDATE wallets SET cents = cents + $2 WHERE owner = $1 RETURNING cents";
    let update = sqlx::query_scalar(sql).bind(owner).bind(cents);
    match update.fetch_optional(connection).await.map_err(database_error)? {
        None => Err(Status::not_found(format!("{owner} has no wallet"))),
        Some(..0) => Err(Status::failed_precondition(format!("{owner} has too little money"))),
        Some(cents) => Ok(Balance { cents }),
    }
}
