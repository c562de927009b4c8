//! One attempt at a write: in a group, alone, or from a checkpoint. Each runs [`sequence`].

use std::{
    slice,
    sync::{Arc, atomic::Ordering::Relaxed},
};

use bytes::Bytes;
use futures_util::FutureExt;
use tokio::time::Instant;
use tokio_util::task::task_tracker::TaskTrackerToken;
use uuid::Uuid;

use super::{
    claim::Slot,
    core::Core,
    group::Group,
    metrics::MetricLabel,
    sequence,
    work::Work,
    write::{Attempt, Definition, Ending, Write},
};
use crate::{
    error::{Conflict, Error},
    lease::Resume,
    reasons::{INTERNAL, in_progress},
    store::{
        Schema, erasure,
        keys::Outcome,
        leases::{Lease, Recovered},
    },
};

/// After this many lock timeouts a write counts as blocked, and queues with the others that are.
pub(super) const TIMEOUTS_UNTIL_BLOCKED: u32 = 3;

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

/// How to make the next attempt at a write.
#[derive(Default)]
pub(super) struct Approach {
    /// The key is likely to be stored, which a plain read shows more cheaply than a claim.
    pub read_first: bool,
    pub pending: Option<Pending>,
    /// How often a transaction of the write's own has timed out on a lock.
    pub lock_timeouts: u32,
    /// How often its group was rolled back because another member failed. After twice, it runs alone.
    pub times_undone: u32,
}

impl Approach {
    /// A read, then a group if the operation has one, then a transaction of the write's own.
    pub async fn attempt(
        &self,
        core: &Arc<Core>,
        write: &Arc<Write>,
        handler: &impl Handler,
    ) -> Attempt {
        if self.read_first {
            match Box::pin(core.find(&write.key)).await {
                Ok(Some(stored)) => return Attempt::Found(stored),
                Ok(None) => {}
                Err(error) => return Attempt::Failed(error),
            }
        }
        let may_join = self.pending.is_none() && self.times_undone < 2;
        if let Some(group) = handler.group().filter(|_| may_join)
            && let Some(attempt) = group.attempt(write).await
        {
            return attempt;
        }
        Box::pin(self.run_alone(core, write, handler)).await.unwrap_or_else(Attempt::Failed)
    }

    async fn run_alone(
        &self,
        core: &Arc<Core>,
        write: &Arc<Write>,
        handler: &impl Handler,
    ) -> Result<Attempt, Error> {
        let is_blocked = self.lock_timeouts >= TIMEOUTS_UNTIL_BLOCKED;
        let _permit = if is_blocked { core.lock_retries.acquire().await.ok() } else { None };
        let (operation, mut short_timeout) = (&write.operation, None);
        let lock_timeout = || {
            short_timeout = operation.blocked.lock_timeout(write.rows());
            short_timeout.unwrap_or(core.settings.lock_timeout)
        };
        // A caller who leaves while this waits for a connection has started nothing.
        let transaction = core.begin(lock_timeout).await?;
        let _shutdown_waits = core.tasks.token();
        write.is_working.store(true, Relaxed);
        let attempts = sequence::run(core, transaction, slice::from_ref(write), async |slot, _| {
            let ending = match (&self.pending, operation.mistake.get()) {
                (Some(pending), _) => pending.confirm(core.schema(), slot).await,
                (None, Some(mistake)) => Err(INTERNAL.because(format!(
                    "{} takes no new keys: its handler {mistake}",
                    operation.label
                ))),
                (None, None) => handler.call(slot).await,
            };
            Ok(vec![ending])
        });
        let attempt = only(attempts.await);
        if let Attempt::Failed(error) = &attempt {
            operation.blocked.failed(write.rows(), error, short_timeout);
        }
        Ok(attempt)
    }
}

/// An outcome whose transaction is gone, and which a fresh claim is to record: a refusal, whose
/// writes had to be undone, or a success that wrote nothing there.
pub(super) struct Pending {
    outcome: Outcome,
    /// When the attempt began that led to it.
    started: Instant,
    _shutdown_waits: TaskTrackerToken,
}

impl Pending {
    pub fn new(core: &Core, outcome: Outcome, started: Instant) -> Self {
        Self { outcome, started, _shutdown_waits: core.tasks.token() }
    }

    pub fn is_success(&self) -> bool {
        self.outcome.code == 0
    }

    /// Gives the outcome to record, unless it is a refusal and an erasure has begun since it was
    /// decided. An erasure waits for open transactions, and this refusal had none meanwhile.
    async fn confirm(&self, schema: &Schema, slot: Slot) -> Ending {
        let mut claim = slot.claim()?;
        if !self.is_success()
            && erasure::began_within(claim.transaction().await?, schema, self.started.elapsed())
                .await?
        {
            let mut stale = in_progress();
            stale.0.conflict = Some(Conflict::Serialization);
            return Err(stale);
        }
        Ok(self.outcome.clone())
    }
}

/// Takes a lease that nobody holds, and lets the handler go on from its checkpoint.
pub(super) async fn take_over(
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

/// The entries by which recovery finds `operation`. `handler` gets the stored request.
pub(crate) fn recovery_entries<F: Future<Output = Ending> + Send + 'static>(
    core: &Arc<Core>,
    operation: &Arc<Definition>,
    handler: impl Fn(Slot, Bytes) -> F + Clone + Send + Sync + 'static,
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

async fn resume<F: Future<Output = Ending>>(
    core: &Arc<Core>,
    write: Arc<Write>,
    lease: Lease,
    handler: impl FnOnce(Slot) -> F,
) -> Attempt {
    let work = Work::leased(core, write, lease);
    only(sequence::work_and_commit(work, |slot| handler(slot).map(|ending| Ok(vec![ending]))).await)
}

fn only(attempts: Result<Vec<Attempt>, Error>) -> Attempt {
    attempts.map_or_else(Attempt::Failed, |mut attempts| attempts.remove(0))
}
