//! The time, and work that has to wait for the provider.

use std::{
    fmt::Display,
    time::{Duration, Instant},
};

use onceward_api::v1::Order;
use onceward_idempotency::Claim;
use tonic::Status;

use crate::rpc::{
    errors::{PAYMENT_UNSETTLED, Problem, database_error},
    time::{self, Time},
};

/// Recovery may leave work alone for minutes, but a caller has a customer waiting.
const LONGEST_PUSHBACK: Duration = Duration::from_secs(5);

/// The database's time, which every replica agrees on.
pub async fn now(claim: &mut Claim) -> Result<Time, Status> {
    let query = sqlx::query_scalar("SELECT clock_timestamp()");
    query.fetch_one(claim.transaction().await?).await.map_err(database_error)
}

/// When an order expires, on this process's clock. `None` if it had when the attempt began.
#[derive(Clone, Copy)]
pub struct Deadline(Option<Instant>);

impl Deadline {
    pub async fn of(order: &Order, claim: &mut Claim) -> Result<Self, Status> {
        let expire_time = order.expire_time.and_then(time::decode).unwrap_or_default();
        let time_left = (expire_time - now(claim).await?).to_std().ok();
        Ok(Self(time_left.map(|left| Instant::now() + left)))
    }

    pub fn has_passed(self) -> bool {
        self.0.is_none_or(|deadline| Instant::now() >= deadline)
    }

    /// Shortens a wait so that one attempt begins at expiry, and the stock is not kept longer.
    pub fn cap(self, wait: Duration) -> Duration {
        self.0.map_or(wait, |deadline| wait.min(deadline.saturating_duration_since(Instant::now())))
    }
}

/// `what` should carry the ids by which an operator finds it: `key list` shows this message.
pub fn unsettled(claim: &Claim, what: impl Display, why: impl Display) -> Problem {
    PAYMENT_UNSETTLED
        .because(format!("{what} is not settled: {why}; retry with the same key"))
        .retry_after(claim.backoff().min(LONGEST_PUSHBACK))
}
