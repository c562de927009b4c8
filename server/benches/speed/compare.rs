//! Runs Onceward and its baselines in turn on the same work.

use std::time::Duration;

use crate::{
    load::peak_memory,
    pgbench,
    report::{self, latencies, rates, ratio, spread},
    stage::Stage,
    textbook::Textbook,
    work::Work,
};

const POOL_SIZES: [u32; 5] = [2, 4, 8, 24, 64];
const TRIAL: Duration = Duration::from_secs(1);

pub async fn table(stage: &Stage, rows: &[(Work, usize)]) {
    report::header(&[
        "Work",
        "Callers",
        "Onceward /s",
        "Textbook /s",
        "Ratio",
        "Onceward p50 / p99 ms",
        "Textbook p50 / p99 ms",
        "Onceward MiB, idle / peak",
        "Textbook pool",
    ]);
    let mut notes = Vec::new();
    for &(work, callers) in rows {
        notes.extend(compare(stage, work, callers).await);
    }
    notes.iter().for_each(|note| println!("\n{note}"));
}

/// Prints a row, and returns a note on the SQL baseline if this work has one.
async fn compare(stage: &Stage, work: Work, callers: usize) -> Option<String> {
    let textbook = tuned_textbook(stage, work, callers).await;
    let has_sql_baseline = (work, callers) == (Work::Orders, 64);
    let sql_clients =
        if has_sql_baseline { Some(pgbench::best_clients(stage, TRIAL).await) } else { None };
    let onceward = stage.deployment.serve().await;
    let idle = peak_memory(onceward.pid());

    let (mut ours, mut theirs, mut sql) = (Vec::new(), Vec::new(), Vec::new());
    for _ in 0..stage.options.rounds {
        ours.push(work.run(stage, &onceward.url, callers, stage.options.run).await);
        theirs.push(work.run(stage, &textbook.url, callers, stage.options.run).await);
        if let Some(clients) = sql_clients {
            sql.push(pgbench::orders(stage, clients, stage.options.run).await);
        }
    }

    report::row(&[
        work.name().to_owned(),
        callers.to_string(),
        spread(&rates(&ours)),
        spread(&rates(&theirs)),
        ratio(&rates(&ours), &rates(&theirs)),
        latencies(&ours),
        latencies(&theirs),
        format!("{idle:.0} / {:.0}", peak_memory(onceward.pid())),
        textbook.pool_size.to_string(),
    ]);
    sql_clients.map(|clients| {
        let (baseline, ratio) = (spread(&sql), ratio(&rates(&ours), &sql));
        format!("SQL baseline: {baseline} /s from pgbench with {clients} clients. Ratio {ratio}.")
    })
}

pub async fn steady(stage: &Stage, work: Work, callers: usize) {
    let onceward = stage.deployment.serve().await;
    let textbook = Textbook::start(stage, POOL_SIZES[2]).await;
    for _ in 0..stage.options.rounds {
        for (side, url) in [("Onceward", &onceward.url), ("Textbook", &textbook.url)] {
            println!("{side} starts");
            let run = work.run(stage, url, callers, stage.options.run).await;
            let rate = run.per_second;
            println!("{side}: {rate:.0} /s, {} ms", latencies(&[run]));
        }
    }
}

/// The textbook server with the pool size that does this work fastest.
async fn tuned_textbook(stage: &Stage, work: Work, callers: usize) -> Textbook {
    if callers == 1 {
        return Textbook::start(stage, POOL_SIZES[0]).await;
    }
    let mut trials = Vec::new();
    for pool_size in POOL_SIZES {
        let textbook = Textbook::start(stage, pool_size).await;
        trials.push((work.run(stage, &textbook.url, callers, TRIAL).await.per_second, textbook));
    }
    trials.into_iter().max_by(|a, b| a.0.total_cmp(&b.0)).unwrap().1
}
