//! Removes the copies of something whose own rows have been erased: those in recorded answers,
//! waiting messages and dead letters.
//!
//! Nothing indexes the copies by what they are about, so a sweep reads them all, in batches.

use onceward_idempotency::{
    Claim, Engine, database_error,
    engine::{Erasure, Recorded},
};
use tonic::Status;

use crate::outbox::scrub::{self, Scrub};

/// The methods that sweep. Each waits for the writes in flight, so none may wait for another.
pub const ERASERS: [&str; 2] =
    ["/onceward.v1.OrderService/EraseCustomer", "/onceward.v1.BlogService/DeletePost"];

/// What is being erased.
pub trait Subject: Sync {
    /// Text that every message about it holds. Only those are shown to [`scrub`](Self::scrub).
    fn id(&self) -> &str;

    /// Whether to erase this answer.
    fn is_in_answer(&self, answer: &Recorded) -> bool;

    /// What to do with a message of this event type and encoded resource.
    fn scrub(&self, event: &str, resource: &[u8]) -> Scrub;
}

/// How far a sweep has got, for a checkpoint to hold. The default is its start.
#[derive(prost::Message)]
pub struct Sweep {
    #[prost(message, optional, tag = "1")]
    answers: Option<Erasure>,
    #[prost(message, required, tag = "2")]
    messages: scrub::Cursor,
}

impl Sweep {
    pub fn is_complete(&self) -> bool {
        self.messages.is_at_end
    }

    /// Does one batch. Checkpoint before each step: the first waits for every open transaction
    /// that holds a key, so that what they record and queue is there to be found.
    pub async fn step(
        &mut self,
        engine: &Engine,
        claim: &mut Claim,
        subject: &impl Subject,
    ) -> Result<(), Status> {
        let answers = self.answers.get_or_insert_with(|| Erasure::within(&ERASERS));
        if !answers.is_complete() {
            return Ok(engine.erase_batch(answers, |answer| subject.is_in_answer(answer)).await?);
        }
        let decide = |event: &str, resource: &[u8]| subject.scrub(event, resource);
        scrub::batch(claim.transaction().await?, &mut self.messages, subject.id(), decide)
            .await
            .map_err(database_error)
    }
}
