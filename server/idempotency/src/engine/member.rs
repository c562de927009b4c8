//! A write that waits for its group.

use std::sync::Arc;

use onceward_support::Batch;
use tokio::sync::{OwnedSemaphorePermit, oneshot};
use tracing::Span;

use super::{
    core::Core,
    write::{Attempt, Write},
};
use crate::{error::Error, sql_error::should_log};

pub(super) const MAX_MEMBERS: usize = 256;
pub(super) const MAX_BYTES: usize = 1 << 20;

pub(super) struct Member<I> {
    pub input: I,
    pub waiter: Waiter,
    /// Its share of a group's `MAX_BYTES`, and its room in the queue.
    pub weight: OwnedSemaphorePermit,
}

/// Dropping it unanswered makes its write run alone.
pub(super) struct Waiter {
    pub write: Arc<Write>,
    pub reply: oneshot::Sender<Attempt>,
    pub span: Span,
}

impl Waiter {
    pub fn answer(self, attempt: Attempt) {
        // Before the caller wakes, so that the key is free by the time that it has its answer.
        drop(self.write);
        self.reply.send(attempt).ok();
    }
}

impl<I> Member<I> {
    /// The members of the next group. Work whose caller has gone is not started.
    pub fn take(batch: Batch<Self>) -> Vec<Self> {
        let mut members = batch.take(MAX_BYTES, |member| member.weight.num_permits());
        members.retain(|member| !member.waiter.reply.is_closed());
        members
    }

    /// Divides members among transactions: a hook sets each of those up for one caller.
    pub fn by_transaction(core: &Core, members: Vec<Self>) -> Vec<Vec<Self>> {
        let caller = |member: &Self| member.waiter.write.key.caller.clone();
        if core.settings.on_begin.is_none() {
            return Vec::from_iter(Some(members).filter(|members| !members.is_empty()));
        }
        let mut by_caller = std::collections::BTreeMap::<_, Vec<_>>::new();
        members
            .into_iter()
            .for_each(|member| by_caller.entry(caller(&member)).or_default().push(member));
        by_caller.into_values().collect()
    }
}

/// Counts a group, and makes a span that is linked to those of its members.
pub(super) fn start_group<'a>(
    core: &Core,
    waiters: impl ExactSizeIterator<Item = &'a Waiter>,
) -> Span {
    let size = waiters.len();
    let span = tracing::debug_span!(parent: None, "group", members = size);
    for (position, waiter) in waiters.enumerate() {
        if position == 0 {
            core.metrics.group(&waiter.write.operation.label, size);
        }
        span.follows_from(&waiter.span);
        waiter.span.follows_from(&span);
    }
    span
}

/// Drops the waiters of a group that failed. Each then runs alone, so that none fails another.
pub(super) fn disband(waiters: Vec<Waiter>, cause: &Error) {
    log_failure(cause, "its members run alone");
    for Waiter { write, .. } in &waiters {
        write.operation.blocked.failed(write.rows(), cause, None);
    }
}

/// Conflicts are normal traffic. Any other failure is logged, since callers see only slower answers.
pub(super) fn log_failure(error: &Error, next_step: &'static str) {
    if let Some(cause) = error.cause::<sqlx::Error>()
        && error.0.conflict.is_none()
        && should_log(next_step)
    {
        tracing::warn!(%cause, "a group failed, so {next_step}");
    }
}
