//! Which faults strike, and when. Time is measured in operations, so they strike under load.

use std::time::Instant;

use fastrand::Rng;
use futures_util::{StreamExt, stream};
use tokio::sync::Mutex;

use super::{
    callers::millis,
    rig::{Loss, Rig, SERVERS},
    tally::Tally,
    trial::Trial,
    workload::pick,
};

#[derive(Clone, Copy, Debug)]
enum Fault {
    KillServer,
    PauseServer,
    CutDatabaseConnections,
    LoseCommit,
    LoseCommitAnswer,
    LoseResponse,
    CrashDatabase,
    PromoteStandby,
    PromoteLaggingStandby,
    ProviderOutage,
    ReceiverOutage,
    LockRows,
    StopReading,
    ExpireKeys,
    StepClockForward,
    StepClockBack,
}

/// Those that stop every write for seconds are rare, so that a run spends its time writing.
const FAULTS: [(Fault, u32); 16] = [
    (Fault::KillServer, 24),
    (Fault::PauseServer, 10),
    (Fault::CutDatabaseConnections, 20),
    (Fault::LoseCommit, 24),
    (Fault::LoseCommitAnswer, 32),
    (Fault::LoseResponse, 24),
    (Fault::CrashDatabase, 3),
    (Fault::PromoteStandby, 1),
    (Fault::PromoteLaggingStandby, 1),
    (Fault::ProviderOutage, 12),
    (Fault::ReceiverOutage, 6),
    (Fault::LockRows, 14),
    (Fault::StopReading, 10),
    (Fault::ExpireKeys, 10),
    (Fault::StepClockForward, 4),
    (Fault::StepClockBack, 4),
];

/// Lets the workload start `operations` operations, and strikes `faults` times among them: once
/// with every kind, and the rest at random. Faults overlap unless they have the same target.
pub async fn play(
    rig: &Rig,
    trial: &Trial<'_>,
    operations: usize,
    faults: usize,
    rng: &mut Rng,
) -> Tally {
    assert!(faults >= FAULTS.len(), "a run needs at least {} faults", FAULTS.len());
    let mut deck = Vec::from(FAULTS.map(|(fault, _)| fault));
    deck.resize_with(faults, || pick(rng, &FAULTS));
    rng.shuffle(&mut deck);

    let targets = &[(); SERVERS + 7].map(|()| Mutex::new(()));
    let (tally, share) = (Tally::default(), operations / faults);
    let (start, workload) = (Instant::now(), &trial.workload);
    workload.allow(operations % faults);
    let when_due = |fault: Fault| {
        let mut rng = rng.fork();
        tally.count(&format!("{fault:?}"));
        async move {
            let node = rng.usize(..SERVERS);
            workload.allow(share);
            // One in four comes on the heels of the last, before anything has recovered from that.
            if rng.u8(..4) > 0 {
                workload.until_left(share * rng.usize(50..90) / 100).await;
            }
            // A server that is already broken would keep the workload waiting for its turn.
            let is_free = |&node: &usize| targets[node].try_lock().is_ok();
            let node = (node..SERVERS).chain(0..node).find(is_free).unwrap_or(node);
            (fault, node, rng, targets[fault.target(node)].lock().await)
        }
    };
    let due = stream::iter(deck).then(when_due);
    due.for_each_concurrent(None, |(fault, node, rng, turn)| async move {
        let struck = start.elapsed();
        fault.strike(rig, trial, node, rng).await;
        eprintln!("{struck:>7.1?} to {:>7.1?}: {fault:?}", start.elapsed());
        drop(turn);
    })
    .await;
    tally
}

impl Fault {
    fn target(self, node: usize) -> usize {
        match self {
            Self::CrashDatabase | Self::PromoteStandby | Self::PromoteLaggingStandby => SERVERS,
            Self::ProviderOutage => SERVERS + 1,
            Self::ReceiverOutage => SERVERS + 2,
            Self::LockRows => SERVERS + 3,
            Self::StopReading => SERVERS + 4,
            Self::ExpireKeys => SERVERS + 5,
            Self::StepClockForward | Self::StepClockBack => SERVERS + 6,
            _ => node,
        }
    }

    async fn strike(self, rig: &Rig, trial: &Trial<'_>, node: usize, mut rng: Rng) {
        let (node, times) = (&rig.nodes[node], rng.usize(1..=8));
        match self {
            Self::KillServer => rig.kill(node, millis(&mut rng, 0..200)).await,
            // Most pauses outlast a lease.
            Self::PauseServer => rig.pause(node, millis(&mut rng, 200..900)).await,
            Self::CutDatabaseConnections => node.back.cut(),
            Self::LoseCommit => rig.lose(&node.back, Loss::COMMIT, times).await,
            Self::LoseCommitAnswer => rig.lose(&node.back, Loss::COMMIT_ANSWER, times).await,
            Self::LoseResponse => rig.lose(&node.front, Loss::RESPONSE, times).await,
            Self::CrashDatabase => rig.crash_database().await,
            Self::PromoteStandby => rig.promote(None).await,
            Self::PromoteLaggingStandby => rig.promote(Some(millis(&mut rng, 300..900))).await,
            Self::ProviderOutage => rig.outside.fail_provider(millis(&mut rng, 200..1000)).await,
            Self::ReceiverOutage => rig.outside.fail_receiver(millis(&mut rng, 200..700)).await,
            Self::LockRows => {
                if rig.database.lock_rows(millis(&mut rng, 150..600), &mut rng).await {
                    rig.damage.count("locks held from outside");
                }
            }
            Self::StopReading => trial.stop_reading(millis(&mut rng, 300..1500), &mut rng).await,
            Self::ExpireKeys => trial.expire_keys().await,
            // Further than keys are kept.
            Self::StepClockForward => rig.step_clock("8 days", millis(&mut rng, 300..1200)).await,
            Self::StepClockBack => rig.step_clock("-8 days", millis(&mut rng, 300..1200)).await,
        }
    }
}
