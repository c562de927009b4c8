//! Claim, work, record, commit: the one sequence that every transaction of a handler follows.
//!
//! A lone write is a group of one. A write that resumes from a checkpoint enters at the second step.

use std::{panic::AssertUnwindSafe, sync::Arc};

use futures_util::FutureExt;
use tracing::Instrument;

use super::{
    claim::Slot,
    core::{Core, Transaction},
    work::Work,
    write::{Attempt, Ending, Write},
};
use crate::{
    error::Error,
    reasons::{internal, server_failed},
    store::keys::{self, Claimed, Outcome},
};

const NO_CLAIM: &str = "succeeded without taking its Claim, so a crash would repeat its writes. \
    Write through Claim::transaction or, if it writes nothing, name it in `without_claim`";

/// One ending for each write that won its claim, or an error for them all.
pub(super) type Endings = Result<Vec<Ending>, Error>;

/// Claims the keys, and runs `handler` for those that it wins, which it is told by position.
///
/// An error means that the transaction failed as a whole.
pub(super) async fn run<F: Future<Output = Endings>>(
    core: &Arc<Core>,
    mut transaction: Transaction,
    writes: &[Arc<Write>],
    handler: impl FnOnce(Slot, Vec<bool>) -> F,
) -> Result<Vec<Attempt>, Error> {
    let claimed =
        keys::claim(&mut transaction, core.schema(), &Write::claims(writes), core.retention())
            .await?;
    let won = Vec::from_iter(claimed.iter().map(|claimed| matches!(claimed, Claimed::Won)));
    let winners =
        Vec::from_iter(writes.iter().zip(&won).filter(|pair| *pair.1).map(|pair| pair.0.clone()));

    let mut worked = Vec::new();
    if winners.is_empty() {
        transaction.commit().await?;
    } else {
        let work = Work::claimed(core, winners, transaction);
        worked = work_and_commit(work, |slot| handler(slot, won)).await?;
    }

    // What a lost claim found counts only if the transaction that read it has committed.
    let has_committed = worked.iter().all(|attempt| matches!(attempt, Attempt::Recorded(_)));
    let mut worked = worked.into_iter();
    let attempt = |claimed| match claimed {
        Claimed::Won => worked.next(),
        Claimed::Lost(stored) if has_committed => Some(stored.into()),
        Claimed::Lost(_) => Some(Attempt::Undone),
    };
    Ok(claimed.into_iter().filter_map(attempt).collect())
}

/// Runs the handler, and commits its writes with their outcomes or undoes them.
pub(super) async fn work_and_commit<F: Future<Output = Endings>>(
    work: Work,
    handler: impl FnOnce(Slot) -> F,
) -> Result<Vec<Attempt>, Error> {
    let keep_alive = work.keep_alive();
    let slot = Slot::new(work);
    let handling =
        async { handler(slot.clone()).await }.instrument(tracing::debug_span!("handler"));
    let endings = tokio::select! {
        biased;
        endings = AssertUnwindSafe(handling).catch_unwind() => endings,
        never = keep_alive => match never {},
    };
    let endings = endings.unwrap_or_else(|_| Err(internal("a handler panicked")));
    let mut work =
        slot.into_work().ok_or_else(|| internal("a handler's Claim outlived its response"))?;

    match endings {
        Ok(endings) if endings.len() != work.writes.len() => {
            Err(work.abandon(internal("a batch handler must give one result for each input")).await)
        }
        Ok(mut endings) if endings.len() == 1 => {
            Ok(vec![end_one(&mut work, endings.remove(0)).await])
        }
        Ok(endings) => end_many(&mut work, endings).await,
        Err(error) => Err(work.abandon(error).await),
    }
}

async fn end_one(work: &mut Work, ending: Ending) -> Attempt {
    let operation = work.first().operation.clone();
    let is_final = |work: &Work, error: &Error| error.is_refusal() && work.look_again.is_none();
    if ending.is_ok() && !work.has_taken_claim && work.lease.is_none() && operation.must_take_claim
    {
        operation.disable(NO_CLAIM);
    }
    let outcome = match ending {
        Err(error) if !is_final(work, &error) => Err(error),
        // Only code that has seen the checkpoint knows what is left to do or to undo.
        _ if work.lease.is_some() && !work.has_reached_handler() => {
            Err(internal("a resumed request was answered without a look at its checkpoint"))
        }
        // After a checkpoint a refusal commits, since its last writes may put something back.
        Err(refusal) if work.lease.is_some() => Ok((operation.record_refusal)(refusal)),
        ending => ending,
    };
    let error = match outcome {
        Err(error) => error,
        Ok(outcome) => match work.finish(std::slice::from_ref(&outcome)).await {
            Ok(()) => return Attempt::Recorded(outcome),
            // Whatever the handler did, it did elsewhere, and it must not run again.
            Err(_) if !work.has_used_database && work.lease.is_none() => {
                return Attempt::Unrecorded(outcome);
            }
            Err(error) => error,
        },
    };
    let error = work.abandon(error).await;
    if work.lease.is_none() && is_final(work, &error) {
        return Attempt::Unrecorded((operation.record_refusal)(error));
    }
    Attempt::Failed(error)
}

/// The handler may have written for a member that then failed, so one error undoes the whole group.
async fn end_many(work: &mut Work, endings: Vec<Ending>) -> Result<Vec<Attempt>, Error> {
    if endings.iter().any(Result::is_err) {
        let _ = work.abandon(server_failed()).await;
        let attempt = |ending: Ending| ending.map_or_else(Attempt::Failed, |_| Attempt::Undone);
        return Ok(endings.into_iter().map(attempt).collect());
    }
    let outcomes: Vec<Outcome> = endings.into_iter().flatten().collect();
    work.finish(&outcomes).await?;
    Ok(outcomes.into_iter().map(Attempt::Recorded).collect())
}
