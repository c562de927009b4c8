//! Stands in for another company's system, which honours idempotency keys of its own.

use std::{
    collections::HashMap,
    sync::{
        Mutex,
        atomic::{AtomicBool, Ordering},
    },
};

/// A bank in memory. It declines the account `closed`.
#[derive(Default)]
pub struct Bank {
    payouts: Mutex<HashMap<String, i64>>,
    loses_answer: AtomicBool,
}

pub enum Payout {
    Made,
    Declined,
    Unknown,
}

impl Bank {
    pub(crate) async fn pay(&self, key: &str, account: &str, cents: i64) -> Payout {
        if account == "closed" {
            return Payout::Declined;
        }
        self.payouts.lock().unwrap().entry(key.to_owned()).or_insert(cents);
        if self.loses_answer.swap(false, Ordering::Relaxed) {
            Payout::Unknown
        } else {
            Payout::Made
        }
    }

    /// Makes the next payout go through without its sender hearing so.
    pub fn lose_next_answer(&self) {
        self.loses_answer.store(true, Ordering::Relaxed);
    }

    /// The cents that have left the bank.
    pub fn paid_out(&self) -> i64 {
        self.payouts.lock().unwrap().values().sum()
    }
}
