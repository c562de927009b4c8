//! Erases recorded answers, while their keys go on stopping repeats.

use std::time::Duration;

use prost::Message;
use tokio::time::sleep;

use super::core::Engine;
use crate::{
    error::Error,
    key::Key,
    store::{
        erasure::{self, KEYS, LEASES, Recorded},
        transaction::upkeep,
    },
};

const POLL: Duration = Duration::from_millis(10);

/// How far an erasure has got. It is a protobuf message, so a checkpoint can hold it.
#[derive(Clone, PartialEq, Message)]
pub struct Erasure {
    /// The answers that have been erased.
    #[prost(uint64, tag = "1")]
    pub erased: u64,
    /// The matching writes that had passed a checkpoint and not finished. They need what they have
    /// stored, so nothing of theirs was erased: erase again once they have finished.
    #[prost(uint64, tag = "2")]
    pub unfinished: u64,
    #[prost(uint32, tag = "3")]
    step: u32,
    /// The last key that this step has seen.
    #[prost(string, tag = "4")]
    caller: String,
    #[prost(string, tag = "5")]
    key: String,
    #[prost(string, repeated, tag = "6")]
    erasers: Vec<String>,
}

/// Leases come before keys, so that a write that finishes in between is found among the keys.
const WAIT_FOR_WRITES: u32 = 0;
const SCAN_LEASES: u32 = 1;
const SCAN_KEYS: u32 = 2;

impl Erasure {
    /// The start of an erasure that a handler runs, after a [checkpoint](super::Claim::checkpoint).
    /// Name every operation whose handler erases. It neither waits for their unfinished writes nor
    /// counts them, since it is one of them and the others wait too.
    pub fn within(operations: &[&str]) -> Self {
        Self { erasers: operations.iter().map(|&name| name.into()).collect(), ..Self::default() }
    }

    /// Whether every key has been looked at.
    pub fn is_complete(&self) -> bool {
        self.step > SCAN_KEYS
    }
}

impl Engine {
    /// Erases every recorded answer that `matches`. A repeat of such a write does not run again,
    /// and gets `ANSWER_ERASED` if the write had succeeded.
    ///
    /// First commit the change to your own rows, so that no later write can answer with what is to
    /// be erased. This waits for the writes that are in flight, and then reads every key, which
    /// takes a while but costs other writes nothing. A handler would wait for itself, and so uses
    /// [`erase_batch`](Self::erase_batch) with [`Erasure::within`].
    ///
    /// ```
    /// # async fn example(engine: onceward_idempotency::Engine) -> Result<(), onceward_idempotency::Error> {
    /// let erasure = engine.erase(|answer| answer.contains("kim@example.com")).await?;
    /// println!("{} answers erased", erasure.erased);
    /// # Ok(()) }
    /// ```
    pub async fn erase(&self, matches: impl Fn(&Recorded) -> bool) -> Result<Erasure, Error> {
        let mut erasure = Erasure::default();
        while !erasure.is_complete() {
            self.erase_batch(&mut erasure, &matches).await?;
        }
        Ok(erasure)
    }

    /// One bounded step of [`erase`](Self::erase), for a caller that stores `erasure` between steps
    /// in order to resume.
    pub async fn erase_batch(
        &self,
        erasure: &mut Erasure,
        matches: impl Fn(&Recorded) -> bool,
    ) -> Result<(), Error> {
        let table = match erasure.step {
            WAIT_FOR_WRITES => {
                self.wait_for_attempts(&erasure.erasers).await?;
                erasure.step += 1;
                return Ok(());
            }
            SCAN_LEASES => LEASES,
            SCAN_KEYS => KEYS,
            _ => return Ok(()),
        };
        let schema = self.0.schema();
        let mut transaction = upkeep(&self.0.pool).await?;
        let rows =
            erasure::scan(&mut transaction, schema, table, (&erasure.caller, &erasure.key)).await?;
        let is_own = |row: &Recorded| {
            erasure.step == SCAN_LEASES && erasure.erasers.contains(&row.operation)
        };
        let matching = rows.iter().filter(|(row, has_body)| {
            *has_body && !row.operation.is_empty() && !is_own(row) && matches(row)
        });
        let key =
            |(row, _): &(Recorded, _)| Key { caller: row.caller.clone(), name: row.key.clone() };
        let keys = Vec::from_iter(matching.map(key));
        if erasure.step == SCAN_LEASES {
            erasure.unfinished += keys.len() as u64;
        } else if !keys.is_empty() {
            let erased = erasure::erase(&mut transaction, schema, &Vec::from_iter(&keys)).await?;
            transaction.commit().await?;
            erasure.erased += erased;
        }
        let Key { caller, name } = rows.last().map(key).unwrap_or_default();
        (erasure.caller, erasure.key) = (caller, name);
        erasure.step += u32::from(rows.is_empty());
        Ok(())
    }

    /// An attempt that is under way may have read what is to be erased, and record it later.
    async fn wait_for_attempts(&self, erasers: &[String]) -> sqlx::Result<()> {
        let schema = self.0.schema();
        let mut transaction = upkeep(&self.0.pool).await?;
        erasure::begin(&mut transaction, schema).await?;
        transaction.commit().await?;
        let under_way =
            async || erasure::attempts(&mut *self.0.pool.acquire().await?, schema, erasers).await;
        // Twice, since a transaction that ends in a checkpoint goes on as a lease.
        for _ in 0..2 {
            let mut waiting_for = under_way().await?;
            while !waiting_for.is_empty() {
                sleep(POLL).await;
                let still = under_way().await?;
                waiting_for.retain(|attempt| still.contains(attempt));
            }
        }
        Ok(())
    }
}
