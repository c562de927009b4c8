//! What a handler holds while it works.

use std::{
    marker::PhantomData,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use prost::Message;
use sqlx::PgConnection;
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::{core::Core, settings::CENTURY, work::Work};
use crate::{error::Error, lease::Verdict, reasons::internal, store::leases::Lease};

/// A handler's hold on its request's idempotency key, and on the transaction that claimed it.
///
/// Whatever the handler writes through [`transaction`](Self::transaction) commits together with
/// its response, or not at all. The engine commits; the handler never does, and never writes on
/// another connection.
///
/// Work that leaves the database calls [`checkpoint`](Self::checkpoint) first. The crate's
/// documentation describes how such a handler resumes and ends.
///
/// `E` is the error that its methods return. The `Claim` at the crate's root is this type with
/// tonic's `Status`.
pub struct Claim<E = Error>(OwnedMutexGuard<Work>, PhantomData<fn() -> E>);

impl<E: From<Error>> Claim<E> {
    /// Who sent the request. Use this rather than headers, which a recovered request lacks.
    pub fn caller(&self) -> &str {
        &self.0.first().key.caller
    }

    /// The transaction that holds the key.
    ///
    /// After a checkpoint this begins a new one, which first checks that the lease is still ours.
    /// If another worker has taken over, it fails with `REQUEST_IN_PROGRESS`.
    ///
    /// The [builder](super::Builder) sets its isolation level, its lock timeout and a hook for its
    /// start. PostgreSQL ends it once it has been idle for 10 seconds, and a `COMMIT` sent in it
    /// fails. To go on after a statement that fails, run that statement in a savepoint:
    /// [`sqlx::Connection::begin`] makes one.
    pub async fn transaction(&mut self) -> Result<&mut PgConnection, E> {
        Ok(self.0.transaction().await?)
    }

    /// Commits the work so far with `progress`, and holds the key by a lease from here on.
    ///
    /// No connection or lock is held until the next call of [`transaction`](Self::transaction).
    /// If this attempt does not finish, the handler runs again and finds
    /// [`progress`](Self::progress). That may be under a later release, so keep its type
    /// compatible as you would any stored protobuf message.
    ///
    /// ```
    /// use onceward_idempotency::{Error, engine::Claim};
    /// # async fn charge(_key: &str, _order: i64) -> Result<(), Error> { Ok(()) }
    ///
    /// async fn pay(claim: &mut Claim, order: i64) -> Result<(), Error> {
    ///     let mark = |state: &'static str| {
    ///         sqlx::query("UPDATE orders SET state = $2 WHERE id = $1").bind(order).bind(state)
    ///     };
    ///     if claim.progress::<()>()?.is_none() {
    ///         mark("paying").execute(claim.transaction().await?).await?;
    ///         claim.checkpoint(&()).await?;
    ///     }
    ///     // Any number of attempts may get here, and all send the same key.
    ///     charge(&claim.derive_key("charge")?, order).await?;
    ///     mark("paid").execute(claim.transaction().await?).await?;
    ///     Ok(())
    /// }
    /// ```
    pub async fn checkpoint(&mut self, progress: &impl Message) -> Result<(), E> {
        Ok(self.0.checkpoint(progress.encode_to_vec()).await?)
    }

    /// What the last checkpoint recorded, or `None` if there has been none.
    pub fn progress<P: Message + Default>(&self) -> Result<Option<P>, E> {
        let progress = self.read_lease().map(|lease| P::decode(&*lease.progress));
        Ok(progress
            .transpose()
            .map_err(|_| internal("a checkpoint does not decode as this type"))?)
    }

    /// Confirms that the lease is still ours and extends it in full, committing the work so far.
    ///
    /// The engine renews a lease by itself. Call this just before an outside call that a worker
    /// must not make once it has been replaced.
    pub async fn renew(&mut self) -> Result<(), E> {
        let progress = self.lease("renew")?.progress.clone();
        Ok(self.0.checkpoint(progress).await?)
    }

    /// An idempotency key of 64 hex digits for a call to another system. It is the same for the
    /// same `step` in every attempt at this request, and differs from every other.
    ///
    /// Fails before the first checkpoint, when a crash would still forget it.
    pub fn derive_key(&self, step: &str) -> Result<String, E> {
        Ok(self.lease("derive_key")?.derive_key(step))
    }

    /// Ends this attempt as *not finished*: return the error that this gives back.
    ///
    /// The error is not recorded, whatever its code, and writes since the last checkpoint are
    /// undone. A retry resumes the work at once; without one, recovery does after `look_again`.
    #[must_use = "return this error from the handler"]
    pub fn suspend(&mut self, look_again: Duration, error: impl Into<E>) -> E {
        self.0.look_again = Some(look_again.min(CENTURY));
        error.into()
    }

    /// How long to leave an unfinished request alone if there is no better estimate. It doubles
    /// with each attempt, from a thirtieth of the lease to ten leases.
    pub fn backoff(&self) -> Duration {
        self.0.core.leases.backoff(self.0.lease.as_ref())
    }

    /// What an operator has said through [`resolve`](crate::resolve), if anything.
    pub fn verdict(&self) -> Option<Verdict> {
        self.read_lease()?.verdict()
    }

    /// Whether the operator used [`force`](crate::force), and wants the verdict followed even if
    /// the other system does not confirm it.
    pub fn is_verdict_forced(&self) -> bool {
        self.0.lease.as_ref().is_some_and(|lease| lease.forced)
    }

    pub(super) fn core(&self) -> Arc<Core> {
        self.0.core.clone()
    }

    fn read_lease(&self) -> Option<&Lease> {
        self.0.has_read_lease.store(true, Relaxed);
        self.0.lease.as_ref()
    }

    fn lease(&self, method: &str) -> Result<&Lease, Error> {
        let lease = self.read_lease().filter(|_| !self.0.is_in_doubt);
        lease.ok_or_else(|| internal(&format!("Claim::{method} needs a checkpoint that succeeded")))
    }
}

/// Carries the work to the handler and back, in extensions that must be `Clone`.
#[derive(Clone)]
pub(crate) struct Slot(Arc<Mutex<Work>>);

impl Slot {
    pub(super) fn new(work: Work) -> Self {
        Self(Arc::new(Mutex::new(work)))
    }

    pub fn claim(self) -> Result<Claim, Error> {
        Self::claim_from_request(Some(self))
    }

    /// The handler's claim, from the slot that a front end found in its request, if it found one.
    pub fn claim_from_request<E>(slot: Option<Self>) -> Result<Claim<E>, Error> {
        let mut work = slot.and_then(Self::into_work).ok_or_else(|| {
            internal(
                "a handler found no Claim: put IdempotencyLayer in front of it, do not mark it as \
                 a read, and take the claim once",
            )
        })?;
        work.has_taken_claim = true;
        Ok(Claim(work, PhantomData))
    }

    /// `None` while the handler has its claim.
    pub(super) fn into_work(self) -> Option<OwnedMutexGuard<Work>> {
        self.0.try_lock_owned().ok()
    }
}
