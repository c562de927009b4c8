//! CreateOrder with millions of keys stored and expiry running, against an empty table.

use uuid::Uuid;

use crate::{
    distance::Distance,
    harness::{Api, keyed},
    load,
    report::{self, ratio, spread},
    stage::Stage,
    work::random_order,
};

const STORED: u32 = 5_000_000;

pub async fn table(stage: &Stage) {
    report::header(&["Keys", "Empty /s", "With 5 million /s", "Ratio", "Expired /s"]);
    let ascending = "lpad(to_hex(n), 32, '0')::uuid";
    compare(stage, "UUIDv7, as the Rust client makes", Uuid::now_v7, ascending).await;
    let scattered = "(lpad(to_hex(n::bigint * 858), 8, '0') || left(md5(n::text), 24))::uuid";
    compare(stage, "Random UUIDs", Uuid::new_v4, scattered).await;
    stage.reset().await;
}

/// `stored_key` is SQL for the key numbered `n`. Its order is the index's, which loads fastest.
async fn compare(stage: &Stage, name: &str, new_key: fn() -> Uuid, stored_key: &str) {
    let deployment = &stage.deployment;
    let rate = async |stage: &Stage| {
        stage.reset_all_but_keys().await;
        let server = stage.deployment.serve().await;
        let apis = load::connections(&server.url, &stage.deployment.token, 64);
        let call = async |api: &Api| {
            let request = keyed(&new_key().to_string(), random_order(&mut fastrand::Rng::new()));
            api.shop().create_order(request).await.unwrap();
        };
        load::drive(&apis, 64, stage.options.run, call).await.per_second
    };

    // A third of the keys are past their retention, so that expiry never runs out of work.
    stage.reset().await;
    let age = if new_key().get_version_num() == 7 { "n" } else { "abs(hashint4(n) % 5000000)" };
    let fill = format!(
        "INSERT INTO onceward_idempotency.keys (caller, key, method, fingerprint, code, body,
             finish_time, retention)
         SELECT '1', {stored_key}, '/onceward.v1.OrderService/CreateOrder', repeat('f', 65)::bytea, 0,
             repeat('r', 240)::bytea,
             now() + ({age} - {STORED} / 3) * interval '0.1 seconds', interval '7 days'
         FROM generate_series(1, {STORED}) AS n"
    );
    deployment.execute(&fill).await;
    deployment.execute("VACUUM ANALYZE onceward_idempotency.keys").await;

    let overdue = "onceward_idempotency.keys WHERE finish_time < now()";
    let before = deployment.count(overdue).await;
    let (bare, mut empty, mut full) =
        (Stage::new(stage.options.clone(), Distance::Near).await, vec![], vec![]);
    for _ in 0..stage.options.rounds {
        bare.reset().await;
        empty.push(rate(&bare).await);
        full.push(rate(stage).await);
    }
    let left = deployment.count(overdue).await;
    assert!(left > 0, "expiry ran out of work; use shorter runs");
    let seconds = (stage.options.run + load::WARM_UP).as_secs_f64() * full.len() as f64;
    report::row(&[
        name.to_owned(),
        spread(&empty),
        spread(&full),
        ratio(&full, &empty),
        format!("{:.0}", (before - left) as f64 / seconds),
    ]);
}
