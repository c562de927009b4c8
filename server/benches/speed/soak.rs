//! Minutes of orders at half of capacity, with every background worker running.

use std::time::{Duration, Instant};

use axum::{Router, routing::post};
use futures_util::future::join_all;
use hdrhistogram::Histogram;
use tokio::{net::TcpListener, sync::Mutex, time::sleep_until};
use uuid::Uuid;

use crate::{
    harness::{Api, WEBHOOK_SECRET, keyed},
    load::{self, memory},
    report,
    stage::Stage,
    work::random_order,
};

const CALLERS: usize = 256;
const MINUTE: Duration = Duration::from_secs(60);

pub async fn table(stage: &Stage) {
    let deployment = &stage.deployment;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let accept = Router::new().route("/", post(async |_: bytes::Bytes| {}));
    let receiver = tokio::spawn(axum::serve(listener, accept).into_future());
    let serve = async |order_expiry, key_retention| {
        stage.reset().await;
        let webhooks = ["--webhook-url", &url, "--webhook-secret", WEBHOOK_SECRET];
        let expiry = ["--order-expiry", order_expiry, "--key-retention", key_retention];
        deployment.serve_with(&[webhooks, expiry].concat()).await
    };
    let order = async |api: &Api| {
        let request = keyed(&Uuid::new_v4().to_string(), random_order(&mut fastrand::Rng::new()));
        api.shop().create_order(request).await.unwrap();
    };

    // Capacity is the rate at which orders are placed, delivered and expired.
    let server = serve("1s", "1s").await;
    let (apis, trial) = (load::connections(&server.url, &deployment.token, 64), MINUTE / 6);
    load::drive(&apis, 64, trial, order).await;
    let start = Instant::now() - trial;
    while deployment.count("(SELECT FROM onceward.orders WHERE state = 1 LIMIT 1) AS unpaid").await
        + deployment.count("(SELECT FROM onceward.outbox LIMIT 1) AS waiting").await
        > 0
    {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    let rate =
        deployment.count("onceward.orders").await as f64 / start.elapsed().as_secs_f64() / 2.0;
    drop(server);

    let server = serve("30s", "60s").await;
    let apis = load::connections(&server.url, &deployment.token, CALLERS);
    let (start, minutes) = (Instant::now(), stage.options.minutes);
    let latency = Mutex::new(Histogram::<u64>::new(3).unwrap());
    // Each call has its time, and its latency counts from then even if its caller was still busy.
    let caller = async |first: usize| {
        let times =
            (first..).step_by(CALLERS).map(|n| start + Duration::from_secs_f64(n as f64 / rate));
        for due in times.take_while(|&due| due < start + MINUTE * minutes) {
            sleep_until(due.into()).await;
            order(&apis[first % apis.len()]).await;
            latency.lock().await.record(due.elapsed().as_micros() as u64).unwrap();
        }
    };
    let reporter = async {
        report::header(&[
            "Minute",
            "Orders /s",
            "p50 / p99 ms",
            "MiB",
            "Keys",
            "Outbox",
            "Keys and outbox, MiB",
        ]);
        for minute in 1..=minutes {
            sleep_until((start + MINUTE * minute).into()).await;
            let latency = std::mem::replace(&mut *latency.lock().await, Histogram::new(3).unwrap());
            let run = load::Run { per_second: latency.len() as f64 / 60.0, latency };
            let size = "SELECT (pg_total_relation_size('onceward_idempotency.keys')
                + pg_total_relation_size('onceward.outbox')) >> 20";
            let size: i64 = sqlx::query_scalar(size).fetch_one(&deployment.pool).await.unwrap();
            report::row(&[
                minute.to_string(),
                format!("{:.0}", run.per_second),
                report::latencies(&[run]),
                format!("{:.0}", memory(server.pid(), "VmRSS:")),
                deployment.count("onceward_idempotency.keys").await.to_string(),
                deployment.count("onceward.outbox").await.to_string(),
                size.to_string(),
            ]);
        }
    };
    tokio::join!(join_all((0..CALLERS).map(caller)), reporter);
    receiver.abort();
}
