//! One fault run, from starting its processes to its report.

use std::time::Instant;

use fastrand::Rng;

use super::{
    endpoint::Endpoint,
    groups,
    rig::{Loss, Rig},
    schedule,
    trial::{Report, Trial},
    workload::Mix,
    write::Write,
};

/// The seed fixes the faults and each caller's choices. How they interleave is up to the machine.
pub struct Plan {
    pub seed: u64,
    pub operations: usize,
    pub faults: usize,
    pub mix: Mix,
    pub callers: usize,
}

/// A run in which one of these never happened has proved too little.
const MUST_HAPPEN: [&str; 20] = [
    "CreatePost OK",
    "UpsertPost OK",
    "UpdatePost OK",
    "DeletePost OK",
    "DeletePost with purge OK",
    "RestorePost OK",
    "RecordView OK",
    "UpsertProduct OK",
    "CreateOrder OK",
    "CreateOrder with adjustment OK",
    "CreateOrder OUT_OF_STOCK",
    "CreateOrder PRODUCT_ARCHIVED",
    "UpdateOrder OK",
    "CancelOrder OK",
    "PayOrder OK",
    "PayOrder PAYMENT_DECLINED",
    "FulfillOrder OK",
    "RefundOrder OK",
    "RefundOrder with restock OK",
    "EraseCustomer OK",
];

/// Prints what happened, and panics at a violation.
pub async fn run(plan: Plan) {
    let (start, mut rng) = (Instant::now(), Rng::with_seed(plan.seed));
    let rig = Rig::start(rng.u64(..)).await;
    let endpoints = Vec::from_iter(rig.nodes.iter().map(|node| Endpoint::new(&node.front.url())));
    let trial =
        Trial::start(&endpoints, &rig.database, &rig.outside, plan.mix, plan.callers, &mut rng)
            .await;

    let faults = schedule::play(&rig, &trial, plan.operations, plan.faults, &mut rng).await;
    let loaded = start.elapsed();
    let report = trial.finish().await;
    let groups = rig.final_groups().await;

    let Report { history, facts, verdict, .. } = &report;
    let views = history.iter().filter(|it| matches!(it.write, Write::RecordView { .. })).count();
    println!("\nFaults\n{faults}\nDamage\n{}\nGroups\n{groups}\n{report}", rig.damage);
    println!(
        "Seed {}: {} operations ({views} views), {} faults, {} webhooks, {} violations, \
         {:.0?} ({loaded:.0?} under load)",
        plan.seed,
        history.len(),
        plan.faults,
        facts.deliveries.len(),
        verdict.0.len(),
        start.elapsed(),
    );
    verdict.assert_clean();

    for outcome in MUST_HAPPEN {
        assert!(report.outcomes.of(outcome) > 0, "no operation ended as {outcome}");
    }
    assert!(views <= history.len() / 4, "over a quarter of the operations were views");
    assert!(report.calls.of("writes in JSON") > 0, "no write was sent as JSON");
    assert!(report.calls.of("SettleKey of an expired key") > 0, "no key expired");
    assert!(!facts.dashboard_refunds.is_empty(), "no refund came as an event");
    groups::assert_enough(groups, history.len());
    let losses = [Loss::COMMIT, Loss::COMMIT_ANSWER, Loss::RESPONSE];
    assert!(losses.iter().any(|loss| rig.damage.of(loss.name) > 0), "no proxy lost anything");
}
