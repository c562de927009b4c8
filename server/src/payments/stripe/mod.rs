//! The calls that payments and refunds make to Stripe, or to anything shaped like it.
//!
//! Nothing here retries. What may be sent again, and when, depends on what has been checkpointed.

mod amount;
mod error;
mod event;
mod log;
mod objects;
mod signature;

use std::time::Duration;

use anyhow::Context;
use http::{HeaderMap, HeaderValue, header};
use onceward_api::v1::Money;
use reqwest::{RequestBuilder, redirect};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use tracing::Instrument;
use url::Url;
use uuid::Uuid;

pub use self::{
    amount::from_stripe_units,
    error::Error,
    event::{Event, Topic},
    objects::{Dispute, DisputeStatus, Intent, IntentStatus, Refund, RefundStatus},
    signature::SigningSecret,
};
use self::{
    amount::in_stripe_units,
    log::Log,
    objects::{Page, Problem},
};

/// Pinned, so that an account's own default cannot change what an answer means.
pub const API_VERSION: &str = "2026-09-30.endive";

/// Far more than a full page of refunds takes.
const MAX_ANSWER_BYTES: usize = 4 << 20;

/// How many pages of a hundred refunds are read.
const MAX_REFUND_PAGES: usize = 100;

/// A client for one Stripe account.
pub struct Stripe {
    http: reqwest::Client,
    base: Url,
    log: Log,
}

impl Stripe {
    /// `timeout` bounds each call, from connecting to the last byte of the answer.
    pub fn new(base: Url, key: &SecretString, timeout: Duration) -> anyhow::Result<Self> {
        let mut bearer = HeaderValue::try_from(format!("Bearer {}", key.expose_secret()))
            .context("the Stripe key holds a line break or another control character")?;
        bearer.set_sensitive(true);
        let mut headers = HeaderMap::new();
        headers.insert(header::AUTHORIZATION, bearer);
        headers.insert("stripe-version", HeaderValue::from_static(API_VERSION));

        let mut http = reqwest::Client::builder()
            .default_headers(headers)
            .user_agent(concat!("onceward/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .timeout(timeout);
        if base.host_str().is_some_and(onceward_client::is_loopback) {
            // A proxy named in the environment could not reach this machine's loopback.
            http = http.no_proxy();
        }
        if base.scheme() == "http" {
            // The sandbox must start on a machine that has no root certificates.
            http = http.tls_certs_only([]);
        }
        Ok(Self {
            http: http.build().context("cannot set up the client for Stripe")?,
            base,
            log: Log::default(),
        })
    }

    /// Creates an intent that cannot charge anything until it is confirmed.
    pub async fn create_intent(
        &self,
        key: &str,
        amount: &Money,
        order_id: Uuid,
        customer: Option<&str>,
    ) -> Result<Intent, Error> {
        let form = [
            ("amount", in_stripe_units(amount)?.to_string()),
            ("currency", amount.currency_code.to_ascii_lowercase()),
            ("allowed_payment_method_types[]", "card".to_owned()),
            ("metadata[order_id]", order_id.to_string()),
        ];
        let customer = customer.map(|customer| ("customer", customer.to_owned()));
        let form = Vec::from_iter(form.into_iter().chain(customer));
        self.send(self.post(&["payment_intents"], key).form(&form)).await
    }

    /// Tries to charge. However often this is called, an intent succeeds at most once.
    pub async fn confirm_intent(
        &self,
        key: &str,
        id: &str,
        payment_method: &str,
    ) -> Result<Intent, Error> {
        let form = [("payment_method", payment_method), ("use_stripe_sdk", "true")];
        self.send(self.post(&["payment_intents", id, "confirm"], key).form(&form)).await
    }

    /// Makes sure that an intent never charges, unless it is too late for that.
    pub async fn cancel_intent(&self, id: &str) -> Result<Intent, Error> {
        // Cancelling twice does no harm, whereas a stable key would replay one failure for a day.
        let key = Uuid::new_v4().to_string();
        let form = [("cancellation_reason", "abandoned")];
        self.send(self.post(&["payment_intents", id, "cancel"], &key).form(&form)).await
    }

    /// Reads an intent as it is now, at any age.
    pub async fn intent(&self, id: &str) -> Result<Intent, Error> {
        self.send(self.http.get(self.url(&["payment_intents", id]))).await
    }

    /// Sends money back. Only `key` keeps a repeat from doing so twice, and only for a day.
    pub async fn create_refund(
        &self,
        key: &str,
        intent_id: &str,
        amount: &Money,
        refund_id: &str,
    ) -> Result<Refund, Error> {
        let form = [
            ("payment_intent", intent_id.to_owned()),
            ("amount", in_stripe_units(amount)?.to_string()),
            ("metadata[refund_id]", refund_id.to_owned()),
        ];
        self.send(self.post(&["refunds"], key).form(&form)).await
    }

    /// An intent's refunds, newest first. Unlike Stripe's search, a list does not lag.
    pub async fn refunds(&self, intent_id: &str) -> Result<Vec<Refund>, Error> {
        let mut refunds: Vec<Refund> = Vec::new();
        for _ in 0..MAX_REFUND_PAGES {
            let request = (self.http.get(self.url(&["refunds"])))
                .query(&[("payment_intent", intent_id), ("limit", "100")])
                .query(&[("starting_after", refunds.last().map(|refund| &refund.id))]);
            let page: Page<Refund> = self.send(request).await?;
            refunds.extend(page.data);
            if !page.has_more {
                return Ok(refunds);
            }
        }
        Err(Error::Unknown("the payment has too many refunds to list".to_owned()))
    }

    /// Reads a dispute as it is now.
    pub async fn dispute(&self, id: &str) -> Result<Dispute, Error> {
        self.send(self.http.get(self.url(&["disputes", id]))).await
    }

    fn post(&self, path: &[&str], key: &str) -> RequestBuilder {
        self.http.post(self.url(path)).header("idempotency-key", key)
    }

    fn url(&self, path: &[&str]) -> Url {
        let mut url = self.base.clone();
        (url.path_segments_mut().expect("an HTTP URL has a path"))
            .pop_if_empty()
            .push("v1")
            .extend(path);
        url
    }

    async fn send<T: DeserializeOwned>(&self, request: RequestBuilder) -> Result<T, Error> {
        let request = request.build().map_err(|error| self.broken(error))?;
        let path = request.url().path().to_owned();
        let span = tracing::debug_span!(
            "provider",
            otel.name = request.method().as_str(),
            otel.kind = "client",
            http.request.method = request.method().as_str(),
            server.address = request.url().host_str(),
            url.path = path,
            http.response.status_code = tracing::field::Empty,
        );
        let response = self.http.execute(request).instrument(span.clone()).await;
        let mut response = response.map_err(|error| self.broken(error))?;
        let status = response.status();
        span.record("http.response.status_code", i64::from(status.as_u16()));
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| self.broken(error))? {
            if body.len() + chunk.len() > MAX_ANSWER_BYTES {
                return Err(self.no_answer("the provider's answer is too large", None));
            }
            body.extend_from_slice(&chunk);
        }
        if !status.is_success() {
            let problem = Problem::parse(&body);
            self.log.error_answer(&path, status, response.headers(), problem.as_ref());
            return Err(Error::from_answer(status, response.headers(), problem));
        }
        self.log.success();
        // The parser's own message may quote the answer, which holds a client secret.
        serde_json::from_slice(&body)
            .map_err(|_| self.no_answer("the provider's answer is not what Stripe sends", None))
    }

    fn broken(&self, error: reqwest::Error) -> Error {
        let what = if error.is_timeout() {
            "the provider did not answer in time"
        } else if error.is_connect() {
            "the provider cannot be reached"
        } else {
            "the connection to the provider broke"
        };
        self.no_answer(what, Some(format!("{:#}", anyhow::Error::new(error.without_url()))))
    }

    fn no_answer(&self, what: &str, cause: Option<String>) -> Error {
        self.log.no_answer(what, cause);
        Error::Unknown(what.to_owned())
    }
}
