//! Which faults strike, and when. Time is measured in operations, so they strike under load.

use std::time::Instant;

use fastrand::Rng;
use futures_util::{StreamExt, stream};
use tokio::sync::Mutex;

use super::{
    callers::millis,
    rig::{Loss, Rig, SERVERS},
    tally::Tally,
    workload::{Workload, pick},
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
}

const FAULTS: [(Fault, u32); 11] = [
    (Fault::KillServer, 14),
    (Fault::PauseServer, 8),
    (Fault::CutDatabaseConnections, 12),
    (Fault::LoseCommit, 14),
    (Fault::LoseCommitAnswer, 20),
    (Fault::LoseResponse, 16),
    (Fault::CrashDatabase, 3),
    (Fault::PromoteStandby, 1),
    (Fault::PromoteLaggingStandby, 1),
    (Fault::ProviderOutage, 7),
    (Fault::ReceiverOutage, 4),
];

/// Lets the workload start `operations` operations, and strikes `faults` times among them: once
/// with every kind, and the rest at random. Faults overlap unless they have the same target.
pub async fn play(
    rig: &Rig,
    workload: &Workload,
    operations: usize,
    faults: usize,
    rng: &mut Rng,
) -> Tally {
    assert!(faults >= FAULTS.len(), "a run needs at least {} faults", FAULTS.len());
    let mut deck = Vec::from(FAULTS.map(|(fault, _)| fault));
    deck.resize_with(faults, || pick(rng, &FAULTS));
    rng.shuffle(&mut deck);

    let targets = &[(); SERVERS + 3].map(|()| Mutex::new(()));
    let (tally, share) = (Tally::default(), operations / faults);
    let start = Instant::now();
    workload.allow(operations % faults);
    let when_due = |fault: Fault| {
        let mut rng = rng.fork();
        tally.count(&format!("{fault:?}"));
        async move {
            let node = rng.usize(..SERVERS);
            let turn = targets[fault.target(node)].lock().await;
            workload.allow(share);
            // One in four comes on the heels of the last, before anything has recovered from that.
            if rng.u8(..4) > 0 {
                workload.until_left(share * rng.usize(50..90) / 100).await;
            }
            (fault, node, rng, turn)
        }
    };
    let due = stream::iter(deck).then(when_due);
    due.for_each_concurrent(None, |(fault, node, rng, turn)| async move {
        let struck = start.elapsed();
        fault.strike(rig, node, rng).await;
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
            _ => node,
        }
    }

    async fn strike(self, rig: &Rig, node: usize, mut rng: Rng) {
        let (node, times) = (&rig.nodes[node], rng.usize(1..=8));
        match self {
            Self::KillServer => rig.kill(node, millis(&mut rng, 0..300)).await,
            // Most pauses outlast a lease.
            Self::PauseServer => rig.pause(node, millis(&mut rng, 200..1200)).await,
            Self::CutDatabaseConnections => node.back.cut(),
            Self::LoseCommit => rig.lose(&node.back, Loss::COMMIT, times).await,
            Self::LoseCommitAnswer => rig.lose(&node.back, Loss::COMMIT_ANSWER, times).await,
            Self::LoseResponse => rig.lose(&node.front, Loss::RESPONSE, times).await,
            Self::CrashDatabase => rig.crash_database().await,
            Self::PromoteStandby => rig.promote(None).await,
            Self::PromoteLaggingStandby => rig.promote(Some(millis(&mut rng, 500..1500))).await,
            Self::ProviderOutage => rig.outside.fail_provider(millis(&mut rng, 200..1000)).await,
            Self::ReceiverOutage => rig.outside.fail_receiver(millis(&mut rng, 200..700)).await,
        }
    }
}
