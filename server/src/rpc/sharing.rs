//! Lets concurrent reads share a query.
//!
//! A request only joins a query that starts after it arrived, so sharing makes nothing stale.

use std::{
    collections::{HashMap, hash_map::Entry},
    hash::Hash,
    panic::AssertUnwindSafe,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::{FutureExt, future::BoxFuture};
use onceward_support::{Batch, Batcher, lock};
use tokio::{sync::oneshot, time::timeout};
use tokio_util::task::TaskTracker;
use tonic::Status;
use tracing::{Instrument, Span};

use super::errors::{database_error, internal};

/// Longer than the statement timeout, so only a query whose connection hangs takes this long.
const GIVE_UP_AFTER: Duration = Duration::from_secs(20);

type Query<In, Out> = Arc<dyn Fn(In) -> BoxFuture<'static, sqlx::Result<Out>> + Send + Sync>;

struct Waiter<V> {
    answer: oneshot::Sender<Result<V, Status>>,
    span: Span,
}

/// Lookups of single rows, sent as one query for all the keys that are waiting.
pub struct Lookups<K, V>(Batcher<(K, Waiter<Option<V>>)>);

impl<K: Clone + Eq + Hash + Send + 'static, V: Clone + Send + 'static> Lookups<K, V> {
    const WORKERS: usize = 2;
    const MAX_KEYS: usize = 64;

    /// `query` answers each key that it finds. The others get `None`, or its error.
    pub fn new<F: Future<Output = sqlx::Result<()>> + Send + 'static>(
        query: impl Fn(Vec<K>, Waiting<K, V>) -> F + Send + Sync + 'static,
    ) -> Arc<Self> {
        let query: Query<_, _> = Arc::new(move |(keys, waiting)| query(keys, waiting).boxed());
        let look_up =
            move |batch: Batch<_>| Self::look_up(query.clone(), batch.take(Self::MAX_KEYS, |_| 1));
        Arc::new(Self(Batcher::new(Self::WORKERS, TaskTracker::new(), look_up)))
    }

    pub async fn get(&self, key: K) -> Result<Option<V>, Status> {
        wait(|waiter| self.0.push((key, waiter))).await
    }

    async fn look_up(
        query: Query<(Vec<K>, Waiting<K, V>), ()>,
        batch: Vec<(K, Waiter<Option<V>>)>,
    ) {
        let mut waiting = HashMap::<K, Vec<_>>::new();
        for (key, waiter) in batch.into_iter().filter(|(_, waiter)| !waiter.answer.is_closed()) {
            waiting.entry(key).or_default().push(waiter);
        }
        let Some(first) = waiting.values().flatten().next() else { return };
        let (span, keys) = (first.span.clone(), waiting.keys().cloned().collect());
        let waiting = Arc::new(Mutex::new(waiting));
        let result = run(query((keys, Waiting(waiting.clone()))), span).await;
        let rest = lock(&waiting).drain().flat_map(|(_, waiters)| waiters).collect();
        answer(rest, result.map(|()| None));
    }
}

/// The callers of one query. Each is answered as its row arrives, so that large rows do not pile up.
pub struct Waiting<K, V>(Arc<Mutex<WaitersByKey<K, V>>>);

type WaitersByKey<K, V> = HashMap<K, Vec<Waiter<Option<V>>>>;

impl<K: Eq + Hash, V: Clone> Waiting<K, V> {
    pub fn answer(&self, key: &K, value: V) {
        answer(lock(&self.0).remove(key).unwrap_or_default(), Ok(Some(value)));
    }
}

/// Listings. While one runs, identical ones gather and then share the next query.
pub struct Listings<K, V> {
    /// A key is present while its query runs.
    waiting: Mutex<HashMap<K, Vec<Waiter<V>>>>,
    query: Query<K, V>,
}

impl<K: Clone + Eq + Hash + Send + 'static, V: Clone + Send + 'static> Listings<K, V> {
    pub fn new<F: Future<Output = sqlx::Result<V>> + Send + 'static>(
        query: impl Fn(K) -> F + Send + Sync + 'static,
    ) -> Arc<Self> {
        let query: Query<_, _> = Arc::new(move |key| query(key).boxed());
        Arc::new(Self { waiting: Mutex::default(), query })
    }

    pub async fn get(self: &Arc<Self>, key: K) -> Result<V, Status> {
        wait(|waiter| match lock(&self.waiting).entry(key) {
            Entry::Occupied(entry) => entry.into_mut().push(waiter),
            Entry::Vacant(entry) => {
                tokio::spawn(self.clone().drain(entry.key().clone()));
                entry.insert(vec![waiter]);
            }
        })
        .await
    }

    async fn drain(self: Arc<Self>, key: K) {
        while let Some(waiters) = self.take(&key) {
            let result = run((self.query)(key.clone()), waiters[0].span.clone()).await;
            answer(waiters, result);
        }
    }

    /// Takes those still waiting for `key`, or forgets the key if there are none.
    fn take(&self, key: &K) -> Option<Vec<Waiter<V>>> {
        let mut waiting = lock(&self.waiting);
        let mut waiters = std::mem::take(waiting.get_mut(key)?);
        waiters.retain(|waiter| !waiter.answer.is_closed());
        if waiters.is_empty() {
            waiting.remove(key);
            return None;
        }
        Some(waiters)
    }
}

async fn wait<V>(enqueue: impl FnOnce(Waiter<V>)) -> Result<V, Status> {
    let (answer, answered) = oneshot::channel();
    enqueue(Waiter { answer, span: Span::current() });
    answered.await.unwrap_or_else(|_| Err(internal()))
}

/// Runs a query in the trace of one of those who share it.
async fn run<T>(query: BoxFuture<'static, sqlx::Result<T>>, span: Span) -> Result<T, Status> {
    let query = AssertUnwindSafe(query.instrument(span)).catch_unwind();
    match timeout(GIVE_UP_AFTER, query).await {
        Ok(Ok(result)) => result.map_err(database_error),
        Ok(Err(_panic)) => Err(internal()),
        Err(_) => Err(database_error(sqlx::Error::PoolTimedOut)),
    }
}

fn answer<V: Clone>(waiters: Vec<Waiter<V>>, result: Result<V, Status>) {
    let results = std::iter::repeat_n(result, waiters.len());
    for (waiter, result) in waiters.into_iter().zip(results) {
        waiter.answer.send(result).ok();
    }
}
