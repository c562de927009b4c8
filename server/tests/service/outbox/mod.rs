//! Webhooks and emails.

mod delivery;
mod email;
mod events;
mod mail_server;

use crate::harness::*;

async fn until_drained(deployment: &Deployment) {
    eventually("the outbox is empty", async || deployment.count("onceward.outbox").await == 0)
        .await;
}
