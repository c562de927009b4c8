//! How soon an idle outbox delivers, and how fast a backlog drains.

use std::time::{Duration, Instant};

use axum::{Router, routing::post};
use futures_util::future::join_all;
use tokio::{net::TcpListener, sync::watch, time::sleep};

use crate::{
    harness::{WEBHOOK_SECRET, basket},
    load::{self, peak_memory},
    report::{self, median},
    stage::Stage,
    work::{place, random_order},
};

const BACKLOG: usize = 100_000;

pub async fn table(stage: &Stage) {
    let deployment = &stage.deployment;
    let (counter, mut received) = watch::channel(0);
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let receive = async move |_: bytes::Bytes| counter.send_modify(|count| *count += 1);
    let receiver =
        tokio::spawn(axum::serve(listener, Router::new().route("/", post(receive))).into_future());
    stage.reset().await;

    let writer = deployment.serve().await;
    let (apis, start) = (load::connections(&writer.url, &deployment.token, 64), Instant::now());
    let caller = async |first: usize| {
        for _ in (first..BACKLOG).step_by(64) {
            place(&apis[first % apis.len()], random_order(&mut fastrand::Rng::new())).await;
        }
    };
    join_all((0..64).map(caller)).await;
    let created = BACKLOG as f64 / start.elapsed().as_secs_f64();
    drop(writer);

    let start = Instant::now();
    let server =
        deployment.serve_with(&["--webhook-url", &url, "--webhook-secret", WEBHOOK_SECRET]).await;
    received.wait_for(|&count| count >= BACKLOG / 10).await.unwrap();
    let early_memory = peak_memory(server.pid());
    received.wait_for(|&count| count >= BACKLOG).await.unwrap();
    let drained = BACKLOG as f64 / start.elapsed().as_secs_f64();
    let memory = peak_memory(server.pid());

    let (api, mut delays) = (server.api(), Vec::new());
    for sent in 1..=200 {
        sleep(Duration::from_millis(10)).await;
        place(&api, basket(&[("sku-0", 1)])).await;
        let answered = Instant::now();
        received.wait_for(|&count| count >= BACKLOG + sent).await.unwrap();
        delays.push(answered.elapsed().as_secs_f64() * 1000.0);
    }
    delays.sort_by(f64::total_cmp);
    receiver.abort();

    report::header(&[
        "Idle: answer to webhook, p50 / p99 ms",
        "Backlog created /s",
        "Drained /s",
        "Ratio",
        "MiB after a tenth / all",
    ]);
    report::row(&[
        format!("{:.2} / {:.2}", median(delays.clone()), delays[delays.len() * 99 / 100]),
        format!("{created:.0}"),
        format!("{drained:.0}"),
        format!("{:.2}", drained / created),
        format!("{early_memory:.0} / {memory:.0}"),
    ]);
}
