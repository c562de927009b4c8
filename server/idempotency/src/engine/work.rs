//! What an attempt holds between its claim and its commit: an open transaction, a lease, or both.

use std::{
    convert::Infallible,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use sqlx::{Connection, PgConnection};
use tokio::{sync::Mutex, time::sleep};

use super::{
    core::{Core, Transaction},
    settings::CONFLICT_BUDGET,
    write::Write,
};
use crate::{
    error::Error,
    reasons::{self, in_progress, internal},
    store::{
        keys::{self, Outcome, Recording},
        leases::{Fence, Lease},
    },
};

/// Well within the 10 seconds after which PostgreSQL ends an idle transaction.
const PING_EVERY: Duration = Duration::from_secs(3);

pub(super) struct Work {
    pub core: Arc<Core>,
    /// The writes whose keys it holds. Only work on one write can have a lease.
    pub writes: Vec<Arc<Write>>,
    pub lease: Option<Lease>,
    pub has_taken_claim: bool,
    /// Whether the handler has read its progress or its verdict.
    pub has_read_lease: AtomicBool,
    /// Whether the handler has asked for a transaction or a checkpoint.
    pub has_used_database: bool,
    /// When to resume, if the handler has suspended the attempt.
    pub look_again: Option<Duration>,
    /// A checkpoint failed or was cancelled. Writes that the handler counts on may be gone, so
    /// this attempt may not commit anything more.
    pub is_in_doubt: bool,
    transaction: Option<Transaction>,
    /// Whether the adopter's hook has run in `transaction`.
    is_set_up: bool,
    shared: Arc<Shared>,
}

/// What [`Work::keep_alive`] sees while the handler has the work.
#[derive(Default)]
struct Shared {
    /// The claim's transaction, until the handler asks for it.
    unused: Mutex<Option<Transaction>>,
    fence: OnceLock<Fence>,
}

impl Work {
    pub fn claimed(core: &Arc<Core>, writes: Vec<Arc<Write>>, transaction: Transaction) -> Self {
        Self::new(
            core,
            writes,
            None,
            Shared { unused: Some(transaction).into(), ..Shared::default() },
        )
    }

    pub fn leased(core: &Arc<Core>, write: Arc<Write>, lease: Lease) -> Self {
        let shared = Shared { fence: lease.fence.into(), ..Shared::default() };
        Self::new(core, vec![write], Some(lease), shared)
    }

    fn new(
        core: &Arc<Core>,
        writes: Vec<Arc<Write>>,
        lease: Option<Lease>,
        shared: Shared,
    ) -> Self {
        Self {
            core: core.clone(),
            writes,
            lease,
            has_taken_claim: false,
            has_read_lease: AtomicBool::new(false),
            has_used_database: false,
            look_again: None,
            is_in_doubt: false,
            transaction: None,
            is_set_up: false,
            shared: Arc::new(shared),
        }
    }

    pub fn first(&self) -> &Write {
        &self.writes[0]
    }

    /// Whether code that knows of checkpoints has run. Taking the claim does not show that: an axum
    /// extractor that follows it can still reject the request.
    pub fn has_reached_handler(&self) -> bool {
        self.has_used_database || self.has_read_lease.load(Relaxed)
    }

    /// Keeps the key held for as long as the future is polled: it renews the lease once there is
    /// one, and pings a transaction that the handler has not asked for.
    pub fn keep_alive(&self) -> impl Future<Output = Infallible> + use<> {
        let (core, write, shared) =
            (self.core.clone(), self.writes[0].clone(), self.shared.clone());
        async move {
            let renewing = async {
                loop {
                    sleep(core.leases.duration / 3).await;
                    let Some(&fence) = shared.fence.get() else { continue };
                    match Box::pin(core.leases.renew(&write.key, fence)).await {
                        Ok(()) => _ = core.renewal_failures.succeeded(),
                        Err(error) if core.renewal_failures.failed() => {
                            tracing::warn!(%error, "could not renew a lease");
                        }
                        Err(_) => {}
                    }
                }
            };
            let pinging = async {
                loop {
                    sleep(PING_EVERY).await;
                    if let Some(transaction) = &mut *shared.unused.lock().await {
                        transaction.ping().await.ok();
                    }
                }
            };
            tokio::select! { never = renewing => never, never = pinging => never }
        }
    }

    /// The transaction for the handler to work in.
    pub async fn transaction(&mut self) -> Result<&mut PgConnection, Error> {
        self.has_used_database = true;
        let transaction = self.take_transaction().await?;
        let transaction = self.transaction.insert(transaction);
        if !self.is_set_up {
            self.core.set_up(transaction, &self.writes[0].key.caller).await?;
            self.is_set_up = true;
        }
        Ok(transaction)
    }

    /// The open transaction, or else a new one that has checked that the lease is still ours.
    async fn take_transaction(&mut self) -> Result<Transaction, Error> {
        match (self.take_open_transaction().await, &self.lease) {
            (Some(transaction), _) if !self.is_in_doubt => Ok(transaction),
            (None, Some(lease)) if !self.is_in_doubt => {
                self.is_set_up = false;
                let mut transaction = self.core.begin(|| CONFLICT_BUDGET).await?;
                let is_held = self
                    .core
                    .leases
                    .fence(&mut transaction, &self.writes[0].key, lease.fence)
                    .await?;
                is_held.then_some(transaction).ok_or_else(in_progress)
            }
            _ => Err(in_progress()),
        }
    }

    async fn take_open_transaction(&mut self) -> Option<Transaction> {
        match self.transaction.take() {
            None => self.shared.unused.lock().await.take(),
            used => used,
        }
    }

    pub async fn checkpoint(&mut self, progress: Vec<u8>) -> Result<(), Error> {
        let write = self.writes[0].clone();
        if let Some(remedy) = write.operation.lacks_recovery {
            let label = &write.operation.label;
            return Err(internal(&format!(
                "nothing would resume a checkpoint of {label}: {remedy}"
            )));
        }
        let is_first = self.lease.is_none();
        self.has_used_database = true;
        let mut transaction = self.take_transaction().await?;
        self.is_in_doubt = true;
        let lease = self.lease.get_or_insert_with(Lease::new);
        self.shared.fence.get_or_init(|| lease.fence);
        lease.progress = progress;
        let (name, request) = (&write.operation.name, &write.request);
        self.core.leases.save(&mut transaction, &write.key, lease, name, request).await?;
        let committed = self.record_and_commit(transaction, &[None], is_first).await;
        match &committed {
            Ok(()) => self.is_in_doubt = false,
            // The database has said that nothing committed, so there is no lease.
            Err(error) if error.is_refusal() => self.lease = None,
            Err(_) => {}
        }
        committed
    }

    /// Commits the last writes together with an outcome for each key.
    pub async fn finish(&mut self, outcomes: &[Outcome]) -> Result<(), Error> {
        let mut transaction = self.take_transaction().await?;
        if self.lease.is_some() {
            self.core.leases.remove(&mut transaction, &self.writes[0].key).await?;
        }
        let outcomes = Vec::from_iter(outcomes.iter().map(Some));
        self.record_and_commit(transaction, &outcomes, self.lease.is_none()).await
    }

    /// Only an attempt's first commit can become a refusal, since that must undo everything.
    async fn record_and_commit(
        &mut self,
        mut transaction: Transaction,
        outcomes: &[Option<&Outcome>],
        is_first: bool,
    ) -> Result<(), Error> {
        let (core, keys) = (&self.core, Write::claims(&self.writes).keys);
        let recording =
            keys::record(&mut transaction, core.schema(), &keys, outcomes, core.retention()).await;
        let committed = match recording {
            Ok(Recording::Committed) => {
                core.tasks.spawn(transaction.close());
                Ok(())
            }
            Ok(Recording::Open) => transaction.commit().await,
            Err(error) => {
                transaction.rollback().await;
                Err(error)
            }
        };
        let Err(error) = committed else {
            (core.settings.after_commit)();
            return Ok(());
        };
        if keys::transaction_was_ended(&error) {
            self.writes[0].operation.disable("ended its Claim's transaction and then went on");
        }
        let refusal =
            error.as_database_error().filter(|_| is_first).and_then(&core.settings.on_commit_error);
        Err(refusal.unwrap_or_else(|| error.into()))
    }

    /// Undoes what is not committed, and gives up the lease if there is one. Failing at that is
    /// harmless, since a lease runs out.
    pub async fn abandon(&mut self, cause: Error) -> Error {
        if let Some(transaction) = self.take_open_transaction().await {
            transaction.rollback().await;
        }
        let Some(lease) = &self.lease else { return cause };
        let (leases, key) = (&self.core.leases, &self.writes[0].key);
        let look_again = self.look_again.unwrap_or_else(|| leases.backoff(Some(lease)));
        leases.release(key, lease, look_again, &format!("{:?}: {cause}", cause.code())).await.ok();
        reasons::unfinished(cause)
    }
}
