//! How long a payment has until its order expires.

use std::time::{Duration, Instant};

use onceward_api::v1::Order;
use onceward_idempotency::Clock;

use crate::rpc::time::{self, Time};

/// When an order expires, on the monotonic clock. `None` if it had when the attempt began.
#[derive(Clone, Copy)]
pub struct Deadline(Option<Instant>);

impl Deadline {
    pub fn of(order: &Order, clock: &Clock) -> Self {
        let expire_time = order.expire_time.and_then(time::decode).unwrap_or_default();
        let time_left = (expire_time - Time::from(clock.confirmed_time())).to_std().ok();
        Self(time_left.map(|left| Instant::now() + left))
    }

    pub fn has_passed(self) -> bool {
        self.0.is_none_or(|deadline| Instant::now() >= deadline)
    }

    /// Shortens a wait so that one attempt begins at expiry, and the stock is not kept longer.
    pub fn cap(self, wait: Duration) -> Duration {
        self.0.map_or(wait, |deadline| wait.min(deadline.saturating_duration_since(Instant::now())))
    }
}
