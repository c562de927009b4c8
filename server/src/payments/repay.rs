//! Takes one refund through the provider, from wherever the last attempt left it.
//!
//! A refund cannot be prepared or called off as an intent can. Only its idempotency key keeps a
//! second sending from refunding twice, so it is sent only while the provider must still know that
//! key, and is never given up for want of an answer.

use std::fmt::Display;

use onceward_api::v1::Money;
use onceward_idempotency::{Claim, Verdict};
use tonic::Status;

use super::{
    charge::BY_OPERATOR,
    stripe::{Error, Refund, RefundStatus, Stripe},
    waiting::{now, unsettled},
};

/// Stripe keeps a key for 24 hours. The last of them allows for a worker that is slow to send.
const SENDING_WINDOW_SECONDS: i64 = 23 * 60 * 60;

#[derive(prost::Message)]
pub struct Progress {
    /// The id in the order, which the provider's refund carries in its metadata.
    #[prost(string, tag = "1")]
    pub refund_id: String,
    #[prost(string, tag = "2")]
    pub intent_id: String,
    #[prost(message, required, tag = "3")]
    pub amount: Money,
    /// In Unix seconds on the database's clock, and no later than the first sending.
    #[prost(int64, tag = "4")]
    pub first_sent: i64,
}

pub struct Ending {
    pub refund_id: String,
    /// Why no money moved, or `None` if it did.
    pub failure: Option<String>,
}

/// Asks the provider what earlier attempts did, and sends the refund if they did nothing.
pub async fn resume(
    stripe: &Stripe,
    claim: &mut Claim,
    progress: &Progress,
) -> Result<Ending, Status> {
    match (stripe.find_refund(&progress.intent_id, &progress.refund_id).await, claim.verdict()) {
        (Ok(Some(refund)), _) => progress.read(claim, &refund),
        // An operator's word counts only where the provider's cannot be had.
        (_, Some(Verdict::Happened)) => Ok(progress.end(None)),
        (_, Some(Verdict::DidNotHappen)) => Ok(progress.end(Some(BY_OPERATOR.to_owned()))),
        (Err(error), None) => Err(progress.suspend(claim, error)),
        (Ok(None), None) => {
            if now(claim).await?.timestamp() - progress.first_sent >= SENDING_WINDOW_SECONDS {
                let why = "the provider does not list it, and it is too old to send again; an \
                           operator must check it and run `onceward key resolve`";
                return Err(progress.suspend(claim, why));
            }
            claim.renew().await?;
            send(stripe, claim, progress).await
        }
    }
}

/// Call this only just after a checkpoint or a renewal. An error leaves the refund unfinished.
pub async fn send(
    stripe: &Stripe,
    claim: &mut Claim,
    progress: &Progress,
) -> Result<Ending, Status> {
    let Progress { refund_id, intent_id, amount, .. } = progress;
    match stripe.create_refund(&claim.derive_key("refund")?, intent_id, amount, refund_id).await {
        Ok(refund) => progress.read(claim, &refund),
        Err(Error::Refused(code)) => Ok(progress.end(Some(code))),
        Err(error @ (Error::Stuck | Error::Unknown(_))) => Err(progress.suspend(claim, error)),
    }
}

impl Progress {
    fn read(&self, claim: &mut Claim, refund: &Refund) -> Result<Ending, Status> {
        match refund.status {
            Some(RefundStatus::Succeeded) => Ok(self.end(None)),
            Some(RefundStatus::Failed) => Ok(self.end(Some(refund.failure()))),
            Some(RefundStatus::Pending) | None => {
                Err(self.suspend(claim, "it is pending at the provider"))
            }
        }
    }

    fn end(&self, failure: Option<String>) -> Ending {
        Ending { refund_id: self.refund_id.clone(), failure }
    }

    fn suspend(&self, claim: &mut Claim, why: impl Display) -> Status {
        let Self { refund_id, intent_id, .. } = self;
        let problem = unsettled(claim, format!("refund {refund_id} of payment {intent_id}"), why);
        let problem = problem.with("payment_id", intent_id).with("refund_id", refund_id);
        claim.suspend(claim.backoff(), problem)
    }
}
