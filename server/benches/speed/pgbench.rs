//! The SQL baseline: the textbook's transaction with no RPC in front of it.

use std::{io::Write, time::Duration};

use tokio::process::Command;

use crate::{
    harness,
    stage::{PRODUCTS, Stage},
    textbook::sql,
};

pub async fn best_clients(stage: &Stage, trial: Duration) -> u32 {
    let mut best = (0.0, 0);
    for clients in [2, 4, 8, 16, 32] {
        let rate = orders(stage, clients, trial).await;
        best = if rate > best.0 { (rate, clients) } else { best };
    }
    best.1
}

/// Transactions a second.
pub async fn orders(stage: &Stage, clients: u32, duration: Duration) -> f64 {
    stage.reset().await;
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(script().as_bytes()).unwrap();
    let mut pgbench = Command::new(stage.cluster.bin_dir().join("pgbench"));
    pgbench.args(["--no-vacuum", "--protocol=prepared", "--define=n=0", "--file"]).arg(file.path());
    pgbench.args([format!("--client={clients}"), format!("--time={}", duration.as_secs().max(1))]);
    pgbench
        .env("PGOPTIONS", "-c plan_cache_mode=force_generic_plan -c enable_seqscan=off -c jit=off");
    let report = harness::run(pgbench.arg(&stage.deployment.url)).await.success();
    let rate = report.lines().find_map(|line| line.strip_prefix("tps = ")?.split(' ').next());
    rate.unwrap().parse().unwrap()
}

/// The same statements, with keys and ids that ascend and values of the same size.
fn script() -> String {
    let with = |statement: &str, values: &[&str]| {
        let fill =
            |text: String, (n, value): (usize, &&str)| text.replace(&format!("${}", n + 1), value);
        values.iter().enumerate().fold(statement.to_owned(), fill)
    };
    let id = "lpad(to_hex(:n::bigint * 100 + :client_id), 32, '0')::uuid";
    let key = format!("{id}::text");
    let sku = |n| format!("'sku-' || (:first::int + {n} * :stride) % {PRODUCTS}");
    let skus = format!("(ARRAY[{}])[1 : :lines]", [0, 1, 2, 3, 4].map(sku).join(", "));
    let line =
        r#"{"sku": "sku-1234", "name": "Product number 1234", "quantity": 1, "unit_price": 1334}"#;
    let lines = format!("'[{line}, {line}, {line}]'");
    let response = format!("'{}'", "r".repeat(240));
    let statements = [
        "BEGIN".to_owned(),
        with(sql::CLAIM, &[&key, "'CreateOrderRequest'", &format!("'{}'", "f".repeat(32))]),
        with(sql::RESERVE, &[&skus, "'{1,1,1,1,1}'"]),
        with(sql::INSERT_ORDER, &[id, "'customer-' || :customer", &lines, "4002", "'USD'"]),
        with(sql::INSERT_EVENT, &[id, "'order.created'", &response]),
        with(sql::RECORD, &[&key, &response]),
        "COMMIT;".to_owned(),
    ];
    format!(
        "\\set n :n + 1\n\\set first random(0, {PRODUCTS} - 1)\n\\set stride random(1, {PRODUCTS} / 5 - 1)\n\
         \\set lines random(1, 5)\n\\set customer random(0, 99999)\n{}\n",
        statements.join(";\n")
    )
}
