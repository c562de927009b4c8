//! What an attempt derives from the lease that it holds.

use std::time::Duration;

use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::operator::Verdict;
use crate::store::leases::{Fence, Lease, Leases};

impl Lease {
    pub fn new() -> Self {
        let fence = Fence { id: Uuid::new_v4(), attempt: 1 };
        Self { fence, progress: Vec::new(), happened: None, forced: false }
    }

    pub fn derive_key(&self, step: &str) -> String {
        hex::encode(Sha256::new().chain_update(self.fence.id).chain_update(step).finalize())
    }

    pub fn verdict(&self) -> Option<Verdict> {
        self.happened
            .map(|happened| if happened { Verdict::Happened } else { Verdict::DidNotHappen })
    }
}

impl Leases {
    /// Doubles with each attempt, from a thirtieth of a lease to ten leases.
    pub fn backoff(&self, lease: Option<&Lease>) -> Duration {
        let attempt = lease.map_or(1, |lease| lease.fence.attempt);
        let doubled = self.duration / 30 * (1 << (attempt - 1).min(9));
        doubled.min(self.duration * 10).mul_f64(0.75 + fastrand::f64() / 4.0)
    }
}
