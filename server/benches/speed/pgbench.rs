//! The baselines that have no RPC in front of them.

use std::{io::Write, time::Duration};

use tokio::process::Command;

use crate::{
    harness,
    stage::{PRODUCTS, Stage},
    textbook::sql,
};

#[derive(Clone, Copy)]
pub enum Script {
    /// The textbook's statements, one by one.
    Statements,
    /// One call of the function in `procedure.sql`.
    Procedure,
}

/// The fastest number of clients, up to `callers`.
pub async fn best_clients(stage: &Stage, script: Script, callers: usize, trial: Duration) -> usize {
    let mut best = (0.0, 1);
    for clients in [4, 8, 16, 32, 64].into_iter().filter(|&clients| clients <= callers) {
        let rate = orders(stage, script, clients, trial).await;
        best = if rate > best.0 { (rate, clients) } else { best };
    }
    best.1
}

/// Transactions a second.
pub async fn orders(stage: &Stage, script: Script, clients: usize, duration: Duration) -> f64 {
    stage.reset().await;
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(text(script).as_bytes()).unwrap();
    let mut pgbench = Command::new(stage.cluster.bin_dir().join("pgbench"));
    pgbench.args(["--no-vacuum", "--protocol=prepared", "--define=n=0", "--file"]).arg(file.path());
    pgbench.args([format!("--client={clients}"), format!("--time={}", duration.as_secs().max(1))]);
    pgbench
        .env("PGOPTIONS", "-c plan_cache_mode=force_generic_plan -c enable_seqscan=off -c jit=off");
    let report = harness::run(pgbench.arg(&stage.deployment.url)).await.success();
    let rate = report.lines().find_map(|line| line.strip_prefix("tps = ")?.split(' ').next());
    // It prints no rate if connecting its clients took the whole run.
    rate.map_or(0.0, |rate| rate.parse().unwrap())
}

/// With keys and ids that ascend, and values of the size that the servers have.
fn text(script: Script) -> String {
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
    let fingerprint = format!("'{}'", "f".repeat(32));
    let call = format!(
        "SELECT place_order({key}, {fingerprint}, {id}, 'customer-' || :customer, {skus}, '{{1,1,1,1,1}}');"
    );
    let statements = [
        "BEGIN".to_owned(),
        with(sql::CLAIM, &[&key, "'CreateOrderRequest'", &fingerprint]),
        with(sql::RESERVE, &[&skus, "'{1,1,1,1,1}'"]),
        with(sql::INSERT_ORDER, &[id, "'customer-' || :customer", &lines, "4002", "'USD'"]),
        with(sql::INSERT_EVENT, &[id, "'order.created'", &response]),
        with(sql::RECORD, &[&key, &response]),
        "COMMIT;".to_owned(),
    ];
    format!(
        "\\set n :n + 1\n\\set first random(0, {PRODUCTS} - 1)\n\\set stride random(1, {PRODUCTS} / 5 - 1)\n\
         \\set lines random(1, 5)\n\\set customer random(0, 99999)\n{}\n",
        match script {
            Script::Statements => statements.join(";\n"),
            Script::Procedure => call,
        }
    )
}
