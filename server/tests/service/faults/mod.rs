//! Runs real processes under a seeded schedule of faults, and checks what came of it.
//!
//! `workload` chooses writes and `callers` sends them, while `schedule` breaks the `rig`. Afterwards
//! `checker` compares the callers' `history` with the `facts`. `docs/guarantees.md` has the rules.

mod call;
mod callers;
mod check_then_insert;
mod checker;
mod facts;
mod history;
mod outside;
mod pair;
mod rig;
mod run;
mod schedule;
mod standby_trap;
mod tally;
mod tampering;
mod workload;

use self::{run::Plan, workload::Mix};

#[tokio::test(flavor = "multi_thread")]
async fn writes_take_effect_once_under_every_kind_of_fault() {
    let plan = Plan {
        seed: setting("FAULTS_SEED", 1),
        operations: 1600,
        faults: 16,
        mix: Mix::SHOP_HEAVY,
        callers: 32,
    };
    run::run(plan).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "takes minutes; docs/guarantees.md has the command"]
async fn long() {
    let plan = Plan {
        seed: setting("FAULTS_SEED", 1),
        operations: setting("FAULTS_OPERATIONS", 250_000) as usize,
        faults: setting("FAULTS_COUNT", 125) as usize,
        mix: Mix::VIEW_HEAVY,
        callers: 384,
    };
    run::run(plan).await;
}

fn setting(variable: &str, default: u64) -> u64 {
    let parse = |text: String| text.parse().unwrap_or_else(|_| panic!("{variable} takes a number"));
    std::env::var(variable).map_or(default, parse)
}
