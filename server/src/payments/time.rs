//! The time by two clocks, so that a wrong one cannot end a payment or a refund early.

use std::time::{Duration, Instant};

use chrono::Utc;
use onceward_api::v1::Order;
use onceward_idempotency::Claim;
use tonic::Status;

use crate::rpc::{
    errors::database_error,
    time::{self, Time},
};

/// The database's clock and the server's. A period starts at the later and is over by the earlier.
pub struct Now {
    pub earlier: Time,
    pub later: Time,
}

impl Now {
    pub async fn read(claim: &mut Claim) -> Result<Self, Status> {
        let query = sqlx::query_scalar::<_, Time>("SELECT clock_timestamp()");
        let database = query.fetch_one(claim.transaction().await?).await.map_err(database_error)?;
        let server = Utc::now();
        Ok(Self { earlier: database.min(server), later: database.max(server) })
    }
}

/// When an order expires, on the monotonic clock. `None` if it had when the attempt began.
#[derive(Clone, Copy)]
pub struct Deadline(Option<Instant>);

impl Deadline {
    pub async fn of(order: &Order, claim: &mut Claim) -> Result<Self, Status> {
        let expire_time = order.expire_time.and_then(time::decode).unwrap_or_default();
        let time_left = (expire_time - Now::read(claim).await?.earlier).to_std().ok();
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
