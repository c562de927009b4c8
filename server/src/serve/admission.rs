//! Bounds the work in flight, and shares it among clients.
//!
//! A client may hold no more of a resource than is left free. So one client alone gets half, two
//! get a third each, and the rest stays free for the clients that hold less.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use onceward_support::lock;
use tokio::sync::Notify;
use tonic::Status;

use crate::rpc::errors::OVERLOADED;

const REQUEST_BYTES: usize = 48 << 20;
const ANSWER_BYTES: usize = 48 << 20;
const ANONYMOUS_BYTES: usize = 24 << 20;
const CALLS_PER_STREAM: usize = 4;

/// Refusing a call costs about half as much as serving it. So the pushback grows until one client's
/// retries arrive this far apart, or it reaches the maximum.
const BETWEEN_RETRIES: Duration = Duration::from_micros(400);
const MAX_PUSHBACK: Duration = Duration::from_secs(3);

#[derive(Clone, Copy)]
pub enum Resource {
    Calls,
    /// Counted apart, so that stalled readers take no room from other calls.
    Streams,
    /// Requests, and the answers to writes.
    RequestBytes,
    /// The answers to reads.
    AnswerBytes,
    /// Everything held for calls that no known client has made.
    AnonymousBytes,
}

/// One number for each [`Resource`].
type Amounts = [usize; 5];

/// Whose share a call counts against.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holder {
    Client(i64),
    /// Calls whose token is being looked up.
    Unverified,
    HealthChecks,
    /// Reflection, and watches of health.
    OpenStreams,
    /// Requests to the plain HTTP routes.
    PlainRoutes,
}

#[derive(Clone)]
pub struct Admission(Arc<Shared>);

struct Shared {
    limits: Amounts,
    usage: Mutex<Usage>,
    answer_bytes_freed: Notify,
}

struct Usage {
    free: Amounts,
    holders: BTreeMap<Holder, Account>,
}

#[derive(Default)]
struct Account {
    held: Amounts,
    /// When the call that was refused last is due to come back.
    last_retry: Option<Instant>,
}

impl Admission {
    pub fn new(max_calls: usize) -> Self {
        let max_streams = max_calls / CALLS_PER_STREAM;
        let limits = [max_calls, max_streams, REQUEST_BYTES, ANSWER_BYTES, ANONYMOUS_BYTES];
        let usage = Mutex::new(Usage { free: limits, holders: BTreeMap::new() });
        Self(Arc::new(Shared { limits, usage, answer_bytes_freed: Notify::new() }))
    }

    pub fn ticket(&self, holder: Holder) -> Ticket {
        Ticket { shared: self.0.clone(), holder, amounts: Amounts::default() }
    }

    /// Waits until only streams are in flight.
    pub async fn until_idle(&self) {
        let calls = Resource::Calls as usize;
        while lock(&self.0.usage).free[calls] < self.0.limits[calls] {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }
}

/// A part of one holder's share. Dropping it gives everything back.
pub struct Ticket {
    shared: Arc<Shared>,
    holder: Holder,
    amounts: Amounts,
}

impl Ticket {
    /// An empty ticket of the same holder.
    pub fn another(&self) -> Self {
        Self { shared: self.shared.clone(), holder: self.holder, amounts: Amounts::default() }
    }

    pub fn amount(&self, resource: Resource) -> usize {
        self.amounts[resource as usize]
    }

    /// Raises what this ticket holds of a resource to `amount`, or refuses at once.
    pub fn hold(&mut self, resource: Resource, amount: usize) -> Result<(), Status> {
        if amount <= self.amount(resource) || self.try_set(resource, amount) {
            return Ok(());
        }
        Err(self.refusal())
    }

    /// Raises or lowers what this ticket holds, unless that would pass its holder's share.
    pub fn try_set(&mut self, resource: Resource, amount: usize) -> bool {
        let (index, before) = (resource as usize, self.amount(resource));
        let mut usage = lock(&self.shared.usage);
        let Usage { free, holders } = &mut *usage;
        let held = &mut holders.entry(self.holder).or_default().held[index];
        if amount > before && *held - before + amount > free[index] {
            return false;
        }
        *held = *held - before + amount;
        free[index] = free[index] + before - amount;
        self.amounts[index] = amount;
        drop(usage);
        if amount < before && matches!(resource, Resource::AnswerBytes) {
            self.shared.answer_bytes_freed.notify_waiters();
        }
        true
    }

    /// Waits until this ticket holds `bytes` for an answer.
    pub async fn reserve_answer(&mut self, bytes: usize) {
        let shared = self.shared.clone();
        loop {
            let freed = shared.answer_bytes_freed.notified();
            if self.try_set(Resource::AnswerBytes, bytes) {
                return;
            }
            freed.await;
        }
    }

    pub fn refusal(&self) -> Status {
        let now = Instant::now();
        let mut usage = lock(&self.shared.usage);
        let last_retry = &mut usage.holders.entry(self.holder).or_default().last_retry;
        let retry = (last_retry.unwrap_or(now) + BETWEEN_RETRIES).clamp(now, now + MAX_PUSHBACK);
        *last_retry = Some(retry);
        drop(usage);
        let pause = retry - now + Duration::from_millis(fastrand::u64(200..600));
        let error = OVERLOADED.because("the server is busy and did nothing; retry later");
        error.retry_after(pause).into()
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if self.amounts == Amounts::default() {
            return;
        }
        let mut usage = lock(&self.shared.usage);
        let Usage { free, holders } = &mut *usage;
        let held = &mut holders.entry(self.holder).or_default().held;
        for (index, amount) in self.amounts.into_iter().enumerate() {
            held[index] -= amount;
            free[index] += amount;
        }
        drop(usage);
        if self.amount(Resource::AnswerBytes) > 0 {
            self.shared.answer_bytes_freed.notify_waiters();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pushback_grows_with_a_clients_refusals_up_to_a_limit_and_only_for_that_client() {
        let admission = Admission::new(8);
        let pushback = |client| {
            let refusal = admission.ticket(Holder::Client(client)).refusal();
            let milliseconds = refusal.metadata().get("grpc-retry-pushback-ms").unwrap();
            milliseconds.to_str().unwrap().parse::<u64>().unwrap()
        };
        let longest = (0..10_000).map(|_| pushback(1)).max().unwrap();
        assert!((1000..3600).contains(&longest), "{longest}");
        assert!((200..600).contains(&pushback(2)));
    }
}
