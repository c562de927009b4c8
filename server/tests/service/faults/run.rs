//! One fault run, from starting its processes to its report.

use std::{sync::Arc, time::Instant};

use fastrand::Rng;

use super::{
    callers::Callers,
    checker,
    facts::{self, Facts},
    history::{Answer, Operation},
    rig::{Loss, Rig},
    schedule,
    tally::Tally,
    workload::{Mix, Workload},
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
const MUST_HAPPEN: [&str; 9] = [
    "CreatePost OK",
    "RecordView OK",
    "CreateOrder OK",
    "CreateOrder OUT_OF_STOCK",
    "CancelOrder OK",
    "PayOrder OK",
    "PayOrder PAYMENT_DECLINED",
    "FulfillOrder OK",
    "RefundOrder OK",
];

/// Prints what happened, and panics at a violation.
pub async fn run(plan: Plan) {
    let (start, mut rng) = (Instant::now(), Rng::with_seed(plan.seed));
    let rig = Rig::start(rng.u64(..)).await;
    let urls: Vec<_> = rig.nodes.iter().map(|node| node.front.url()).collect();
    let callers = Callers::new(&rig.tokens, &urls);
    let workload = Workload::start(&callers, plan.mix, plan.callers, &mut rng).await;

    let faults = schedule::play(&rig, &workload, plan.operations, plan.faults, &mut rng).await;
    workload.finish().await;
    let loaded = start.elapsed();

    // No caller helps from here on: what was abandoned is for recovery to finish.
    rig.outside.behave();
    let mut database = rig.pair.lock().await.connect().await;
    facts::until_settled(&mut database).await;
    let history = callers.history().await;
    let facts = rig.outside.add_to(Facts::of_database(&mut database).await).await;
    let verdict = checker::check(&history, &facts);

    let outcomes = outcomes(&history);
    println!("\nFaults\n{faults}\nDamage\n{}\nOperations\n{outcomes}", rig.damage);
    println!("Manners\n{}\nCalls\n{}", callers.manners, callers.calls);
    println!(
        "Seed {}: {} operations, {} faults, {} webhooks, {} violations, {:.0?} ({:.0?} under load)",
        plan.seed,
        history.len(),
        plan.faults,
        facts.deliveries.len(),
        verdict.0.len(),
        start.elapsed(),
        loaded,
    );
    verdict.assert_clean();
    for outcome in MUST_HAPPEN {
        assert!(outcomes.of(outcome) > 0, "no operation ended as {outcome}");
    }
    let losses = [Loss::COMMIT, Loss::COMMIT_ANSWER, Loss::RESPONSE];
    assert!(losses.iter().any(|loss| rig.damage.of(loss.name) > 0), "no proxy lost anything");
}

fn outcomes(history: &[Arc<Operation>]) -> Tally {
    let outcomes = Tally::default();
    for operation in history {
        let answer = operation.answer();
        let outcome = match &answer {
            Some(Answer::Done(_)) => "OK",
            Some(Answer::Refused { reason, .. }) => reason,
            Some(Answer::Void) => "void",
            Some(Answer::Wrong(_)) | None => "without an outcome",
        };
        outcomes.count(&format!("{} {outcome}", operation.write.method()));
    }
    outcomes
}
