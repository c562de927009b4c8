//! The life of a write, from its key to its answer: it is executed, or its outcome is replayed.

use std::{
    slice,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use futures_util::FutureExt;
use tokio::time::{Instant, sleep};
use uuid::Uuid;

use super::{
    blocked::BRIEF_LOCK_TIMEOUT,
    claim::Slot,
    core::Core,
    group::Group,
    in_flight::Wait,
    metrics::MetricLabel,
    replay::{Answer, Decision, decide},
    sequence,
    settings::CONFLICT_BUDGET,
    work::Work,
    write::{Attempt, Ending, Operation, Write},
};
use crate::{
    error::{Conflict, Error},
    lease::Resume,
    reasons::INTERNAL,
    store::{
        keys::{self, Outcome, Stage, Stored},
        leases::{Lease, Recovered},
    },
};

const FIRST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);

/// A front end's way to run one write. It may be called again after its work has been undone.
pub(crate) trait Handler {
    fn call(&self, slot: Slot) -> impl Future<Output = Ending>;

    /// The method's groups, if it has any.
    fn group(&self) -> Option<&Group> {
        None
    }

    /// Whether the caller says that it has sent this request before.
    fn is_retry(&self) -> bool {
        false
    }
}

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
        Wait::TimedOut => match Box::pin(find(core, write)).await {
            Ok(stored) => {
                stored.map_or(Decision::Wait, |stored| decide(stored, write)).or_in_progress()
            }
            Err(error) => Answer { label: MetricLabel::Rejected, result: Err(error) },
        },
    };
    core.metrics.count(&write.operation.label, answer.label);
    answer
}

/// Does the work or finds its outcome. It looks again until `deadline` while another replica has
/// the key, and tries again while the work conflicts with other transactions.
async fn try_until(
    core: &Arc<Core>,
    write: &Arc<Write>,
    handler: &impl Handler,
    deadline: Instant,
) -> Answer {
    let conflict_deadline = Instant::now() + CONFLICT_BUDGET;
    let mut next = Try { read_first: handler.is_retry(), ..Try::default() };
    let (mut pause, mut _shutdown_waits) = (FIRST_PAUSE, None);
    loop {
        let mut label = MetricLabel::Executed;
        let mut attempt = next.run(core, write, handler).await;
        if let Attempt::Found(stored) = attempt {
            if !matches!(stored, Stored::Used { stage: Stage::Running | Stage::Free(_), .. }) {
                share(write, || stored.clone());
            }
            attempt = match decide(stored, write) {
                Decision::Answer(answer) => return answer,
                Decision::Wait => Attempt::Busy,
                Decision::TakeOver(lease) => {
                    label = MetricLabel::TakenOver;
                    Box::pin(take_over(core, write, handler, lease)).await
                }
            };
        }
        let in_time = |deadline| Instant::now() < deadline;
        match attempt {
            Attempt::Recorded(outcome) => {
                write.operation.blocked.got_through(write.rows());
                share(write, || Stored::Used {
                    operation: write.operation.name.clone(),
                    fingerprint: write.fingerprint().to_vec(),
                    stage: Stage::Finished(outcome.clone()),
                });
                return Answer { label, result: Ok(outcome) };
            }
            Attempt::Undone => continue,
            Attempt::Unrecorded(outcome) if next.outcome.is_none() => {
                (next.outcome, _shutdown_waits) = (Some(outcome), Some(core.tasks.token()));
                continue;
            }
            Attempt::Failed(error) => match error.0.conflict {
                Some(conflict) if in_time(conflict_deadline) => next.after(conflict, core, write),
                _ => return Answer { label, result: Err(error) },
            },
            _ if in_time(deadline) => next.read_first = true,
            _ => return Decision::Wait.or_in_progress(),
        }
        write.is_working.store(next.outcome.is_some(), Relaxed);
        sleep(pause.mul_f64(0.5 + fastrand::f64())).await;
        pause = (pause * 2).min(if next.has_timed_out { 5 * LONGEST_PAUSE } else { LONGEST_PAUSE });
    }
}

/// How to make the next attempt.
#[derive(Default)]
struct Try {
    /// The key is likely to be stored, which a plain read shows more cheaply than a claim.
    read_first: bool,
    /// The work is over, and only this remains to be recorded.
    outcome: Option<Outcome>,
    /// A transaction of the write's own has timed out on a lock.
    has_timed_out: bool,
}

impl Try {
    fn after(&mut self, conflict: Conflict, core: &Core, write: &Write) {
        if conflict == Conflict::LockTimeout && core.settings.retries_lock_timeouts() {
            write.operation.blocked.timed_out(write.rows());
            self.has_timed_out = true;
        }
    }

    /// A read, then a group if the method has one, then a transaction of the write's own.
    async fn run(&self, core: &Arc<Core>, write: &Arc<Write>, handler: &impl Handler) -> Attempt {
        if self.read_first {
            match Box::pin(find(core, write)).await {
                Ok(Some(stored)) => return Attempt::Found(stored),
                Ok(None) => {}
                Err(error) => return Attempt::Failed(error),
            }
        }
        if let Some(group) =
            handler.group().filter(|_| self.outcome.is_none() && !self.has_timed_out)
            && let Some(attempt) = group.attempt(write).await
        {
            return attempt;
        }
        only(Box::pin(self.run_alone(core, write, handler)).await)
    }

    async fn run_alone(
        &self,
        core: &Arc<Core>,
        write: &Arc<Write>,
        handler: &impl Handler,
    ) -> Result<Vec<Attempt>, Error> {
        let _permit =
            if self.has_timed_out { core.lock_retries.acquire().await.ok() } else { None };
        let operation = &write.operation;
        let lock_timeout = || match self.has_timed_out || operation.blocked.has_any(write.rows()) {
            true => BRIEF_LOCK_TIMEOUT,
            false => core.settings.lock_timeout,
        };
        // A caller who leaves while this waits for a connection has started nothing.
        let transaction = core.begin(lock_timeout).await?;
        let _shutdown_waits = core.tasks.token();
        write.is_working.store(true, Relaxed);
        sequence::run(core, transaction, slice::from_ref(write), async |slot, _| {
            let ending = match (&self.outcome, operation.mistake.get()) {
                (Some(outcome), _) => Slot::claim::<Error>(Some(slot)).map(|_| outcome.clone()),
                (None, Some(mistake)) => Err(disabled(operation, mistake)),
                (None, None) => handler.call(slot).await,
            };
            Ok(vec![ending])
        })
        .await
    }
}

/// Takes a lease that nobody holds, and lets the handler go on from its checkpoint.
async fn take_over(
    core: &Arc<Core>,
    write: &Arc<Write>,
    handler: &impl Handler,
    id: Uuid,
) -> Attempt {
    let _shutdown_waits = core.tasks.token();
    write.is_working.store(true, Relaxed);
    match core.leases.take(&write.key, id).await {
        Ok(Some(lease)) => resume(core, write.clone(), lease, |slot| handler.call(slot)).await,
        Ok(None) => Attempt::Busy,
        Err(error) => Attempt::Failed(error.into()),
    }
}

async fn resume<F: Future<Output = Ending>>(
    core: &Arc<Core>,
    write: Arc<Write>,
    lease: Lease,
    handler: impl FnOnce(Slot) -> F,
) -> Attempt {
    let work = Work::leased(core, write, lease);
    only(sequence::work_and_commit(work, |slot| handler(slot).map(|ending| Ok(vec![ending]))).await)
}

/// The entries by which recovery finds `operation`. `handler` gets the stored request.
pub(crate) fn resumer<F: Future<Output = Ending> + Send + 'static>(
    core: &Arc<Core>,
    operation: &Arc<Operation>,
    handler: impl Fn(Slot, bytes::Bytes) -> F + Clone + Send + Sync + 'static,
) -> Vec<(String, Resume)> {
    let (core, shared) = (core.clone(), operation.clone());
    let resume: Resume = Arc::new(move |Recovered { key, request, lease, .. }| {
        core.metrics.count(&shared.label, MetricLabel::Recovered);
        let write = Write::new(key, shared.clone(), request.into(), Vec::new());
        let (core, handler, request) = (core.clone(), handler.clone(), write.request.clone());
        Box::pin(
            async move { _ = resume(&core, write, lease, |slot| handler(slot, request)).await },
        )
    });
    operation.names().map(|name| (name.to_owned(), resume.clone())).collect()
}

fn only(attempts: Result<Vec<Attempt>, Error>) -> Attempt {
    attempts.map_or_else(Attempt::Failed, |mut attempts| attempts.remove(0))
}

async fn find(core: &Core, write: &Write) -> Result<Option<Stored>, Error> {
    Ok(keys::find(&core.connections, &[&write.key]).await?.remove(0))
}

/// Passes what is committed to the copies of the write that wait in this process.
fn share(write: &Write, stored: impl FnOnce() -> Stored) {
    write.guard.get().inspect(|guard| guard.share(stored));
}

fn disabled(operation: &Operation, mistake: &str) -> Error {
    INTERNAL.because(format!("{} takes no new keys: its handler {mistake}", operation.label))
}
