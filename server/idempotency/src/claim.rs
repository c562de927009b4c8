//! What a handler holds while it works.

use std::{
    convert::Infallible,
    sync::{Arc, OnceLock},
    time::Duration,
};

use prost::Message;
use sha2::{Digest, Sha256};
use sqlx::{PgConnection, PgTransaction};
use tokio::sync::{Mutex, OwnedMutexGuard};
use tonic::Status;

use crate::{
    builder::CENTURY,
    error::{database_error, in_progress, internal},
    layer::Core,
    lease::{self, Fence, Lease},
    outcome::Outcome,
    store,
    write::Call,
};

/// A handler's hold on its request's idempotency key, and on the transaction that claimed it.
///
/// Whatever the handler writes through [`transaction`](Self::transaction) commits together with
/// its response, or not at all. The layer commits; the handler never does, and never writes on
/// another connection.
///
/// Work that leaves the database calls [`checkpoint`](Self::checkpoint) first. The crate's
/// documentation describes how such a handler resumes and ends.
pub struct Claim(OwnedMutexGuard<Work>);

/// An operator's word on an outside effect that a handler could not confirm or rule out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// The effect took place.
    Happened,
    /// It did not, and never will.
    DidNotHappen,
}

impl Claim {
    /// Takes the claim that the layer put in a request.
    ///
    /// Fails with `INTERNAL`, and logs why, if the layer is not in front of the method, if the
    /// method is marked as a read, or if the claim was taken already.
    pub fn take<T>(request: &mut tonic::Request<T>) -> Result<Self, Status> {
        let slot = request.extensions_mut().remove::<Slot>();
        let mut work = slot.and_then(|slot| slot.0.try_lock_owned().ok()).ok_or_else(|| {
            internal(
                "Claim::take found no claim: put IdempotencyLayer in front of the method, do not \
                 mark it NO_SIDE_EFFECTS, and take the claim once",
            )
        })?;
        work.taken = true;
        Ok(Self(work))
    }

    /// Who sent the request. Use this rather than metadata, which a recovered request lacks.
    pub fn caller(&self) -> &str {
        &self.0.call.key.caller
    }

    /// The transaction that holds the key.
    ///
    /// After a checkpoint this begins a new one, which first checks that the lease is still ours.
    /// If another worker has taken over, it fails with `REQUEST_IN_PROGRESS`.
    ///
    /// The transaction is READ COMMITTED. It waits 5 seconds for a lock, and PostgreSQL ends it
    /// once it has been idle for 10. To go on after a statement that fails, run that statement in a
    /// savepoint: [`sqlx::Connection::begin`] makes one.
    pub async fn transaction(&mut self) -> Result<&mut PgConnection, Status> {
        self.0.transaction().await
    }

    /// Commits the work so far with `progress`, and holds the key by a lease from here on.
    ///
    /// No connection or lock is held until the next call of [`transaction`](Self::transaction).
    /// If this attempt does not finish, the handler runs again and finds
    /// [`progress`](Self::progress). That may be under a later release, so keep its type
    /// compatible as you would any stored protobuf message.
    ///
    /// ```
    /// use onceward_idempotency::{Claim, database_error};
    /// use tonic::{Request, Response, Status};
    /// # async fn charge(_key: &str, _order: i64) -> Result<(), Status> { Ok(()) }
    ///
    /// async fn pay(mut request: Request<i64>) -> Result<Response<()>, Status> {
    ///     let (mut claim, order) = (Claim::take(&mut request)?, request.into_inner());
    ///     let mark = |state: &'static str| {
    ///         sqlx::query("UPDATE orders SET state = $2 WHERE id = $1").bind(order).bind(state)
    ///     };
    ///     if claim.progress::<()>()?.is_none() {
    ///         mark("paying").execute(claim.transaction().await?).await.map_err(database_error)?;
    ///         claim.checkpoint(&()).await?;
    ///     }
    ///     // Any number of attempts may get here, and all send the same key.
    ///     charge(&claim.derive_key("charge")?, order).await?;
    ///     mark("paid").execute(claim.transaction().await?).await.map_err(database_error)?;
    ///     Ok(Response::new(()))
    /// }
    /// ```
    pub async fn checkpoint(&mut self, progress: &impl Message) -> Result<(), Status> {
        self.0.checkpoint(progress.encode_to_vec()).await
    }

    /// What the last checkpoint recorded, or `None` if there has been none.
    pub fn progress<P: Message + Default>(&self) -> Result<Option<P>, Status> {
        let progress = self.0.lease.as_ref().map(|lease| P::decode(&*lease.progress));
        progress.transpose().map_err(|_| internal("a checkpoint does not decode as this type"))
    }

    /// Confirms that the lease is still ours and extends it in full, committing the work so far.
    ///
    /// The layer renews a lease by itself. Call this just before an outside call that a worker
    /// must not make once it has been replaced.
    pub async fn renew(&mut self) -> Result<(), Status> {
        let progress = self.lease("renew")?.progress.clone();
        self.0.checkpoint(progress).await
    }

    /// An idempotency key of 64 hex digits for a call to another system. It is the same for the
    /// same `step` in every attempt at this request, and differs from every other.
    ///
    /// Fails before the first checkpoint, when a crash would still forget it.
    pub fn derive_key(&self, step: &str) -> Result<String, Status> {
        let id = self.lease("derive_key")?.fence.id;
        Ok(hex::encode(Sha256::new().chain_update(id).chain_update(step).finalize()))
    }

    /// Ends this attempt as *not finished*: return the status that this gives back.
    ///
    /// The status is not recorded, whatever its code, and writes since the last checkpoint are
    /// undone. A retry resumes the work at once; without one, recovery does after `look_again`.
    #[must_use = "return this status from the handler"]
    pub fn suspend(&mut self, look_again: Duration, status: impl Into<Status>) -> Status {
        self.0.look_again = Some(look_again.min(CENTURY));
        status.into()
    }

    /// How long to leave an unfinished request alone if there is no better estimate. It doubles
    /// with each attempt, from a thirtieth of the lease to ten leases.
    pub fn backoff(&self) -> Duration {
        self.0.backoff()
    }

    /// What an operator has said through [`resolve`](crate::resolve), if anything.
    pub fn verdict(&self) -> Option<Verdict> {
        self.0.lease.as_ref()?.verdict
    }

    fn lease(&self, method: &str) -> Result<&Lease, Status> {
        let lease = self.0.lease.as_ref().filter(|_| !self.0.in_doubt);
        lease.ok_or_else(|| internal(&format!("Claim::{method} needs a checkpoint that succeeded")))
    }
}

/// Carries the work to the handler and back, in extensions that must be `Clone`.
#[derive(Clone)]
pub(crate) struct Slot(Arc<Mutex<Work>>);

impl Slot {
    pub fn new(work: Work) -> Self {
        Self(Arc::new(Mutex::new(work)))
    }

    /// `None` if the handler has not let go of its claim.
    pub fn take_back(self) -> Option<OwnedMutexGuard<Work>> {
        self.0.try_lock_owned().ok()
    }
}

/// One attempt at a request: an open transaction, a lease, or both.
pub(crate) struct Work {
    core: Arc<Core>,
    pub call: Arc<Call>,
    /// Whether the handler has taken its claim.
    pub taken: bool,
    transaction: Option<PgTransaction<'static>>,
    lease: Option<Lease>,
    /// Tells the renewal, which runs beside the handler, that there is a lease.
    renewing: Arc<OnceLock<Fence>>,
    look_again: Option<Duration>,
    /// A checkpoint failed or was cancelled. Writes that the handler counts on may be gone, so
    /// this attempt may not commit anything more.
    in_doubt: bool,
}

impl Work {
    pub fn claimed(core: Arc<Core>, call: Arc<Call>, transaction: PgTransaction<'static>) -> Self {
        Self { transaction: Some(transaction), ..Self::new(core, call) }
    }

    pub fn leased(core: Arc<Core>, call: Arc<Call>, lease: Lease) -> Self {
        Self { renewing: Arc::new(lease.fence.into()), lease: Some(lease), ..Self::new(core, call) }
    }

    fn new(core: Arc<Core>, call: Arc<Call>) -> Self {
        let renewing = Arc::default();
        Self {
            core,
            call,
            taken: false,
            transaction: None,
            lease: None,
            renewing,
            look_again: None,
            in_doubt: false,
        }
    }

    pub fn is_leased(&self) -> bool {
        self.lease.is_some()
    }

    pub fn is_suspended(&self) -> bool {
        self.look_again.is_some()
    }

    /// Renews the lease, once there is one, for as long as the future is polled.
    pub fn keep_renewing(&self) -> impl Future<Output = Infallible> + use<> {
        let (core, call, fence) = (self.core.clone(), self.call.clone(), self.renewing.clone());
        async move {
            loop {
                tokio::time::sleep(core.settings.lease / 3).await;
                if let Some(&fence) = fence.get()
                    && let Err(error) = lease::renew(&core, &call.key, fence).await
                {
                    tracing::warn!(%error, "could not renew a lease");
                }
            }
        }
    }

    async fn transaction(&mut self) -> Result<&mut PgConnection, Status> {
        let transaction = self.take_transaction().await?;
        Ok(self.transaction.insert(transaction))
    }

    async fn take_transaction(&mut self) -> Result<PgTransaction<'static>, Status> {
        match (self.transaction.take(), &self.lease) {
            (Some(transaction), _) if !self.in_doubt => Ok(transaction),
            (None, Some(lease)) if !self.in_doubt => {
                let mut transaction = self.core.begin().await.map_err(database_error)?;
                let held = lease::fence(&mut transaction, &self.call.key, lease.fence).await;
                held.map_err(database_error)?.then_some(transaction).ok_or_else(in_progress)
            }
            _ => Err(in_progress()),
        }
    }

    async fn checkpoint(&mut self, progress: Vec<u8>) -> Result<(), Status> {
        let mut transaction = self.take_transaction().await?;
        self.in_doubt = true;
        let first = self.lease.is_none();
        let lease = self.lease.get_or_insert_with(Lease::new);
        self.renewing.get_or_init(|| lease.fence);
        lease.progress = progress;
        let saving = async {
            lease::save(&self.core, &mut transaction, &self.call, lease).await?;
            if first {
                store::record(&mut transaction, &[(&self.call.key, None)]).await?;
            }
            self.core.commit(transaction).await
        };
        saving.await.map_err(database_error)?;
        self.in_doubt = false;
        Ok(())
    }

    /// Commits the last writes together with the outcome.
    pub async fn finish(&mut self, outcome: &Outcome) -> Result<(), Status> {
        let mut transaction = self.take_transaction().await?;
        let recording = async {
            if self.lease.is_some() {
                lease::remove(&mut transaction, &self.call.key).await?;
            }
            store::record(&mut transaction, &[(&self.call.key, Some(outcome))]).await?;
            self.core.commit(transaction).await
        };
        recording.await.map_err(database_error)
    }

    /// Undoes what is not committed and gives up the lease, if any. Failing at either is harmless:
    /// a broken connection rolls back, and a lease runs out.
    pub async fn abandon(&mut self, cause: Status) -> Status {
        if let Some(transaction) = self.transaction.take() {
            transaction.rollback().await.ok();
        }
        if let Some(lease) = &self.lease {
            let look_again = self.look_again.unwrap_or_else(|| self.backoff());
            lease::release(&self.core, &self.call.key, lease, look_again, &cause).await.ok();
        }
        cause
    }

    fn backoff(&self) -> Duration {
        let lease = self.core.settings.lease;
        let attempt = self.lease.as_ref().map_or(1, |lease| lease.fence.attempt);
        let doubled = lease / 30 * (1 << (attempt - 1).min(9));
        doubled.min(lease * 10).mul_f64(0.75 + fastrand::f64() / 4.0)
    }
}
