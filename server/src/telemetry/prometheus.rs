//! The endpoint that Prometheus scrapes.

use std::net::SocketAddr;

use anyhow::Context;
use axum::{Router, routing::get};
use http::{StatusCode, header::CONTENT_TYPE};
use prometheus::{Registry, TEXT_FORMAT, TextEncoder};
use tokio::net::TcpListener;

pub async fn serve(address: SocketAddr, registry: Registry) -> anyhow::Result<String> {
    let listener = TcpListener::bind(address).await;
    let listener = listener.with_context(|| {
        format!("could not serve metrics on {address}; choose another with --metrics-listen")
    })?;
    let url = format!("http://{}/metrics", listener.local_addr()?);
    let scrape = move || async move {
        let text = TextEncoder::new().encode_to_string(&registry.gather());
        text.map(|text| ([(CONTENT_TYPE, TEXT_FORMAT)], text))
            .or(Err(StatusCode::INTERNAL_SERVER_ERROR))
    };
    tokio::spawn(axum::serve(listener, Router::new().route("/metrics", get(scrape))).into_future());
    Ok(url)
}
