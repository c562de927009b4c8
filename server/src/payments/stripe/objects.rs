//! The fields of Stripe's objects that payments and refunds read.

use serde::Deserialize;

/// A PaymentIntent. It has no `Debug`, which keeps its client secret out of logs.
#[derive(Deserialize)]
pub struct Intent {
    pub id: String,
    pub status: IntentStatus,
    /// What Stripe.js needs to show a challenge.
    pub client_secret: Option<String>,
    last_payment_error: Option<Problem>,
    next_action: Option<NextAction>,
}

impl Intent {
    /// Stripe can cancel an intent that is processing only in rare cases, so that one is waited for.
    pub fn can_be_cancelled(&self) -> bool {
        use IntentStatus::*;
        matches!(self.status, RequiresPaymentMethod | RequiresAction | Unexpected)
    }

    /// Why the last try to charge failed, if it has and no other has begun.
    pub fn failure(&self) -> Option<String> {
        let is_back = self.status == IntentStatus::RequiresPaymentMethod;
        self.last_payment_error.as_ref().filter(|_| is_back).map(Problem::cause)
    }

    /// The page on which the customer can meet the challenge, if there is one.
    pub fn challenge_url(&self) -> Option<&str> {
        self.next_action.as_ref()?.redirect_to_url.as_ref()?.url.as_deref()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum IntentStatus {
    /// Not confirmed yet, or back from a try that failed.
    RequiresPaymentMethod,
    RequiresAction,
    /// It waits for a call that we never make. Only a change made at Stripe leads here.
    #[serde(alias = "requires_confirmation", alias = "requires_capture")]
    Unexpected,
    Succeeded,
    Canceled,
    /// `processing`, or anything else that is not over and cannot be cancelled.
    #[serde(other)]
    Processing,
}

#[derive(Deserialize)]
struct NextAction {
    redirect_to_url: Option<Redirect>,
}

#[derive(Deserialize)]
struct Redirect {
    url: Option<String>,
}

/// An error object. Its message is left unread: that may quote a payment method or an API key.
#[derive(Deserialize)]
pub(super) struct Problem {
    #[serde(rename = "type")]
    pub kind: String,
    pub code: Option<String>,
    /// The name of the parameter that was wrong.
    pub param: Option<String>,
    decline_code: Option<String>,
}

impl Problem {
    /// Reads the body of an answer with an error status.
    pub fn parse(body: &[u8]) -> Option<Self> {
        #[derive(Deserialize)]
        struct Body {
            error: Problem,
        }
        serde_json::from_slice::<Body>(body).ok().map(|body| body.error)
    }

    /// The most specific code there is.
    pub fn cause(&self) -> String {
        printable(self.decline_code.as_ref().or(self.code.as_ref()).unwrap_or(&self.kind))
    }
}

/// Cuts a code to what suits a log line and a gRPC trailer.
pub(super) fn printable(code: &str) -> String {
    code.chars().filter(char::is_ascii_graphic).take(100).collect()
}

#[derive(Deserialize)]
pub struct Refund {
    pub id: String,
    pub status: Option<RefundStatus>,
    failure_reason: Option<String>,
    metadata: Option<RefundMetadata>,
}

impl Refund {
    /// Why it failed.
    pub fn failure(&self) -> String {
        printable(self.failure_reason.as_deref().unwrap_or("unknown"))
    }

    /// Whether this was created for the order's refund of that id.
    pub(super) fn is(&self, refund_id: &str) -> bool {
        let ours = self.metadata.as_ref().and_then(|metadata| metadata.refund_id.as_deref());
        ours == Some(refund_id)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum RefundStatus {
    Succeeded,
    #[serde(alias = "canceled")]
    Failed,
    /// `pending`, `requires_action`, or anything else that is not over.
    #[serde(other)]
    Pending,
}

#[derive(Deserialize)]
struct RefundMetadata {
    refund_id: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Page<T> {
    pub data: Vec<T>,
    pub has_more: bool,
}
