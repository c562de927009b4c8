//! Where messages go. Only the operator's settings say so, never a caller.

use std::time::Duration;

use super::{backoff::Retry, email::Mailer, store::Message, webhook::Webhook};

/// The name of the destination that sends mail. The statement that queues events has it too.
pub const EMAIL: &str = "email";

pub struct Destination {
    /// What its messages are queued under. The registry may give a webhook another.
    pub name: String,
    /// The SHA-256 of a webhook's URL.
    pub url_hash: Option<Vec<u8>>,
    /// How long one attempt may take.
    pub timeout: Duration,
    /// How long a message is retried.
    pub window: Duration,
    pub transport: Transport,
}

pub enum Transport {
    Webhook(Webhook),
    Email(Mailer),
}

/// Why a delivery failed, in words that hold no address or credential.
pub struct Failure {
    pub cause: String,
    pub retry: Retry,
}

impl Failure {
    pub fn transient(cause: impl ToString) -> Self {
        Self { cause: cause.to_string(), retry: Retry::AfterBackoff }
    }

    pub fn permanent(cause: impl ToString) -> Self {
        Self { cause: cause.to_string(), retry: Retry::Never }
    }
}

pub fn webhook_name(number: u32) -> String {
    if number == 1 { "webhook".into() } else { format!("webhook-{number}") }
}

impl Destination {
    /// Tells the operator which name a webhook has.
    pub(super) fn log_name(&self) {
        if let Transport::Webhook(webhook) = &self.transport {
            tracing::info!(destination = self.name, "posting events to {}", webhook.origin());
        }
    }

    /// How many sends a server has open at once. Mail servers allow few connections.
    pub(super) fn max_connections(&self) -> usize {
        match self.transport {
            Transport::Webhook(_) => 64,
            Transport::Email(_) => 8,
        }
    }

    pub(super) async fn send(&self, message: &Message) -> Result<(), Failure> {
        match &self.transport {
            Transport::Webhook(webhook) => webhook.send(message).await,
            Transport::Email(mailer) => mailer.send(message).await,
        }
    }
}
