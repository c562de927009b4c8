//! Commits a whole group with one statement, whose outcomes were computed beforehand.
//!
//! The statement claims the keys first, and checks each assumption on the rows that it has locked.
//! Whatever it cannot settle goes to an ordinary group, and only that records a refusal.

use std::{
    panic::AssertUnwindSafe,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    time::{Instant, SystemTime},
};

use futures_util::FutureExt;
use onceward_support::Batcher;
use tracing::Instrument;

use super::{
    core::Core,
    group::{self, Group, GroupHandler},
    member::{self, Member},
    write::{Attempt, Write},
};
use crate::{
    error::{Conflict, Error},
    reasons::internal,
    sql_error::unlogged,
    store::{
        Writes,
        keys::{self, Outcome},
        prepared::{Executed, Statement},
    },
};

/// Statements in flight for one operation.
const WORKERS: usize = 4;
/// A group is prepared again when some of its keys are taken, or the database's clock has moved.
const MAX_ROUNDS: usize = 3;
/// A repeat wastes the preparing of its group. So after one, this many groups read their keys first.
const READS_AFTER_A_REPEAT: u32 = 4;

/// A success for each input that the writes cover, and `None` for one that needs a transaction.
pub(crate) type Plan = (Vec<Option<Outcome>>, Writes);

pub(crate) trait Prepare: GroupHandler<Input: Sync> {
    fn prepare(&self, inputs: &[&Self::Input]) -> impl Future<Output = sqlx::Result<Plan>> + Send;
}

pub(crate) fn group<H: Prepare>(core: &Arc<Core>, handler: H) -> Group {
    let handler = Arc::new(handler);
    let fallback = group::queue(core, handler.clone());
    let worker = Arc::new(Worker {
        core: core.clone(),
        handler: handler.clone(),
        fallback,
        reads_left: 0.into(),
    });
    let queue = Batcher::new(WORKERS, core.tasks.clone(), move |batch| {
        let worker = worker.clone();
        async move {
            for members in Member::by_transaction(&worker.core, Member::take(batch)) {
                let span = member::start_group(&worker.core, members.iter().map(|m| &m.waiter));
                worker.run(members).instrument(span).await;
            }
        }
    });
    Group::joining(handler, queue)
}

struct Worker<H: Prepare> {
    core: Arc<Core>,
    handler: Arc<H>,
    fallback: Batcher<Member<H::Input>>,
    /// How many more groups read their keys before they are prepared.
    reads_left: AtomicU32,
}

impl<H: Prepare> Worker<H> {
    async fn run(&self, mut members: Vec<Member<H::Input>>) {
        if self.reads_left.try_update(Relaxed, Relaxed, |left| left.checked_sub(1)).is_ok() {
            members = self.answer_repeats(members).await;
        }
        for _ in 0..MAX_ROUNDS {
            if members.is_empty() {
                return;
            }
            match self.try_once(&mut members).await {
                Ok(()) => {}
                // An ordinary group would wait for the same lock.
                Err(error) if error.0.conflict == Some(Conflict::LockTimeout) => {
                    let waiters = members.into_iter().map(|member| member.waiter).collect();
                    return member::disband(waiters, &error);
                }
                // If a lost connection hides a commit, the next claim finds the keys.
                Err(error) => {
                    member::log_failure(&error, "it runs again in a transaction");
                    break;
                }
            }
        }
        self.fall_back(members);
    }

    /// Returns the members whose keys are not stored. The others are answered from a query of its
    /// own, since that waits for a synchronous standby.
    async fn answer_repeats(&self, members: Vec<Member<H::Input>>) -> Vec<Member<H::Input>> {
        let keys = Vec::from_iter(members.iter().map(|member| &member.waiter.write.key));
        let Ok(found) = keys::find(&self.core.connections, self.core.schema(), &keys).await else {
            return members;
        };
        let answer = |(member, stored): (Member<_>, Option<_>)| {
            let Some(stored) = stored else { return Some(member) };
            self.reads_left.store(READS_AFTER_A_REPEAT, Relaxed);
            member.waiter.answer(Attempt::Found(stored));
            None
        };
        members.into_iter().zip(found).filter_map(answer).collect()
    }

    /// Leaves in `members` those that still need an answer.
    async fn try_once(&self, members: &mut Vec<Member<H::Input>>) -> Result<(), Error> {
        let inputs = Vec::from_iter(members.iter().map(|member| &member.input));
        let preparing = async { self.handler.prepare(&inputs).await };
        let preparing = AssertUnwindSafe(preparing.instrument(tracing::debug_span!("handler")));
        let planned = preparing.catch_unwind().await.map_err(|_| internal("a handler panicked"))?;
        let (outcomes, writes) = planned.map_err(unlogged)?;
        if outcomes.len() != members.len() {
            return Err(internal("a prepared handler must give one entry for each input"));
        }
        self.fall_back(remove(members, |position| outcomes[position].is_none()));
        // A caller may have gone while the handler waited for what it read.
        if members.iter().all(|member| member.waiter.reply.is_closed()) {
            members.clear();
            return Ok(());
        }
        let outcomes = Vec::from_iter(outcomes.into_iter().flatten());
        let claimed = Vec::from_iter(members.iter().map(|member| member.waiter.write.clone()));
        let executed = self.execute(&claimed, &outcomes, writes).await.map_err(unlogged)?;
        let label = claimed[0].operation.label.clone();
        drop(claimed);
        match executed {
            Executed::Written => {
                (self.core.settings.after_commit)();
                self.core.metrics.prepared(&label, "committed", members.len());
                for (member, outcome) in members.drain(..).zip(outcomes) {
                    member.waiter.answer(Attempt::Recorded(outcome));
                }
            }
            Executed::KeysTaken(taken) => {
                let repeats = remove(members, |position| taken.contains(&position));
                for member in self.answer_repeats(repeats).await {
                    member.waiter.answer(Attempt::Busy);
                }
            }
            Executed::WrongTime => {}
        }
        Ok(())
    }

    async fn execute(
        &self,
        claimed: &[Arc<Write>],
        outcomes: &[Outcome],
        writes: Writes,
    ) -> sqlx::Result<Executed> {
        let Core { settings, clock, has_citus, .. } = &*self.core;
        let lock_timeout = settings.group_lock_timeout();
        let statement = Statement {
            claims: Write::claims(claimed),
            outcomes,
            writes,
            retention: self.core.retention(),
            prepare_time: clock.database_time(),
            lock_timeout,
        };
        let sent = Instant::now();
        // One statement cannot choose its isolation level, run a hook or limit a worker's waits.
        let (executed, time): (_, SystemTime) = if settings.isolation.is_some()
            || settings.on_begin.is_some()
            || *has_citus
        {
            let mut transaction = self.core.begin(|| lock_timeout).await?;
            self.core.set_up(&mut transaction, &claimed[0].key.caller).await?;
            let executed = statement.execute(&mut transaction, &settings.schema, *has_citus).await;
            match executed {
                Ok(_) => transaction.commit().await?,
                Err(_) => transaction.rollback().await,
            }
            executed?
        } else {
            let mut connection = self.core.connections.acquire().await?;
            let executed = statement.execute(&mut connection, &settings.schema, *has_citus).await?;
            connection.keep();
            executed
        };
        match executed {
            Executed::WrongTime => clock.reset(time),
            _ => clock.observe(time, sent),
        }
        Ok(executed)
    }

    fn fall_back(&self, members: Vec<Member<H::Input>>) {
        if let Some(first) = members.first() {
            self.core.metrics.prepared(
                &first.waiter.write.operation.label,
                "fell_back",
                members.len(),
            );
            self.fallback.extend(members);
        }
    }
}

fn remove<T>(items: &mut Vec<T>, is_chosen: impl Fn(usize) -> bool) -> Vec<T> {
    let mut positions = 0..;
    items.extract_if(.., |_| positions.next().is_some_and(&is_chosen)).collect()
}
