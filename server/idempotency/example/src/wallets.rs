//! The service's one table.

use onceward_idempotency::{Code, Error};
use sqlx::{PgConnection, PgExecutor};

use crate::api::Balance;

pub const TABLE: &str =
    "CREATE TABLE IF NOT EXISTS wallets (owner text PRIMARY KEY, cents bigint NOT NULL)";

pub fn amount(cents: u32) -> Result<i64, Error> {
    match cents {
        0 => Err(Error::new(Code::InvalidArgument, "cents must be more than zero")),
        _ => Ok(cents.into()),
    }
}

pub async fn balance(executor: impl PgExecutor<'_>, owner: &str) -> Result<Balance, Error> {
    let query = sqlx::query_scalar("SELECT cents FROM wallets WHERE owner = $1").bind(owner);
    let cents = query.fetch_optional(executor).await?;
    Ok(Balance { cents: cents.unwrap_or(0) })
}

/// Adds to a wallet or takes from it. It writes first and refuses afterwards, which is safe before
/// a checkpoint: the engine undoes the writes of a refused request.
pub async fn add(connection: &mut PgConnection, owner: &str, cents: i64) -> Result<Balance, Error> {
    let sql = "UPDATE wallets SET cents = cents + $2 WHERE owner = $1 RETURNING cents";
    let update = sqlx::query_scalar(sql).bind(owner).bind(cents);
    match update.fetch_optional(connection).await? {
        None => Err(Error::new(Code::NotFound, format!("{owner} has no wallet"))),
        Some(..0) => {
            Err(Error::new(Code::FailedPrecondition, format!("{owner} has too little money")))
        }
        Some(cents) => Ok(Balance { cents }),
    }
}
