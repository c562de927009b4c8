//! Takes one refund through the provider, from wherever the last attempt left it.
//!
//! A refund cannot be prepared or cancelled as an intent can. Only its idempotency key keeps a
//! second sending from refunding twice, so it is sent only while the provider must still know that
//! key, and only a forced verdict ends it without the provider's answer.

use std::fmt::Display;

use onceward_api::v1::Money;
use onceward_idempotency::{Claim, Clock, Verdict};
use tonic::Status;

use super::Outcome;
use crate::{
    payments::{
        stripe::{Error, Refund, Stripe},
        unsettled::{BY_OPERATOR, forced_verdict, unsettled},
    },
    rpc::time::Time,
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
    /// When the refund was reserved, just before its first sending, in Unix seconds.
    #[prost(int64, tag = "4")]
    pub first_sent: i64,
}

pub struct Ending {
    pub outcome: Outcome,
    /// Empty unless the provider has shown the refund.
    pub provider_id: String,
}

/// One attempt, under a claim that has been checkpointed. An error leaves the refund unfinished.
pub struct Attempt<'a> {
    pub stripe: &'a Stripe,
    pub claim: &'a mut Claim,
    pub progress: &'a Progress,
}

impl Attempt<'_> {
    /// Call this only just after the first checkpoint.
    pub async fn start(mut self) -> Result<Ending, Status> {
        let answer = self.send().await?;
        self.read(answer)
    }

    /// Asks the provider what earlier attempts did, and sends the refund if they did nothing.
    pub async fn resume(mut self, clock: &Clock) -> Result<Ending, Status> {
        match self.find().await {
            Ok(Some(refund)) => return self.read(Ok(refund)),
            Ok(None) => {}
            Err(error) => return self.unsettled(error),
        }
        let verdict = self.claim.verdict();
        // The operator may have refunded it by hand, so it must not be sent.
        if verdict == Some(Verdict::Happened) || self.claim.is_verdict_forced() {
            return self.unsettled("the provider does not list it");
        }
        let age = Time::from(clock.confirmed_time()).timestamp() - self.progress.first_sent;
        if age >= SENDING_WINDOW_SECONDS {
            return match verdict {
                Some(_) => Ok(failed(BY_OPERATOR)),
                None => self.unsettled(
                    "the provider does not list it, and it is too old to send again; an operator \
                     must check it and run `onceward key resolve`",
                ),
            };
        }

        // An earlier sending may still be on its way, so the list alone does not confirm a verdict.
        self.claim.renew().await?;
        match self.send().await? {
            // From now on nothing can run under this key, so the list is complete.
            Err(Error::ReplayedServerError) if verdict.is_some() => match self.find().await {
                Ok(Some(refund)) => self.read(Ok(refund)),
                Ok(None) => Ok(failed(BY_OPERATOR)),
                Err(error) => self.unsettled(error),
            },
            answer => self.read(answer),
        }
    }

    async fn find(&self) -> Result<Option<Refund>, Error> {
        let refunds = self.stripe.refunds(&self.progress.intent_id).await?;
        Ok(refunds.into_iter().find(|refund| refund.refund_id() == Some(&self.progress.refund_id)))
    }

    async fn send(&self) -> Result<Result<Refund, Error>, Status> {
        let Progress { refund_id, intent_id, amount, .. } = self.progress;
        let key = self.claim.derive_key("refund")?;
        Ok(self.stripe.create_refund(&key, intent_id, amount, refund_id).await)
    }

    fn read(&mut self, answer: Result<Refund, Error>) -> Result<Ending, Status> {
        match answer {
            Ok(refund) => match Outcome::of(&refund) {
                Some(outcome) => Ok(Ending { outcome, provider_id: refund.id }),
                None => self.unsettled("it is pending at the provider"),
            },
            Err(Error::Refused(code)) => Ok(failed(code)),
            Err(error) => self.unsettled(error),
        }
    }

    fn unsettled(&mut self, why: impl Display) -> Result<Ending, Status> {
        match forced_verdict(self.claim) {
            Some(Verdict::Happened) => return Ok(unconfirmed(Outcome::Refunded)),
            Some(Verdict::DidNotHappen) => return Ok(failed(BY_OPERATOR)),
            None => {}
        }
        let Progress { refund_id, intent_id, .. } = self.progress;
        let what = format!("refund {refund_id} of payment {intent_id}");
        let problem = unsettled(self.claim, what, why);
        let problem = problem.with("payment_id", intent_id).with("refund_id", refund_id);
        Err(self.claim.suspend(self.claim.backoff(), problem))
    }
}

fn failed(cause: impl Into<String>) -> Ending {
    unconfirmed(Outcome::Failed { cause: cause.into() })
}

fn unconfirmed(outcome: Outcome) -> Ending {
    Ending { outcome, provider_id: String::new() }
}
