//! Takes the waiting requests of one method through claim, work, record and commit together.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::Arc,
};

use futures_util::FutureExt;
use onceward_support::{Batch, Batcher};
use prost::Message;
use sqlx::{Connection, PgConnection, PgTransaction};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tracing::{Instrument, Span};

use crate::{
    batch::BatchHandler,
    error::database_error,
    layer::Core,
    outcome::{Reply, is_refusal, mark_final},
    store::{self, Claimed},
    write::{Attempt, Write},
};

/// Groups in flight for one method. While one commits, the next does its work.
const LANES: usize = 2;
const MAX_MEMBERS: usize = 256;
const MAX_BYTES: usize = 1 << 20;
/// How many full groups may be queued. A request stays queued after its caller has gone, so
/// without a bound, lanes that are stuck would let the queue grow for ever.
const MAX_QUEUED: usize = 16;

/// The way into one method's groups.
pub(crate) struct Group {
    room: Arc<Semaphore>,
    join: Join,
}

/// Queues a request, unless it does not parse.
type Join = Box<
    dyn Fn(&Arc<Core>, &Arc<Write>, OwnedSemaphorePermit) -> Option<oneshot::Receiver<Attempt>>
        + Send
        + Sync,
>;

struct Member<I> {
    write: Arc<Write>,
    input: I,
    seat: oneshot::Sender<Attempt>,
    span: Span,
    /// Its share of a group's `MAX_BYTES`.
    weight: OwnedSemaphorePermit,
}

impl Group {
    pub fn new<H: BatchHandler>(handler: H) -> Self {
        let (handler, queue) = (Arc::new(handler), std::sync::OnceLock::new());
        let join: Join = Box::new(move |core, write, weight| {
            let parse = || {
                let request = H::Request::decode(write.call.message.clone()).ok()?;
                handler.parse(&write.call.key.caller, request).ok()
            };
            let input = catch_unwind(AssertUnwindSafe(parse)).ok()??;
            let (seat, answer) = oneshot::channel();
            let member =
                Member { write: write.clone(), input, seat, span: Span::current(), weight };
            queue.get_or_init(|| batcher(core, handler.clone())).push(member);
            Some(answer)
        });
        Self { room: Arc::new(Semaphore::new(MAX_QUEUED * MAX_BYTES)), join }
    }

    /// `None` if the request must run alone: it does not parse, or its group rolled back.
    pub async fn attempt(&self, core: &Arc<Core>, write: &Arc<Write>) -> Option<Attempt> {
        let weight = write.call.message.len().clamp(MAX_BYTES / MAX_MEMBERS, MAX_BYTES);
        let weight = self.room.clone().acquire_many_owned(weight as u32).await.ok()?;
        (self.join)(core, write, weight)?.await.ok()
    }
}

fn batcher<H: BatchHandler>(core: &Arc<Core>, handler: Arc<H>) -> Batcher<Member<H::Input>> {
    let weak = Arc::downgrade(core);
    Batcher::new(LANES, core.tasks.clone(), move |batch| {
        let (core, handler) = (weak.upgrade(), handler.clone());
        async move {
            match core {
                Some(core) => take_turn(&core, &*handler, batch).await,
                None => drop(batch.take_all()),
            }
        }
    })
}

async fn take_turn<H: BatchHandler>(core: &Core, handler: &H, lane: Batch<Member<H::Input>>) {
    match core.await_connection(core.shelf.acquire()).await {
        Ok(mut connection) => {
            if next_group(core, handler, &mut connection, lane).await {
                connection.keep();
            }
        }
        Err(error) => {
            let status = database_error(error);
            for member in lane.take_all() {
                member.seat.send(Attempt::Failed(status.clone())).ok();
            }
        }
    }
}

/// Runs one group, and says whether it committed.
async fn next_group<H: BatchHandler>(
    core: &Core,
    handler: &H,
    connection: &mut PgConnection,
    lane: Batch<Member<H::Input>>,
) -> bool {
    // Members are taken after BEGIN, so that those who arrive during its round trip get in.
    let transaction = connection.begin_with(store::BEGIN_GROUP).await;
    let members = lane.take(MAX_BYTES, |member| member.weight.num_permits());

    let span = tracing::debug_span!(parent: None, "group", members = members.len());
    let (mut writes, mut inputs, mut seats) = (Vec::new(), Vec::new(), Vec::new());
    // Work whose caller has gone, or whose deadline has passed, is not started.
    for member in members.into_iter().filter(|member| !member.seat.is_closed()) {
        span.follows_from(&member.span);
        member.span.follows_from(&span);
        writes.push(member.write);
        inputs.push(member.input);
        seats.push(member.seat);
    }

    let work = async { run(core, handler, transaction?, &writes, inputs).await };
    match AssertUnwindSafe(work.instrument(span)).catch_unwind().await {
        Ok(Ok(attempts)) => {
            drop(writes);
            for (seat, attempt) in seats.into_iter().zip(attempts) {
                seat.send(attempt).ok();
            }
            return true;
        }
        Ok(Err(error)) => tracing::warn!(%error, "a group failed; its members run alone"),
        Err(_) => tracing::error!("a batch handler panicked; its members run alone"),
    }
    // The rollback has only been queued. Send it before the seats close, or the members would
    // find their keys still claimed by this group.
    connection.ping().await.ok();
    false
}

async fn run<H: BatchHandler>(
    core: &Core,
    handler: &H,
    mut transaction: PgTransaction<'_>,
    writes: &[Arc<Write>],
    inputs: Vec<H::Input>,
) -> sqlx::Result<Vec<Attempt>> {
    let Some(first) = writes.first() else {
        return transaction.rollback().await.map(|()| Vec::new());
    };
    core.metrics.group(first.call.method(), writes.len());
    let claims: Vec<_> = writes.iter().map(|w| (&w.call.key, Some(&w.fingerprint))).collect();
    let claimed = store::claim(&mut transaction, Some(first.call.method()), &claims).await?;

    let won = writes.iter().zip(inputs).zip(&claimed).filter(|(_, c)| matches!(c, Claimed::Won));
    let (winners, admitted): (Vec<_>, Vec<_>) =
        won.map(|((write, input), _)| (&write.call.key, input)).unzip();
    let mut results = Vec::new();
    if !winners.is_empty() {
        let work = handler.run(&mut transaction, admitted);
        results = work.instrument(tracing::debug_span!("handler")).await?;
    }
    assert_eq!(results.len(), winners.len(), "a batch handler must give one result for each input");

    let ran: Vec<_> = (results.into_iter())
        .map(|result| match result {
            Ok(response) => Attempt::Recorded(Ok(Reply::new(&response))),
            Err(status) if is_refusal(&status) => Attempt::Recorded(Err(mark_final(status))),
            Err(status) => Attempt::Failed(status),
        })
        .collect();
    let (mut recorded, mut unrecorded) = (Vec::new(), Vec::new());
    for (key, attempt) in winners.into_iter().zip(&ran) {
        match attempt {
            Attempt::Recorded(outcome) => recorded.push((key, Some(outcome))),
            _ => unrecorded.push(key),
        }
    }
    store::unclaim(&mut transaction, &unrecorded).await?;
    store::record(&mut transaction, &recorded).await?;
    if recorded.is_empty() {
        transaction.commit().await?;
    } else {
        core.commit(transaction).await?;
    }

    let mut ran = ran.into_iter();
    let attempt = |claimed| match claimed {
        Claimed::Won => ran.next(),
        Claimed::Lost(stored) => Some(stored.into()),
    };
    Ok(claimed.into_iter().filter_map(attempt).collect())
}
