//! The Connect protocol and HTTP/1.1. docs/examples/site tests them with the stock client too.

mod calls;
mod errors;
mod limits;
mod streams;

use bytes::Bytes;
use http::{HeaderMap, Method};
use reqwest::{Client, RequestBuilder};
use serde_json::Value;

use crate::harness::*;

/// A server, and a caller that speaks HTTP/1.1 to it.
struct Site {
    deployment: Deployment,
    server: Server,
    client: Client,
}

impl Site {
    async fn new() -> Self {
        Self::with(&[]).await
    }

    async fn with(flags: &[&str]) -> Self {
        let deployment = Deployment::new().await;
        let server = deployment.serve_with(flags).await;
        Self { deployment, server, client: Client::builder().no_proxy().build().unwrap() }
    }

    /// `method` is such as `BlogService/GetPost`.
    fn anonymous(&self, verb: Method, method: &str) -> RequestBuilder {
        self.client.request(verb, format!("{}/onceward.v1.{method}", self.server.url))
    }

    fn request(&self, verb: Method, method: &str) -> RequestBuilder {
        self.anonymous(verb, method).bearer_auth(&self.deployment.token)
    }

    fn post(&self, method: &str, content_type: &str) -> RequestBuilder {
        self.request(Method::POST, method).header("content-type", content_type)
    }

    fn json(&self, method: &str, key: &str, message: &Value) -> RequestBuilder {
        self.request(Method::POST, method).header("idempotency-key", key).json(message)
    }
}

#[derive(Debug)]
struct Reply {
    status: u16,
    headers: HeaderMap,
    body: Bytes,
}

impl Reply {
    fn json(&self) -> Value {
        assert_eq!(self.header("content-type"), Some("application/json"), "{self:?}");
        serde_json::from_slice(&self.body).unwrap()
    }

    fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    #[track_caller]
    fn assert_fails(&self, status: u16, reason: &str) {
        assert_eq!((self.status, &self.json()["reason"]), (status, &reason.into()), "{self:?}");
    }
}

async fn send(request: RequestBuilder) -> Reply {
    let response = request.send().await.unwrap();
    let (status, headers) = (response.status().as_u16(), response.headers().clone());
    Reply { status, headers, body: response.bytes().await.unwrap() }
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    std::io::Write::write_all(&mut encoder, bytes).unwrap();
    encoder.finish().unwrap()
}
