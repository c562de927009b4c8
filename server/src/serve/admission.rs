//! Bounds the work in flight, and shares it among clients.
//!
//! A client may hold no more of a resource than is left free. So one client alone gets half, two
//! get a third each, and the rest stays free for the clients that hold less.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Duration,
};

use tonic::Status;

use crate::rpc::errors::OVERLOADED;

const REQUEST_BYTES: usize = 64 << 20;
const CALLS_PER_STREAM: usize = 4;

/// Streams are counted apart from other calls, so that stalled readers take no room from those.
#[derive(Clone, Copy)]
pub enum Resource {
    Calls,
    Streams,
    RequestBytes,
}

/// One number for each [`Resource`].
type Amounts = [usize; 3];

#[derive(Clone)]
pub struct Admission(Arc<Mutex<Ledger>>);

struct Ledger {
    limits: Amounts,
    free: Amounts,
    held: HashMap<i64, Amounts>,
}

impl Admission {
    pub fn new(max_calls: usize) -> Self {
        let limits = [max_calls, max_calls / CALLS_PER_STREAM, REQUEST_BYTES];
        Self(Arc::new(Mutex::new(Ledger { limits, free: limits, held: HashMap::new() })))
    }

    pub fn ticket(&self, client: i64) -> Ticket {
        Ticket { admission: self.clone(), client, amounts: Amounts::default() }
    }

    /// Waits until only streams are in flight.
    pub async fn until_idle(&self) {
        let calls = Resource::Calls as usize;
        let is_idle = |ledger: MutexGuard<Ledger>| ledger.free[calls] == ledger.limits[calls];
        while !is_idle(self.lock()) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    }

    fn lock(&self) -> MutexGuard<'_, Ledger> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What one call holds. Dropping it gives everything back.
pub struct Ticket {
    admission: Admission,
    client: i64,
    amounts: Amounts,
}

impl Ticket {
    /// Raises what this call holds of a resource to `amount`, or refuses at once.
    pub fn hold(&mut self, resource: Resource, amount: usize) -> Result<(), Status> {
        let index = resource as usize;
        let more = amount.saturating_sub(self.amounts[index]);
        let mut ledger = self.admission.lock();
        let Ledger { free, held, .. } = &mut *ledger;
        let held = &mut held.entry(self.client).or_default()[index];
        if more > 0 && *held + more > free[index] {
            drop(ledger);
            let pause = Duration::from_millis(fastrand::u64(200..600));
            let problem = OVERLOADED.because("the server is busy and did nothing; retry later");
            return Err(problem.retry_after(pause).into());
        }
        *held += more;
        free[index] -= more;
        self.amounts[index] += more;
        Ok(())
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let mut ledger = self.admission.lock();
        let Ledger { free, held, .. } = &mut *ledger;
        let held = held.entry(self.client).or_default();
        for (index, amount) in self.amounts.into_iter().enumerate() {
            held[index] -= amount;
            free[index] += amount;
        }
    }
}
