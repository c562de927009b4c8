//! Which provider a server pays through.

use std::{
    net::{Ipv4Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use secrecy::{ExposeSecret, SecretString};
use sqlx::PgPool;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;
use url::Url;
use uuid::Uuid;

use super::{
    sandbox,
    stripe::{SigningSecret, Stripe},
};
use crate::flags::duration;

const STRIPE_URL: &str = "https://api.stripe.com";

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Payments")]
pub struct Settings {
    /// Stripe's secret or restricted API key
    #[arg(long, value_name = "KEY")]
    stripe_key: Option<SecretString>,

    /// The signing secret of a Stripe webhook endpoint that points at this server's /stripe/events
    #[arg(long, value_name = "SECRET")]
    stripe_webhook_secret: Option<SecretString>,

    #[arg(long, value_name = "URL", help = format!("Where Stripe's API is [default: {STRIPE_URL}]"))]
    stripe_url: Option<Url>,

    /// How long to wait for one answer from the provider
    #[arg(long, value_name = "TIME", default_value = "30s", value_parser = duration)]
    stripe_timeout: Duration,

    /// Pay through the built-in sandbox, which moves no money. A local database does by default
    #[arg(long)]
    sandbox_payments: bool,

    /// Where the sandbox serves its 3-D Secure pages and its dashboard
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:0")]
    sandbox_listen: SocketAddr,
}

pub struct Provider {
    pub stripe: Arc<Stripe>,
    /// Tells apart the providers that cannot see each other's payments. It survives a change of
    /// key or of address.
    pub realm: &'static str,
    pub webhook_secret: Option<SigningSecret>,
    pub sandbox: Option<Sandbox>,
}

pub struct Sandbox {
    pub pool: PgPool,
    /// Signs its events, which do not leave this process.
    pub secret: SigningSecret,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

impl Settings {
    /// The sandbox is a default only for a local database, so no real order is paid by a fake.
    pub async fn start(self, local: bool, pool: PgPool) -> anyhow::Result<Option<Provider>> {
        match &self.stripe_key {
            Some(_) if self.sandbox_payments => {
                bail!("--stripe-key and --sandbox-payments name two providers; set only one")
            }
            Some(key) => self.stripe(key).map(Some),
            None if self.stripe_url.is_some() => bail!("--stripe-url needs --stripe-key"),
            None if self.sandbox_payments || local => self.sandbox(pool).await.map(Some),
            None if self.stripe_webhook_secret.is_some() => {
                bail!("--stripe-webhook-secret needs --stripe-key or --sandbox-payments")
            }
            None => {
                tracing::info!("payments are off; set --stripe-key or --sandbox-payments");
                Ok(None)
            }
        }
    }

    fn stripe(&self, key: &SecretString) -> anyhow::Result<Provider> {
        let text = key.expose_secret();
        ensure!(!text.is_empty(), "--stripe-key is empty; set it to a key, or leave it out");
        ensure!(
            !text.starts_with("pk_"),
            "--stripe-key is a publishable key; use a secret (sk_) or restricted (rk_) one"
        );
        let is_live = text.split('_').nth(1) == Some("live");
        let url = self.stripe_url.clone().map_or_else(|| STRIPE_URL.parse(), Ok)?;
        ensure!(
            url.scheme() == "https" || (url.scheme() == "http" && !is_live),
            "--stripe-url must begin with https://, or with http:// for a test key"
        );
        let realm = if is_live { "stripe-live" } else { "stripe-test" };
        tracing::info!("paying through {realm} at {}", url.origin().ascii_serialization());
        if self.stripe_webhook_secret.is_none() {
            tracing::info!(
                "without --stripe-webhook-secret, orders miss disputes, refunds made in the \
                 dashboard and refunds that fail later"
            );
        }
        let stripe = Arc::new(Stripe::new(url, key, self.stripe_timeout)?);
        Ok(Provider { stripe, realm, webhook_secret: self.webhook_secret()?, sandbox: None })
    }

    fn webhook_secret(&self) -> anyhow::Result<Option<SigningSecret>> {
        let Some(secret) = &self.stripe_webhook_secret else { return Ok(None) };
        let random_part = secret.expose_secret().strip_prefix("whsec_").unwrap_or_default();
        ensure!(
            !random_part.is_empty() && !random_part.contains(char::is_whitespace),
            "--stripe-webhook-secret must be the endpoint's signing secret, which begins with \
             whsec_ and has no spaces or line breaks"
        );
        Ok(Some(SigningSecret::new(secret)))
    }

    async fn sandbox(&self, pool: PgPool) -> anyhow::Result<Provider> {
        let listener = TcpListener::bind(self.sandbox_listen).await.with_context(|| {
            format!("the sandbox cannot listen on {}; set --sandbox-listen", self.sandbox_listen)
        })?;
        let mut address = listener.local_addr()?;
        if address.ip().is_unspecified() {
            address.set_ip(Ipv4Addr::LOCALHOST.into());
        }
        // Only this process knows the key, so others can reach the pages and nothing else.
        let key = SecretString::from(format!("sk_test_{}", Uuid::new_v4().simple()));
        let server = axum::serve(listener, sandbox::router(pool.clone(), &key));
        tracing::info!(
            "paying through the sandbox: no money moves. A payment's page is http://{address}/payments/ID"
        );
        let stripe = Stripe::new(format!("http://{address}").parse()?, &key, self.stripe_timeout)?;
        let _server = AbortOnDropHandle::new(tokio::spawn(server.into_future()));
        Ok(Provider {
            stripe: Arc::new(stripe),
            realm: "sandbox",
            webhook_secret: self.webhook_secret()?,
            sandbox: Some(Sandbox { pool, secret: SigningSecret::new(&key), _server }),
        })
    }
}
