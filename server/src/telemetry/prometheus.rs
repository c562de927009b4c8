//! The endpoint that Prometheus scrapes.

use std::{collections::VecDeque, time::Duration};

use anyhow::Context;
use axum::{Router, routing::get};
use http::{StatusCode, header::CONTENT_TYPE};
use hyper::server::conn::http1;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use prometheus::{Registry, TEXT_FORMAT, TextEncoder};
use tokio::{
    net::TcpListener,
    time::{sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

const MAX_CONNECTIONS: usize = 16;
const SCRAPE_TIMEOUT: Duration = Duration::from_secs(30);

pub async fn serve(host: &str, port: u16, registry: Registry) -> anyhow::Result<String> {
    let listener = TcpListener::bind((host, port)).await;
    let listener = listener.with_context(|| {
        format!("could not serve metrics on {host}:{port}; choose another with --metrics-listen")
    })?;
    let url = format!("http://{}/metrics", listener.local_addr()?);
    let scrape = move || async move {
        let text = TextEncoder::new().encode_to_string(&registry.gather());
        text.map(|text| ([(CONTENT_TYPE, TEXT_FORMAT)], text))
            .or(Err(StatusCode::INTERNAL_SERVER_ERROR))
    };
    tokio::spawn(accept(listener, Router::new().route("/metrics", get(scrape))));
    Ok(url)
}

/// Each connection serves one scrape. At the limit, a new one replaces the oldest.
async fn accept(listener: TcpListener, router: Router) {
    let mut open = VecDeque::<AbortOnDropHandle<_>>::new();
    loop {
        let Ok((socket, _)) = listener.accept().await else {
            sleep(Duration::from_secs(1)).await;
            continue;
        };
        let (socket, service) = (TokioIo::new(socket), TowerToHyperService::new(router.clone()));
        let scrape = http1::Builder::new().keep_alive(false).serve_connection(socket, service);
        open.retain(|scrape| !scrape.is_finished());
        open.truncate(MAX_CONNECTIONS - 1);
        open.push_front(AbortOnDropHandle::new(tokio::spawn(timeout(SCRAPE_TIMEOUT, scrape))));
    }
}
