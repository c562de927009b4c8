//! Checks tokens against a snapshot of the clients' table that is never more than seconds old.

use std::{
    collections::HashMap,
    sync::{Arc, PoisonError, RwLock, Weak},
    time::{Duration, Instant},
};

use http::{HeaderMap, header::AUTHORIZATION};
use onceward_idempotency::database_error;
use onceward_support::{Batch, Batcher, ConnectionCache};
use sqlx::PgPool;
use tokio::{
    sync::oneshot,
    time::{sleep, timeout},
};
use tokio_util::task::TaskTracker;
use tonic::Status;

use super::{Caller, Scope, token};
use crate::rpc::errors::{SCOPES_CHANGED, UNAUTHENTICATED};

/// A snapshot older than this is reloaded in the background.
const REFRESH_AFTER: Duration = Duration::from_secs(1);
/// A snapshot older than this admits nobody, which bounds how long a revoked token works.
const TRUST_FOR: Duration = Duration::from_secs(4);
/// However many unknown tokens arrive, they share one query in this time.
const BETWEEN_LOADS: Duration = Duration::from_millis(100);

/// A row for each token that works: a client's own, and those still in their grace period.
const CALLERS: &str = "
    SELECT id, scopes, unnest(token_hash || ARRAY(
        SELECT former.token_hash FROM former_tokens AS former
        WHERE client_id = id AND successor_hash = clients.token_hash AND expire_time > now()
    ))
    FROM clients WHERE revoke_time IS NULL";

type Waiter = oneshot::Sender<Result<(), Status>>;

pub struct Verifier {
    connections: ConnectionCache,
    snapshot: RwLock<Option<Snapshot>>,
    waiting: Batcher<Waiter>,
}

struct Snapshot {
    /// From before the query, so that the age is never understated.
    taken: Instant,
    refreshing: std::sync::Once,
    callers: HashMap<token::Hash, Arc<Caller>>,
}

impl Verifier {
    pub fn new(pool: PgPool) -> Arc<Self> {
        Arc::new_cyclic(|verifier: &Weak<Self>| {
            let verifier = verifier.clone();
            let load = move |batch| Self::load_for(verifier.clone(), batch);
            Self {
                connections: ConnectionCache::new(pool),
                snapshot: RwLock::default(),
                waiting: Batcher::new(1, TaskTracker::new(), load),
            }
        })
    }

    /// The caller, if no query is needed to tell.
    pub fn recognize(&self, headers: &HeaderMap) -> Option<Arc<Caller>> {
        self.look_up(&bearer_hash(headers)?)
    }

    pub async fn authenticate(&self, headers: &HeaderMap) -> Result<Arc<Caller>, Status> {
        let advice = "send `authorization: Bearer TOKEN`; `onceward client add` makes a token";
        self.verify(&bearer_hash(headers).ok_or_else(|| UNAUTHENTICATED.because(advice))?).await
    }

    /// Fails if the caller has lost its token or a scope since it was authenticated.
    pub async fn recheck(&self, caller: &Caller) -> Result<(), Status> {
        let current = self.verify(&caller.token_hash).await?;
        if caller.scopes.iter().all(|&scope| current.require(scope).is_ok()) {
            return Ok(());
        }
        // The call may not need that scope, which its next attempt will show.
        let error = SCOPES_CHANGED.because("this client's scopes have changed; call again");
        Err(error.retry_after(Duration::ZERO).into())
    }

    async fn verify(&self, hash: &token::Hash) -> Result<Arc<Caller>, Status> {
        if let Some(caller) = self.look_up(hash) {
            return Ok(caller);
        }
        // The token may be newer than the snapshot, so only a load that starts from now can refuse it.
        self.reload().await.unwrap_or_else(|_| Err(database_error(sqlx::Error::PoolClosed)))?;
        let unknown = || UNAUTHENTICATED.because("the token is unknown, rotated or revoked").into();
        self.look_up(hash).ok_or_else(unknown)
    }

    fn look_up(&self, hash: &token::Hash) -> Option<Arc<Caller>> {
        let snapshot = self.snapshot.read().unwrap_or_else(PoisonError::into_inner);
        let snapshot = snapshot.as_ref()?;
        let age = snapshot.taken.elapsed();
        if age > REFRESH_AFTER {
            snapshot.refreshing.call_once(|| drop(self.reload()));
        }
        snapshot.callers.get(hash).filter(|_| age < TRUST_FOR).cloned()
    }

    fn reload(&self) -> oneshot::Receiver<Result<(), Status>> {
        let (waiter, loaded) = oneshot::channel();
        self.waiting.push(waiter);
        loaded
    }

    async fn load_for(verifier: Weak<Self>, batch: Batch<Waiter>) {
        let waiters = batch.take_all();
        let Some(verifier) = verifier.upgrade() else { return };
        // A slower load would be too old to trust when it arrived.
        let loaded = timeout(TRUST_FOR - REFRESH_AFTER, verifier.load()).await;
        let loaded = loaded.unwrap_or(Err(sqlx::Error::PoolTimedOut)).map_err(database_error);
        for waiter in waiters {
            waiter.send(loaded.clone()).ok();
        }
        sleep(BETWEEN_LOADS).await;
    }

    async fn load(&self) -> sqlx::Result<()> {
        let taken = Instant::now();
        let rows: Vec<(i64, Vec<String>, token::Hash)> = sqlx::query_as(CALLERS)
            .fetch_all(&mut *self.connections.acquire_from_pool().await?)
            .await?;
        let callers = rows.into_iter().map(|(id, scopes, token_hash)| {
            // A scope that only a newer release knows grants nothing here.
            let scopes = scopes.iter().filter_map(|name| Scope::named(name)).collect();
            (token_hash, Arc::new(Caller { id, scopes, token_hash }))
        });
        let snapshot =
            Snapshot { taken, refreshing: std::sync::Once::new(), callers: callers.collect() };
        *self.snapshot.write().unwrap_or_else(PoisonError::into_inner) = Some(snapshot);
        Ok(())
    }
}

fn bearer_hash(headers: &HeaderMap) -> Option<token::Hash> {
    let (scheme, token) = headers.get(AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then(|| token::hash(token.trim()))
}
