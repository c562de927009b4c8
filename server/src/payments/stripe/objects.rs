//! The fields of Stripe's objects that are read.

use serde::Deserialize;
use uuid::Uuid;

/// A PaymentIntent. It has no `Debug`, which keeps its client secret out of logs.
#[derive(Deserialize)]
pub struct Intent {
    pub id: String,
    pub status: IntentStatus,
    /// What Stripe.js needs to show a challenge.
    pub client_secret: Option<String>,
    last_payment_error: Option<Problem>,
    next_action: Option<NextAction>,
    metadata: Option<Metadata>,
}

impl Intent {
    /// The order that it was created for. The account may have other systems' intents too.
    pub fn order_id(&self) -> Option<Uuid> {
        self.metadata.as_ref()?.order_id.as_ref()?.parse().ok()
    }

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
    pub amount: i64,
    /// In Unix seconds. The answers that the sandbox of 0.1.0 has stored for replay lack it.
    #[serde(default)]
    pub created: i64,
    pub status: Option<RefundStatus>,
    failure_reason: Option<String>,
    metadata: Option<Metadata>,
}

impl Refund {
    /// Why it failed.
    pub fn failure(&self) -> String {
        printable(self.failure_reason.as_deref().unwrap_or("unknown"))
    }

    /// The id of the order's refund that this was created for. One from the dashboard has none.
    pub fn refund_id(&self) -> Option<&str> {
        self.metadata.as_ref()?.refund_id.as_deref()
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
pub struct Dispute {
    pub id: String,
    pub amount: i64,
    /// In Unix seconds.
    pub created: i64,
    pub status: DisputeStatus,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DisputeStatus {
    /// Also an inquiry that was closed, and a dispute that never became a chargeback.
    #[serde(alias = "warning_closed", alias = "prevented")]
    Won,
    Lost,
    /// It needs a response, or is under review.
    #[serde(other)]
    Open,
}

/// Our own ids, on the objects that we create.
#[derive(Deserialize)]
struct Metadata {
    order_id: Option<String>,
    refund_id: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Page<T> {
    pub data: Vec<T>,
    pub has_more: bool,
}
