//! Runs real processes under a seeded schedule of faults, and checks what came of it.
//!
//! In a `trial`, the `workload` chooses writes and `callers` send them. Afterwards the `checker`
//! compares the callers' `history` with the `facts`. A trial needs only the addresses of servers and
//! of their `database`. A `run` is a trial on the `rig`, which the `schedule` breaks meanwhile.
//! `docs/fault-run.md` has the rules.

mod call;
mod callers;
mod check_then_insert;
mod checker;
mod citus;
mod database;
mod endpoint;
mod facts;
mod groups;
mod history;
mod json;
mod outside;
mod pair;
mod rig;
mod run;
mod schedule;
mod standby_trap;
mod tally;
mod tampering;
mod trial;
mod workload;
mod write;

use self::{run::Plan, workload::Mix};

#[tokio::test(flavor = "multi_thread")]
async fn writes_take_effect_once_under_every_kind_of_fault() {
    let plan = Plan {
        seed: setting("FAULTS_SEED", 1),
        operations: 2400,
        faults: 20,
        mix: Mix::EVEN,
        callers: 48,
    };
    run::run(plan).await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "takes minutes; docs/fault-run.md has the command"]
async fn long() {
    let plan = Plan {
        seed: setting("FAULTS_SEED", 1),
        operations: setting("FAULTS_OPERATIONS", 250_000) as usize,
        faults: setting("FAULTS_COUNT", 125) as usize,
        mix: Mix::BUSY_SITE,
        callers: setting("FAULTS_CALLERS", 768) as usize,
    };
    run::run(plan).await;
}

fn setting(variable: &str, default: u64) -> u64 {
    let parse = |text: String| text.parse().unwrap_or_else(|_| panic!("{variable} takes a number"));
    std::env::var(variable).map_or(default, parse)
}
