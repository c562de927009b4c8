//! Takes a write from its key to its answer: it is executed, or its outcome is replayed.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use tokio::time::{Instant, sleep};

use super::{
    attempt::{self, Approach, Handler, Pending, TIMEOUTS_UNTIL_BLOCKED},
    core::Core,
    in_flight::Wait,
    metrics::MetricLabel,
    replay::{Answer, Decision, decide},
    settings::CONFLICT_BUDGET,
    write::{Attempt, Write},
};
use crate::{
    error::{Code, Conflict},
    store::keys::{Stage, Stored},
};

const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE_WHILE_BLOCKED: Duration = Duration::from_millis(500);

pub(crate) async fn execute_or_replay(
    core: &Arc<Core>,
    write: &Arc<Write>,
    handler: &impl Handler,
) -> Answer {
    let deadline = Instant::now() + core.settings.wait;
    let answer = match core.in_flight.wait(&write.key, deadline).await {
        Wait::Acquired(guard) => {
            write.guard.get_or_init(|| guard);
            try_until(core, write, handler, deadline).await
        }
        Wait::Learned(stored) => decide(stored, write).or_in_progress(),
        Wait::TimedOut => match Box::pin(core.find(&write.key)).await {
            Ok(stored) => {
                stored.map_or(Decision::Wait, |stored| decide(stored, write)).or_in_progress()
            }
            Err(error) => Answer { label: MetricLabel::Rejected, result: Err(error) },
        },
    };
    core.metrics.count(&write.operation.label, answer.label);
    answer
}

/// Makes attempts until one of them gives an answer. It waits for another replica's copy of the
/// write until `copy_deadline`, and retries conflicts for `CONFLICT_BUDGET`.
async fn try_until(
    core: &Arc<Core>,
    write: &Arc<Write>,
    handler: &impl Handler,
    mut copy_deadline: Instant,
) -> Answer {
    let mut retry_deadline = Instant::now() + CONFLICT_BUDGET;
    let mut approach = Approach { read_first: handler.is_retry(), ..Approach::default() };
    let mut pause = FIRST_PAUSE;
    loop {
        let (mut label, started) = (MetricLabel::Executed, Instant::now());
        let mut attempt = approach.attempt(core, write, handler).await;
        if let Attempt::Found(stored) = attempt {
            if !matches!(stored, Stored::Used { stage: Stage::Running | Stage::Free(_), .. }) {
                share(write, || stored.clone());
            }
            attempt = match decide(stored, write) {
                Decision::Answer(answer) => return answer,
                Decision::Wait => Attempt::Busy,
                Decision::TakeOver(lease) => {
                    label = MetricLabel::TakenOver;
                    Box::pin(attempt::take_over(core, write, handler, lease)).await
                }
            };
        }

        let now = Instant::now();
        match attempt {
            Attempt::Recorded(outcome) => {
                write.operation.blocked.succeeded(write.rows());
                share(write, || Stored::Used {
                    operation: write.operation.name.clone(),
                    fingerprint: write.fingerprint().to_vec(),
                    stage: Stage::Finished(outcome.clone()),
                });
                return Answer { label, result: Ok(outcome) };
            }
            Attempt::Undone => {
                approach.times_undone += 1;
                continue;
            }
            // Recording gets its own time, however long the handler took.
            Attempt::Unrecorded(outcome) if approach.pending.is_none() => {
                approach.pending = Some(Pending::new(core, outcome, started));
                (retry_deadline, copy_deadline) = (now + CONFLICT_BUDGET, now + core.settings.wait);
                continue;
            }
            Attempt::Failed(error) => match error.0.conflict {
                _ if now >= retry_deadline => return Answer { label, result: Err(error) },
                Some(Conflict::LockTimeout) => approach.lock_timeouts += 1,
                // A refusal is decided anew, which an erasure may also ask for.
                Some(_) => _ = approach.pending.take_if(|pending| !pending.is_success()),
                None if error.code() == Code::Unavailable
                    && approach.pending.as_ref().is_some_and(Pending::is_success) => {}
                None => return Answer { label, result: Err(error) },
            },
            Attempt::Unrecorded(_) if now < retry_deadline => {}
            Attempt::Busy if now < copy_deadline => approach.read_first = true,
            Attempt::Busy | Attempt::Unrecorded(_) | Attempt::Found(_) => {
                return Decision::Wait.or_in_progress();
            }
        }
        write.is_working.store(approach.pending.is_some(), Relaxed);
        sleep(pause.mul_f64(0.5 + fastrand::f64())).await;
        pause = (pause * 2).min(if approach.lock_timeouts >= TIMEOUTS_UNTIL_BLOCKED {
            LONGEST_PAUSE_WHILE_BLOCKED
        } else {
            LONGEST_PAUSE
        });
    }
}

/// Passes what is committed to the copies of the write that wait in this process.
fn share(write: &Write, stored: impl FnOnce() -> Stored) {
    write.guard.get().inspect(|guard| guard.share(stored));
}
