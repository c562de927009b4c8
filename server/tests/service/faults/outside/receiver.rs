//! The webhook receiver. It keeps only what the checker needs, since a run sends millions.

use std::sync::{Arc, Mutex};

use axum::{Router, extract::State, routing::post};
use bytes::Bytes;
use fastrand::Rng;
use http::{HeaderMap, StatusCode};
use serde::Deserialize;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

use super::Odds;
use crate::faults::{facts::Delivery, tally::Tally};

pub struct Receiver {
    pub url: String,
    log: Arc<Mutex<Log>>,
    _serving: AbortOnDropHandle<()>,
}

struct Log {
    odds: Odds,
    rng: Rng,
    damage: Tally,
    accepted: Vec<Delivery>,
}

#[derive(Deserialize)]
struct Event {
    #[serde(rename = "type")]
    kind: String,
    version: i64,
    data: Resource,
}

#[derive(Deserialize)]
struct Resource {
    id: String,
}

impl Receiver {
    pub async fn start(odds: Odds, rng: Rng, damage: Tally) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/", listener.local_addr().unwrap());
        let log = Arc::new(Mutex::new(Log { odds, rng, damage, accepted: Vec::new() }));
        let router = Router::new().route("/", post(receive)).with_state(log.clone());
        let serving = tokio::spawn(async { axum::serve(listener, router).await.unwrap() });
        Self { url, log, _serving: AbortOnDropHandle::new(serving) }
    }

    pub fn accepted(&self) -> Vec<Delivery> {
        self.log.lock().unwrap().accepted.clone()
    }
}

async fn receive(
    State(log): State<Arc<Mutex<Log>>>,
    headers: HeaderMap,
    body: Bytes,
) -> StatusCode {
    let Event { kind, version, data } = serde_json::from_slice(&body).unwrap();
    let id = headers["webhook-id"].to_str().unwrap().to_owned();
    let hangs = {
        let Log { odds, rng, damage, accepted } = &mut *log.lock().unwrap();
        if !odds.strike(rng) {
            accepted.push(Delivery { id, kind, resource_id: data.id, version });
            return StatusCode::NO_CONTENT;
        }
        damage.count("webhooks turned away");
        rng.u8(..50) == 0
    };
    if hangs { std::future::pending().await } else { StatusCode::SERVICE_UNAVAILABLE }
}
