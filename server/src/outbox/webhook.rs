//! Posts events as Standard Webhooks.

use std::time::Duration;

use anyhow::{Context, ensure};
use base64::{Engine, prelude::BASE64_STANDARD as BASE64};
use chrono::{DateTime, SecondsFormat, Utc};
use hmac::{Hmac, KeyInit, Mac};
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use prost_reflect::DynamicMessage;
use serde::Serialize;
use sha2::Sha256;
use url::Url;

use super::{backoff::Retry, destination::Failure, store::Message};
use crate::rpc::{descriptors::DESCRIPTORS, time};

pub struct Webhook {
    client: reqwest::Client,
    url: Url,
    /// One for each secret. A receiver accepts a message if any of its signatures is right.
    signers: Vec<Hmac<Sha256>>,
}

#[derive(Serialize)]
struct Body<'a> {
    #[serde(rename = "type")]
    kind: &'a str,
    timestamp: String,
    /// Events may arrive in any order, so a receiver compares this with what it has.
    version: Option<i64>,
    data: DynamicMessage,
}

impl Webhook {
    pub fn new(url: &str, secrets: &str) -> anyhow::Result<Self> {
        let url = Url::parse(url).context("--webhook-url is not a URL")?;
        ensure!(matches!(url.scheme(), "http" | "https"), "--webhook-url must be http or https");
        let signers = secrets.split(',').map(signer).collect::<Option<_>>().context(
            "--webhook-secret is whsec_ and 24 to 64 bytes in base64, or several with commas \
             between; make one with `echo whsec_$(openssl rand -base64 32)`",
        )?;
        let client = reqwest::Client::builder()
            .user_agent(concat!("onceward/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .build()?;
        Ok(Self { client, url, signers })
    }

    /// The host and port, which unlike the rest of the URL hold no secret.
    pub fn origin(&self) -> String {
        self.url.origin().ascii_serialization()
    }

    pub async fn send(&self, message: &Message) -> Result<(), Failure> {
        let body = body(message).map_err(Failure::transient)?;
        let (id, now) = (message.id.to_string(), Utc::now().timestamp());
        let signatures = self.signers.iter().map(|signer| {
            let signer = signer.clone().chain_update(format!("{id}.{now}.")).chain_update(&body);
            format!("v1,{}", BASE64.encode(signer.finalize().into_bytes()))
        });
        let signatures = Vec::from_iter(signatures).join(" ");
        let request = (self.client.post(self.url.clone()))
            .header(CONTENT_TYPE, "application/json")
            .header("webhook-id", id)
            .header("webhook-timestamp", now)
            .header("webhook-signature", signatures)
            .body(body);

        // The URL may hold a secret, so it stays out of the error.
        let unreachable = |error: reqwest::Error| {
            Failure::transient(format!("{:#}", anyhow::Error::new(error.without_url())))
        };
        let response = request.send().await.map_err(unreachable)?;
        if response.status().is_success() {
            return Ok(());
        }
        let asked = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok());
        Err(Failure {
            cause: format!("the receiver answered {}", response.status()),
            retry: asked.and_then(retry_after).map_or(Retry::AfterBackoff, Retry::NoSoonerThan),
        })
    }
}

fn signer(secret: &str) -> Option<Hmac<Sha256>> {
    let key = BASE64.decode(secret.trim().strip_prefix("whsec_")?).ok()?;
    Hmac::new_from_slice(&key).ok().filter(|_| (24..=64).contains(&key.len()))
}

fn body(message: &Message) -> anyhow::Result<Vec<u8>> {
    let (schema, version) = match message.kind.split_once('.') {
        Some(("post", _)) => ("onceward.v1.Post", "etag"),
        Some(("order", _)) => ("onceward.v1.Order", "version"),
        _ => anyhow::bail!("only a newer release knows this type of event"),
    };
    let schema = DESCRIPTORS.get_message_by_name(schema).context("the protos lack a resource")?;
    let data = DynamicMessage::decode(schema, &*message.resource)?;
    let version = data.get_field_by_name(version);
    let version = version.and_then(|v| v.as_i64().or_else(|| v.as_str()?.parse().ok()));
    let timestamp = time::of_id(message.id).to_rfc3339_opts(SecondsFormat::Millis, true);
    Ok(serde_json::to_vec(&Body { kind: &message.kind, timestamp, version, data })?)
}

/// `Retry-After` is a number of seconds or a date.
fn retry_after(value: &str) -> Option<Duration> {
    let until_date =
        || (DateTime::parse_from_rfc2822(value).ok()?.to_utc() - Utc::now()).to_std().ok();
    value.parse().ok().map(Duration::from_secs).or_else(until_date)
}
