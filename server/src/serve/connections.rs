//! Bounds how many connections are open, for how long, and how long an answer may stay unread.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex, Weak},
    time::Duration,
};

use onceward_support::lock;
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

/// The open connections.
pub struct Connections {
    limit: usize,
    open: Vec<Weak<Connection>>,
}

impl Connections {
    pub fn new(limit: usize) -> Self {
        Self { limit, open: Vec::new() }
    }

    /// Whether a new connection would have to replace another.
    pub fn is_full(&mut self) -> bool {
        if self.open.len() >= self.limit {
            self.open.retain(|connection| connection.strong_count() > 0);
        }
        self.open.len() >= self.limit
    }

    /// At the limit, this closes the connection that has been idle longest. It fails if none is.
    pub fn add(&mut self) -> Option<Arc<Connection>> {
        if self.is_full() {
            let idle = self.open.iter().enumerate().filter_map(|(index, connection)| {
                Some((lock(&connection.upgrade()?.state).idle_since()?, index))
            });
            let (_, index) = idle.min()?;
            if let Some(idle) = self.open.swap_remove(index).upgrade() {
                idle.evicted.cancel();
            }
        }
        let state = State { calls: 0, last_call: Instant::now(), unsent: BTreeMap::new(), ids: 0 };
        let connection = Arc::new(Connection { state: state.into(), evicted: Default::default() });
        self.open.push(Arc::downgrade(&connection));
        Some(connection)
    }
}

/// What one connection is doing. Health and reflection do not count as calls.
pub struct Connection {
    state: Mutex<State>,
    pub evicted: CancellationToken,
}

struct State {
    calls: usize,
    last_call: Instant,
    /// When each answer that is still in memory became ready, oldest first.
    unsent: BTreeMap<u64, Instant>,
    ids: u64,
}

impl State {
    fn idle_since(&self) -> Option<Instant> {
        (self.calls == 0).then_some(self.last_call)
    }
}

impl Connection {
    pub fn start_call(self: &Arc<Self>) -> ActiveCall {
        lock(&self.state).calls += 1;
        ActiveCall(self.clone())
    }

    /// Waits until an answer has been unsent for `limit`.
    pub async fn until_stalled(&self, limit: Duration) {
        self.until_older(limit, |state| state.unsent.values().next().copied()).await;
    }

    /// Waits until there has been no call for `limit`, counting from now at the earliest.
    pub async fn until_idle(&self, limit: Duration) {
        sleep(limit).await;
        self.until_older(limit, State::idle_since).await;
    }

    async fn until_older(&self, limit: Duration, since: impl Fn(&State) -> Option<Instant>) {
        loop {
            let age = since(&lock(&self.state)).map_or(Duration::ZERO, |since| since.elapsed());
            if age >= limit {
                return;
            }
            sleep(limit - age).await;
        }
    }
}

/// Keeps its connection from counting as idle.
pub struct ActiveCall(Arc<Connection>);

impl ActiveCall {
    pub fn start_sending(&self) -> Unsent {
        let mut state = lock(&self.0.state);
        state.ids += 1;
        let id = state.ids;
        state.unsent.insert(id, Instant::now());
        Unsent(self.0.clone(), id)
    }
}

impl Drop for ActiveCall {
    fn drop(&mut self) {
        let mut state = lock(&self.0.state);
        state.calls -= 1;
        state.last_call = Instant::now();
    }
}

/// Times an answer until it is dropped.
pub struct Unsent(Arc<Connection>, u64);

impl Drop for Unsent {
    fn drop(&mut self) {
        lock(&self.0.state).unsent.remove(&self.1);
    }
}
