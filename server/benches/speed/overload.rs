//! Goodput and memory with up to ten times the calls that one client may have in flight.

use std::{
    cell::Cell,
    time::{Duration, Instant},
};

use onceward::auth::Scope;
use tokio::time::sleep;

use crate::{
    harness::{Api, Refusal, basket},
    load::{self, peak_memory},
    report,
    stage::Stage,
    work::{place, random_order},
};

pub async fn table(stage: &Stage) {
    let deployment = &stage.deployment;
    let bystander = deployment.add_client("bystander", &[Scope::All]).await;
    report::header(&[
        "Callers",
        "Orders /s",
        "Refusals /s",
        "Another client's p50 / p99 ms",
        "Peak MiB",
    ]);
    for callers in [256, 1024, 3000, 10_240] {
        stage.reset().await;
        let server = deployment.serve().await;
        let apis: Vec<_> = (0..32).map(|_| server.api()).collect();
        let (start, refusals) = (Instant::now(), Cell::new(0_u32));
        // Like any client that heeds pushback.
        let call = async |api: &Api| {
            while let Err(refusal) =
                api.shop().create_order(random_order(&mut fastrand::Rng::new())).await
            {
                assert_eq!(refusal.reason(), "OVERLOADED", "{refusal:?}");
                refusals.set(refusals.get() + 1);
                let pushback = refusal.metadata().get("grpc-retry-pushback-ms").unwrap();
                sleep(Duration::from_millis(pushback.to_str().unwrap().parse().unwrap())).await;
            }
        };
        let other = [Api::new(&server.url, &bystander)];
        let (crowd, other) = tokio::join!(
            load::drive(&apis, callers, stage.options.run * 2, call),
            load::drive(&other, 1, stage.options.run * 2, async |api| drop(
                place(api, basket(&[("sku-0", 1)])).await
            )),
        );
        report::row(&[
            callers.to_string(),
            format!("{:.0}", crowd.per_second),
            format!("{:.0}", f64::from(refusals.get()) / start.elapsed().as_secs_f64()),
            report::latencies(&[other]),
            format!("{:.0}", peak_memory(server.pid())),
        ]);
    }
}
