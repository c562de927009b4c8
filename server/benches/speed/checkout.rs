//! What a full checkout costs beside a plain order, and how fast an erasure reads the keys.

use std::time::Instant;

use onceward_api::v1::{AdjustmentKind, CreateOrderRequest, EraseCustomerRequest};

use crate::{
    harness::{Api, address, adjustment},
    load,
    report::{self, ratio, spread},
    stage::Stage,
    work::{place, random_order},
};

const STORED_KEYS: u32 = 1_000_000;

pub async fn tables(stage: &Stage) {
    report::header(&["Callers", "Plain /s", "With email, address and adjustments /s", "Ratio"]);
    for callers in [1, 64] {
        let (mut plain, mut full) = (vec![], vec![]);
        for _ in 0..stage.options.rounds {
            plain.push(rate(stage, callers, plain_order).await);
            full.push(rate(stage, callers, full_order).await);
        }
        report::row(&[callers.to_string(), spread(&plain), spread(&full), ratio(&full, &plain)]);
    }
    report::header(&["Stored keys", "EraseCustomer, seconds"]);
    report::row(&[STORED_KEYS.to_string(), format!("{:.1}", erasure_seconds(stage).await)]);
    stage.reset().await;
}

fn plain_order() -> CreateOrderRequest {
    random_order(&mut fastrand::Rng::new())
}

fn full_order() -> CreateOrderRequest {
    let order = plain_order();
    CreateOrderRequest {
        email: format!("{}@example.com", order.customer_id),
        shipping_address: address("1 Quay Street"),
        adjustments: vec![
            adjustment(AdjustmentKind::Shipping, "Standard", 400),
            adjustment(AdjustmentKind::Tax, "VAT 20%", 250),
        ],
        ..order
    }
}

async fn rate(stage: &Stage, callers: usize, order: fn() -> CreateOrderRequest) -> f64 {
    stage.reset().await;
    let server = stage.deployment.serve().await;
    let apis = load::connections(&server.url, &stage.deployment.token, callers);
    let call = async |api: &Api| drop(place(api, order()).await);
    load::drive(&apis, callers, stage.options.run, call).await.per_second
}

async fn erasure_seconds(stage: &Stage) -> f64 {
    stage.reset().await;
    let fill = format!(
        "INSERT INTO onceward_idempotency.keys (caller, key, method, code, body)
         SELECT '1', lpad(to_hex(n), 32, '0'), '/onceward.v1.OrderService/CreateOrder', 0,
             repeat('r', 240)::bytea
         FROM generate_series(1, {STORED_KEYS}) AS n"
    );
    stage.deployment.execute(&fill).await;
    stage.deployment.execute("VACUUM ANALYZE onceward_idempotency.keys").await;
    let server = stage.deployment.serve().await;
    let order = full_order();
    let request = EraseCustomerRequest { customer_id: order.customer_id.clone() };
    place(&server.api(), order).await;

    let start = Instant::now();
    let erased = server.api().shop().erase_customer(request).await.unwrap();
    assert_eq!(erased.get_ref().order_count, 1);
    start.elapsed().as_secs_f64()
}
