//! What the tests stand on: a database, server processes, raw gRPC clients and a proxy.

#![allow(dead_code, unused_imports, reason = "the tests and each benchmark use a part of it")]

mod api;
mod clock;
mod deployment;
mod gate;
mod outside;
mod proxy;
mod receiver;
mod samples;
mod server;

use std::time::Duration;

pub use self::{
    api::{Api, Raw, Refusal, frame_message, keyed},
    deployment::{Deployment, Output, command, pool, run},
    proxy::{Direction, Proxy},
    receiver::{Delivery, Receiver, Reception, WEBHOOK_SECRET},
    samples::*,
    server::Server,
};

/// Long enough for a machine that is very busy. Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Waits until `check` holds. `what` completes "timed out waiting until ...".
pub async fn eventually(what: &str, mut check: impl AsyncFnMut() -> bool) {
    let polling = async {
        while !check().await {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    };
    let waited = tokio::time::timeout(PATIENCE, polling).await;
    waited.unwrap_or_else(|_| panic!("timed out waiting until {what}"));
}
