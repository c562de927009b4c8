//! The fields of Stripe's objects that payments and refunds read.

use serde::Deserialize;
use uuid::Uuid;

/// A PaymentIntent. It has no `Debug`, which keeps its client secret out of logs.
#[derive(Deserialize)]
pub struct Intent {
    pub id: String,
    pub status: IntentStatus,
    /// What Stripe.js needs to show a challenge.
    pub client_secret: Option<String>,
    /// Why the last try to charge failed. Stripe clears it at the next change.
    pub last_payment_error: Option<Problem>,
    next_action: Option<NextAction>,
}

impl Intent {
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
    Succeeded,
    Canceled,
    /// `processing`, or anything else that is neither over nor ours to move on.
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
pub struct Problem {
    #[serde(rename = "type")]
    pub(super) kind: String,
    pub(super) code: Option<String>,
    decline_code: Option<String>,
}

impl Problem {
    /// The most specific code there is, cut to a length that suits a gRPC trailer.
    pub fn cause(&self) -> String {
        let code = self.decline_code.as_ref().or(self.code.as_ref()).unwrap_or(&self.kind);
        code.chars().filter(char::is_ascii_graphic).take(100).collect()
    }
}

#[derive(Deserialize)]
pub struct Refund {
    pub id: String,
    pub status: Option<RefundStatus>,
    pub failure_reason: Option<String>,
    metadata: Option<RefundMetadata>,
}

impl Refund {
    /// Whether this was created for the order's refund of that id.
    pub(super) fn is(&self, refund_id: Uuid) -> bool {
        let ours = self.metadata.as_ref().and_then(|metadata| metadata.refund_id.as_deref());
        ours == Some(&refund_id.to_string())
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
