//! A webhook receiver that verifies signatures with an independent library.

use std::{
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use axum::{
    Router,
    extract::State,
    response::{IntoResponse, Response},
    routing::post,
};
use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use serde_json::Value;
use tokio::{net::TcpListener, time::Instant};
use tokio_util::task::AbortOnDropHandle;

use super::eventually;

pub const WEBHOOK_SECRET: &str = "whsec_b25jZXdhcmQtdGVzdHMtc2hhcmUtdGhpcy1zZWNyZXQ=";

/// How the receiver treats one request.
pub enum Reception {
    Accept,
    /// Answers with this status and these headers.
    Reject(u16, Vec<(&'static str, String)>),
    /// Never answers.
    Hang,
}

#[derive(Clone, Debug)]
pub struct Delivery {
    pub id: String,
    pub body: Value,
    pub accepted: bool,
    pub time: Instant,
}

impl Delivery {
    pub fn kind(&self) -> &str {
        self.body["type"].as_str().unwrap()
    }
}

pub struct Receiver {
    pub address: SocketAddr,
    pub url: String,
    log: Arc<Mutex<Log>>,
    _serving: AbortOnDropHandle<()>,
}

struct Log {
    treat: Box<dyn FnMut(&Value) -> Reception + Send>,
    attempts: Vec<Delivery>,
    badly_signed: usize,
}

impl Receiver {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let log = Log { treat: Box::new(|_| Reception::Accept), attempts: vec![], badly_signed: 0 };
        let log = Arc::new(Mutex::new(log));
        let router = Router::new().route("/hook", post(receive)).with_state(log.clone());
        let serving = tokio::spawn(async { axum::serve(listener, router).await.unwrap() });
        let url = format!("http://{address}/hook");
        Self { address, url, log, _serving: AbortOnDropHandle::new(serving) }
    }

    /// The flags that make a server deliver here.
    pub fn flags(&self) -> [&str; 4] {
        ["--webhook-url", &self.url, "--webhook-secret", WEBHOOK_SECRET]
    }

    /// Lets `treat` decide on each later request, from its body.
    pub fn treat(&self, treat: impl FnMut(&Value) -> Reception + Send + 'static) {
        self.log.lock().unwrap().treat = Box::new(treat);
    }

    /// Every request so far. Panics if one was badly signed.
    pub fn attempts(&self) -> Vec<Delivery> {
        let log = self.log.lock().unwrap();
        assert_eq!(log.badly_signed, 0, "badly signed webhooks");
        log.attempts.clone()
    }

    pub fn accepted(&self) -> Vec<Delivery> {
        self.attempts().into_iter().filter(|delivery| delivery.accepted).collect()
    }

    pub async fn until_accepted(&self, count: usize) -> Vec<Delivery> {
        eventually("webhooks arrive", async || self.accepted().len() >= count).await;
        self.accepted()
    }
}

async fn receive(State(log): State<Arc<Mutex<Log>>>, headers: HeaderMap, body: Bytes) -> Response {
    let verifier = standardwebhooks::Webhook::new(WEBHOOK_SECRET).unwrap();
    if verifier.verify(&body, &headers).is_err() {
        log.lock().unwrap().badly_signed += 1;
        return StatusCode::UNAUTHORIZED.into_response();
    }
    let reception = {
        let (mut log, body) = (log.lock().unwrap(), serde_json::from_slice(&body).unwrap());
        let reception = (log.treat)(&body);
        let id = headers["webhook-id"].to_str().unwrap().to_owned();
        let accepted = matches!(reception, Reception::Accept);
        log.attempts.push(Delivery { id, body, accepted, time: Instant::now() });
        reception
    };
    match reception {
        Reception::Accept => StatusCode::NO_CONTENT.into_response(),
        Reception::Reject(status, headers) => {
            let headers = axum::response::AppendHeaders(headers);
            (StatusCode::from_u16(status).unwrap(), headers).into_response()
        }
        Reception::Hang => std::future::pending().await,
    }
}
