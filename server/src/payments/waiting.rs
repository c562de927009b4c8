//! The time, and work that has to wait for the provider.

use std::{fmt::Display, time::Duration};

use onceward_idempotency::Claim;
use tonic::Status;

use crate::rpc::{
    errors::{PAYMENT_UNSETTLED, Problem, database_error},
    time::Time,
};

/// Recovery may leave work alone for minutes, but a caller has a customer waiting.
const LONGEST_PUSHBACK: Duration = Duration::from_secs(5);

/// The database's time, which every replica agrees on.
pub async fn now(claim: &mut Claim) -> Result<Time, Status> {
    let query = sqlx::query_scalar("SELECT clock_timestamp()");
    query.fetch_one(claim.transaction().await?).await.map_err(database_error)
}

/// `what` should carry the ids by which an operator finds it: `key list` shows this message.
pub fn unsettled(claim: &Claim, what: impl Display, why: impl Display) -> Problem {
    PAYMENT_UNSETTLED
        .because(format!("{what} is not settled: {why}; retry with the same key"))
        .retry_after(claim.backoff().min(LONGEST_PUSHBACK))
}
