//! Runs Onceward and its baselines in turn on the same work.

use std::time::Duration;

use crate::{
    load::peak_memory,
    pgbench::{self, Script},
    report::{self, latencies, rates, ratio, spread},
    stage::Stage,
    textbook::Textbook,
    work::Work,
};

const POOL_SIZES: [u32; 5] = [2, 4, 8, 24, 64];
const TRIAL: Duration = Duration::from_secs(1);

pub async fn table(stage: &Stage, rows: &[(Work, usize)]) {
    report::header(&[
        stage.name(),
        "Callers",
        "Onceward /s",
        "Textbook /s",
        "Ratio",
        "Procedure /s",
        "Ratio",
        "Onceward p50 / p99 ms",
        "Textbook p50 / p99 ms",
        "Onceward MiB, idle / peak",
    ]);
    for &(work, callers) in rows {
        compare(stage, work, callers).await;
    }
}

async fn compare(stage: &Stage, work: Work, callers: usize) {
    let duration = stage.options.run;
    let textbook = tuned_textbook(stage, work, callers).await;
    let clients = match work {
        Work::Orders => Some(pgbench::best_clients(stage, Script::Procedure, callers, TRIAL).await),
        _ => None,
    };
    let onceward = stage.deployment.serve().await;
    let idle = peak_memory(onceward.pid());

    let (mut ours, mut theirs, mut procedure) = (Vec::new(), Vec::new(), Vec::new());
    for round in 0..stage.options.rounds {
        // Onceward runs between its baselines, which take turns to go first.
        for side in if round % 2 == 0 { [0, 1, 2] } else { [2, 1, 0] } {
            match (side, clients) {
                (0, _) => theirs.push(work.run(stage, &textbook.url, callers, duration).await),
                (1, _) => ours.push(work.run(stage, &onceward.url, callers, duration).await),
                (_, Some(clients)) => procedure
                    .push(pgbench::orders(stage, Script::Procedure, clients, duration).await),
                _ => {}
            }
        }
    }

    let against = |baseline: &[f64]| match baseline {
        [] => Default::default(),
        _ => [spread(baseline), ratio(&rates(&ours), baseline)],
    };
    report::row(
        &[
            [work.name().to_owned(), callers.to_string(), spread(&rates(&ours))].as_slice(),
            &against(&rates(&theirs)),
            &against(&procedure),
            &[
                latencies(&ours),
                latencies(&theirs),
                format!("{idle:.0} / {:.0}", peak_memory(onceward.pid())),
            ],
        ]
        .concat(),
    );
}

/// Orders with some repeats or refusals among them, and with no RPC, against plain orders.
pub async fn mixes(stage: &Stage) {
    const CALLERS: usize = 64;
    let (onceward, duration) = (stage.deployment.serve().await, stage.options.run);
    let clients = pgbench::best_clients(stage, Script::Statements, CALLERS, TRIAL).await;
    let works = [Work::Orders, Work::OrdersAndRepeats, Work::OrdersAndRefusals];
    let mut measured: [Vec<f64>; 4] = Default::default();
    for round in 0..stage.options.rounds {
        for side in if round % 2 == 0 { [1, 0, 2, 3] } else { [3, 2, 0, 1] } {
            measured[side].push(match works.get(side) {
                Some(work) => work.run(stage, &onceward.url, CALLERS, duration).await.per_second,
                None => pgbench::orders(stage, Script::Statements, clients, duration).await,
            });
        }
    }
    report::header(&[stage.name(), "/s with 64 callers", "Share of the first row"]);
    let names = works.map(Work::name).into_iter().chain(["The textbook's SQL, from pgbench"]);
    for (name, rates) in names.zip(&measured) {
        report::row(&[name.to_owned(), spread(rates), ratio(rates, &measured[0])]);
    }
}

pub async fn steady(stage: &Stage, work: Work, callers: usize) {
    let onceward = stage.deployment.serve().await;
    for _ in 0..stage.options.rounds {
        let run = work.run(stage, &onceward.url, callers, stage.options.run).await;
        let rate = run.per_second;
        println!("{rate:.0} /s, {} ms", latencies(&[run]));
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
        trials.push((work.run(stage, &textbook.url, callers, TRIAL).await.per_second, pool_size));
    }
    Textbook::start(stage, trials.into_iter().max_by(|a, b| a.0.total_cmp(&b.0)).unwrap().1).await
}
