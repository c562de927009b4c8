//! Takes the waiting writes of one operation through the sequence together.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use onceward_support::{Batch, Batcher};
use sqlx::PgConnection;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tracing::{Instrument, Span};

use super::{
    claim::Slot,
    core::{Core, Transaction},
    member::{self, MAX_BYTES, MAX_MEMBERS, Member, Waiter},
    sequence,
    write::{Attempt, Ending, Write},
};
use crate::{error::Error, sql_error::unlogged};

/// Groups in flight for one operation. While one commits, the next does its work.
const WORKERS: usize = 2;
/// How many full groups may be queued. A write stays queued after its caller has gone, so without
/// a bound, groups that are stuck would let the queue grow for ever.
const MAX_QUEUED: usize = 16;

/// A front end's way to run many writes of one operation at once.
pub(crate) trait GroupHandler: Send + Sync + 'static {
    type Input: Send + 'static;

    /// The input and the rows that it will lock, or `None` if the request is not valid.
    fn parse(&self, write: &Write) -> Option<(Self::Input, Vec<String>)>;

    /// Writes nothing for an input that it refuses.
    fn run(
        &self,
        transaction: &mut PgConnection,
        inputs: Vec<Self::Input>,
    ) -> impl Future<Output = sqlx::Result<Vec<Ending>>> + Send;
}

/// The way into one operation's groups.
pub(crate) struct Group {
    room: Arc<Semaphore>,
    /// Queues a write, or drops it if it must run alone.
    join: Box<dyn Fn(Waiter, OwnedSemaphorePermit) + Send + Sync>,
}

impl Group {
    pub fn new<H: GroupHandler>(core: &Arc<Core>, handler: H) -> Self {
        let handler = Arc::new(handler);
        Self::joining(handler.clone(), queue(core, handler))
    }

    pub(super) fn joining<H: GroupHandler>(
        handler: Arc<H>,
        queue: Batcher<Member<H::Input>>,
    ) -> Self {
        let join = move |waiter: Waiter, weight| {
            let write = &waiter.write;
            if let Ok(Some((input, rows))) = catch_unwind(AssertUnwindSafe(|| handler.parse(write)))
                && !write.operation.blocked.has_any(write.rows.get_or_init(|| rows))
                && write.operation.mistake.get().is_none()
            {
                queue.push(Member { input, waiter, weight });
            }
        };
        Self { room: Arc::new(Semaphore::new(MAX_QUEUED * MAX_BYTES)), join: Box::new(join) }
    }

    /// `None` if the write must run alone: it does not parse, it needs a row that is blocked, or its
    /// group failed.
    pub(super) async fn attempt(&self, write: &Arc<Write>) -> Option<Attempt> {
        let weight = write.request.len().clamp(MAX_BYTES / MAX_MEMBERS, MAX_BYTES);
        let weight = self.room.clone().acquire_many_owned(weight as u32).await.ok()?;
        let (reply, attempt) = oneshot::channel();
        (self.join)(Waiter { write: write.clone(), reply, span: Span::current() }, weight);
        attempt.await.ok()
    }
}

/// A queue whose groups each claim, run and record in a transaction.
pub(super) fn queue<H: GroupHandler>(
    core: &Arc<Core>,
    handler: Arc<H>,
) -> Batcher<Member<H::Input>> {
    let shared = core.clone();
    Batcher::new(WORKERS, core.tasks.clone(), move |batch| {
        run_batch(shared.clone(), handler.clone(), batch)
    })
}

async fn run_batch<H: GroupHandler>(
    core: Arc<Core>,
    handler: Arc<H>,
    batch: Batch<Member<H::Input>>,
) {
    let begin = || core.begin(|| core.settings.group_lock_timeout());
    // Members are taken after BEGIN, so that those who arrive during its round trip get in.
    let mut first = match begin().await {
        Ok(transaction) => Some(transaction),
        Err(error) => {
            let error = Error::from(error);
            let fail = |member: Member<_>| member.waiter.answer(Attempt::Failed(error.clone()));
            return batch.take_all().into_iter().for_each(fail);
        }
    };
    for members in Member::by_transaction(&core, Member::take(batch)) {
        let transaction = match first.take() {
            Some(transaction) => Ok(transaction),
            None => begin().await,
        };
        if let Ok(transaction) = transaction {
            let span = member::start_group(&core, members.iter().map(|member| &member.waiter));
            run_group(&core, &*handler, transaction, members).instrument(span).await;
        }
    }
}

async fn run_group<H: GroupHandler>(
    core: &Arc<Core>,
    handler: &H,
    transaction: Transaction,
    members: Vec<Member<H::Input>>,
) {
    let (inputs, waiters): (Vec<_>, Vec<_>) =
        members.into_iter().map(|m| (m.input, m.waiter)).unzip();
    let writes = Vec::from_iter(waiters.iter().map(|waiter| waiter.write.clone()));
    let record_refusal = writes[0].operation.record_refusal;
    let work = |slot: Slot, won: Vec<bool>| async move {
        let inputs = inputs.into_iter().zip(won).filter_map(|(input, won)| won.then_some(input));
        let inputs = Vec::from_iter(inputs);
        let mut claim = slot.claim()?;
        let endings = handler.run(claim.transaction().await?, inputs).await.map_err(unlogged)?;
        // A refusal has written nothing, so it commits with the others.
        let commit_refusal =
            |error: Error| if error.is_refusal() { Ok(record_refusal(error)) } else { Err(error) };
        Ok(endings.into_iter().map(|ending| ending.or_else(commit_refusal)).collect())
    };
    let attempts = sequence::run(core, transaction, &writes, work).await;
    drop(writes);
    match attempts {
        Ok(attempts) => {
            waiters.into_iter().zip(attempts).for_each(|(waiter, attempt)| waiter.answer(attempt))
        }
        Err(error) => member::disband(waiters, &error),
    }
}
