//! Takes one payment through the provider, from wherever the last attempt left it.
//!
//! An intent is created unconfirmed, and is confirmed only once its id is checkpointed. So a payment
//! has one intent that can charge, and every later attempt can read it, however old. Short of a
//! forced verdict, the payment is given up only when that intent is seen cancelled: a worker that has
//! lost its lease can still call the provider, and only the provider can make that call harmless.

use std::fmt::Display;

use onceward_api::v1::{Money, PayOrderRequest};
use onceward_idempotency::{Claim, Verdict};
use tonic::Status;
use uuid::Uuid;

use super::deadline::Deadline;
use crate::{
    payments::{
        stripe::{Error, Intent, IntentStatus, Stripe},
        unsettled::{BY_OPERATOR, forced_verdict, unsettled},
    },
    rpc::errors::PAYMENT_ACTION_REQUIRED,
};

// The decline codes that are ours rather than the provider's.
const ORDER_EXPIRED: &str = "order_expired";
const PROVIDER_ERROR: &str = "provider_error";
const CANCELED: &str = "canceled";
const UNEXPECTED_STATUS: &str = "unexpected_status";

#[derive(prost::Message)]
pub struct Progress {
    #[prost(string, optional, tag = "1")]
    intent_id: Option<String>,
    /// Why the intent is being cancelled. The provider forgets that when it cancels.
    #[prost(string, optional, tag = "2")]
    cause: Option<String>,
    /// In canonical form, which the request's id may not be. CancelOrder searches for this text.
    #[prost(string, tag = "3")]
    order_id: String,
    /// Whether the customer has been asked for 3-D Secure. 0.1.0 did not record that.
    #[prost(bool, optional, tag = "4")]
    is_challenged: Option<bool>,
}

impl Progress {
    pub fn new(order_id: Uuid) -> Self {
        Self { order_id: order_id.to_string(), is_challenged: Some(false), ..Self::default() }
    }

    pub fn challenged_intent(self) -> Option<String> {
        self.intent_id.filter(|_| self.is_challenged != Some(false))
    }
}

pub enum Outcome {
    Charged {
        intent_id: String,
    },
    /// Nothing was charged, and nothing will be.
    Declined {
        cause: String,
    },
}

/// One attempt, under a claim that has been checkpointed.
pub struct Attempt<'a> {
    pub stripe: &'a Stripe,
    pub claim: &'a mut Claim,
    pub order_id: Uuid,
    pub amount: Money,
    pub request: &'a PayOrderRequest,
    pub deadline: Deadline,
    pub progress: Progress,
}

impl Attempt<'_> {
    /// An error leaves the payment unfinished.
    pub async fn run(mut self) -> Result<Outcome, Status> {
        let Some(intent_id) = self.progress.intent_id.clone() else {
            return self.create().await;
        };
        match (self.stripe.intent(&intent_id).await, forced_verdict(self.claim)) {
            (Ok(intent), _) if intent.status == IntentStatus::Canceled => {
                self.advance(intent).await
            }
            (_, Some(Verdict::Happened)) => Ok(Outcome::Charged { intent_id }),
            (Ok(intent), _) => self.advance(intent).await,
            (Err(error), None) => self.unsettled(error),
            (Err(_), Some(Verdict::DidNotHappen)) => {
                // The verdict stands either way, but this may still close the intent.
                self.stripe.cancel_intent(&intent_id).await.ok();
                Ok(declined(BY_OPERATOR))
            }
        }
    }

    /// Until the checkpoint here nothing can charge, so giving up needs no confirmation.
    async fn create(&mut self) -> Result<Outcome, Status> {
        if let Some(cause) = self.reason_to_stop() {
            return Ok(declined(cause));
        }
        let key = self.claim.derive_key("create")?;
        let customer = Some(&*self.request.provider_customer).filter(|id| !id.is_empty());
        match self.stripe.create_intent(&key, &self.amount, self.order_id, customer).await {
            Ok(intent) => {
                self.progress.intent_id = Some(intent.id.clone());
                self.claim.checkpoint(&self.progress).await?;
                self.advance(intent).await
            }
            Err(error) => match decline_code(&error) {
                Some(code) => Ok(declined(code)),
                None => self.unsettled(error),
            },
        }
    }

    async fn advance(&mut self, mut intent: Intent) -> Result<Outcome, Status> {
        let is_unconfirmed = intent.status == IntentStatus::RequiresPaymentMethod;
        if is_unconfirmed && self.reason_to_cancel(&intent).is_none() {
            let key = self.claim.derive_key("confirm")?;
            match self.stripe.confirm_intent(&key, &intent.id, &self.request.payment_method).await {
                Ok(confirmed) => intent = confirmed,
                Err(error) => match decline_code(&error) {
                    Some(code) => self.progress.cause = Some(code),
                    None => return self.unsettled(error),
                },
            }
        }
        if intent.can_be_cancelled()
            && let Some(cause) = self.reason_to_cancel(&intent)
        {
            self.progress.cause = Some(cause);
            self.claim.checkpoint(&self.progress).await?;
            // If this comes too late, the next attempt finds the intent paid.
            match self.stripe.cancel_intent(&intent.id).await {
                Ok(cancelled) => intent = cancelled,
                Err(error) => return self.unsettled(error),
            }
        }
        match intent.status {
            IntentStatus::Succeeded => Ok(Outcome::Charged { intent_id: intent.id }),
            IntentStatus::Canceled => {
                Ok(declined(self.progress.cause.as_deref().unwrap_or(CANCELED)))
            }
            IntentStatus::RequiresAction => {
                if self.progress.is_challenged.replace(true) != Some(true) {
                    self.claim.checkpoint(&self.progress).await?;
                }
                self.suspend(challenge(&intent))
            }
            _ => self.unsettled("the provider is still processing it"),
        }
    }

    fn reason_to_stop(&self) -> Option<&'static str> {
        if self.claim.verdict() == Some(Verdict::DidNotHappen) {
            return Some(BY_OPERATOR);
        }
        self.deadline.has_passed().then_some(ORDER_EXPIRED)
    }

    fn reason_to_cancel(&self, intent: &Intent) -> Option<String> {
        let known = self.progress.cause.clone().or_else(|| intent.failure());
        let unexpected = (intent.status == IntentStatus::Unexpected).then_some(UNEXPECTED_STATUS);
        known.or_else(|| self.reason_to_stop().or(unexpected).map(str::to_owned))
    }

    fn unsettled(&mut self, why: impl Display) -> Result<Outcome, Status> {
        let Some(id) = &self.progress.intent_id else {
            let what = format!("the payment of order {}", self.order_id);
            return self.suspend(unsettled(self.claim, what, why));
        };
        let what = format!("payment {id} of order {}", self.order_id);
        self.suspend(unsettled(self.claim, what, why).with("payment_id", id))
    }

    fn suspend(&mut self, problem: impl Into<Status>) -> Result<Outcome, Status> {
        if forced_verdict(self.claim) == Some(Verdict::DidNotHappen) {
            return Ok(declined(BY_OPERATOR));
        }
        Err(self.claim.suspend(self.deadline.cap(self.claim.backoff()), problem))
    }
}

/// Why to give up after a failed call, or `None` if repeating it may help.
fn decline_code(error: &Error) -> Option<String> {
    match error {
        Error::Refused(code) => Some(code.clone()),
        Error::ReplayedServerError => Some(PROVIDER_ERROR.to_owned()),
        Error::Unknown(_) => None,
    }
}

fn declined(cause: impl Into<String>) -> Outcome {
    Outcome::Declined { cause: cause.into() }
}

/// The secret stays out of the message, which is stored and logged.
fn challenge(intent: &Intent) -> onceward_idempotency::Error {
    let id = &intent.id;
    let problem = PAYMENT_ACTION_REQUIRED
        .because(format!(
            "payment {id} needs the customer to pass 3-D Secure; then retry with the same key"
        ))
        .with("payment_id", id)
        .with("client_secret", intent.client_secret.as_deref().unwrap_or_default());
    match intent.challenge_url() {
        Some(url) => problem.with("challenge_url", url),
        None => problem,
    }
}
