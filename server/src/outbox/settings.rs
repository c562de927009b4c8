//! The flags for webhooks and email, and the destinations that they name.

use std::time::Duration;

use anyhow::ensure;
use sha2::{Digest, Sha256};

use super::{
    destination::{Destination, EMAIL, Transport, webhook_name},
    email::Mailer,
    webhook::Webhook,
};
use crate::flags::duration;

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Webhooks and email")]
pub struct Settings {
    /// Where events are posted. Repeat it for more receivers
    #[arg(long, value_name = "URL", requires = "webhook_secret")]
    webhook_url: Vec<String>,

    /// Signs webhooks: whsec_ and 24 to 64 bytes in base64. Give one, or one for each URL. NEW,OLD
    /// signs with both, while you change it
    #[arg(long, value_name = "SECRET", requires = "webhook_url")]
    webhook_secret: Vec<String>,

    /// Sends receipts: smtps://USER:PASSWORD@HOST, or smtp://... for STARTTLS
    #[arg(long, value_name = "URL", requires = "mail_from")]
    smtp_url: Option<String>,

    /// The sender of receipts, such as "Shop <shop@example.com>"
    #[arg(long, value_name = "ADDRESS", requires = "smtp_url")]
    mail_from: Option<String>,

    /// How long one attempt at a delivery may take
    #[arg(long, value_name = "TIME", default_value = "15s", value_parser = duration)]
    delivery_timeout: Duration,

    /// How long a delivery is retried before it becomes a dead letter
    #[arg(long, value_name = "TIME", default_value = "3d", value_parser = duration)]
    delivery_window: Duration,
}

impl Settings {
    pub(super) fn destinations(&self) -> anyhow::Result<Vec<Destination>> {
        let (urls, secrets) = (&self.webhook_url, &self.webhook_secret);
        ensure!(
            secrets.len() == 1 || secrets.len() == urls.len(),
            "give one --webhook-secret, or one for each --webhook-url"
        );
        let (timeout, window) = (self.delivery_timeout, self.delivery_window);
        let mut destinations = Vec::new();
        for (number, (url, secret)) in (1..).zip(urls.iter().zip(secrets.iter().cycle())) {
            let (name, url_hash) = (webhook_name(number), Some(Sha256::digest(url).to_vec()));
            let transport = Transport::Webhook(Webhook::new(url, secret)?);
            destinations.push(Destination { name, url_hash, timeout, window, transport });
        }
        if let (Some(url), Some(from)) = (&self.smtp_url, &self.mail_from) {
            let transport = Transport::Email(Mailer::new(url, from)?);
            destinations.push(Destination {
                name: EMAIL.into(),
                url_hash: None,
                timeout,
                window,
                transport,
            });
        }
        Ok(destinations)
    }
}
