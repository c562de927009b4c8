//! Finishes leased work that no caller came back for.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::future::BoxFuture;
use onceward_support::{Next, PollWindow, lock, repeat, trace};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tracing::Instrument;

use crate::store::leases::{Leases, Recovered};

const MAX_AT_ONCE: usize = 64;
const CORRECT_EVERY: Duration = Duration::from_secs(3);

/// Runs a stored request from its checkpoint.
pub(crate) type Resume = Arc<dyn Fn(Recovered) -> BoxFuture<'static, ()> + Send + Sync>;

/// The operations that this replica can resume, by name. It takes no other's leases.
pub(crate) struct Recovery {
    leases: Leases,
    operations: Mutex<HashMap<String, Resume>>,
    running: TaskTracker,
    tasks: TaskTracker,
    stop: CancellationToken,
}

impl Recovery {
    pub fn new(leases: Leases, tasks: TaskTracker, stop: CancellationToken) -> Arc<Self> {
        let (operations, running) = Default::default();
        Arc::new(Self { leases, operations, running, tasks, stop })
    }

    pub fn has(&self, operation: &str) -> bool {
        lock(&self.operations).contains_key(operation)
    }

    /// Adds operations. The first of all starts the worker.
    pub fn register(self: &Arc<Self>, more: Vec<(String, Resume)>) {
        let mut operations = lock(&self.operations);
        if operations.is_empty() && !more.is_empty() {
            self.tasks.spawn(self.clone().run());
        }
        operations.extend(more);
    }

    async fn run(self: Arc<Self>) {
        let window = PollWindow::default();
        let correct =
            || async { self.leases.correct_due_times().await.map(|()| Next::After(CORRECT_EVERY)) };
        tokio::join!(
            repeat("recovery", self.stop.clone(), || self.pass(&window)),
            repeat("correcting leases", self.stop.clone(), correct),
        );
        // The handlers hold the engine, which holds this.
        let handlers = std::mem::take(&mut *lock(&self.operations));
        drop(handlers);
    }

    async fn pass(&self, window: &PollWindow) -> sqlx::Result<Next> {
        let names = Vec::from_iter(lock(&self.operations).keys().cloned());
        let room = MAX_AT_ONCE - self.running.len();
        let poll = window.begin();
        let due = if room > 0 {
            self.leases.take_due(&names, room, poll.lookback()).await?
        } else {
            Vec::new()
        };
        let may_be_more = due.len() == room;
        if !may_be_more {
            poll.finish(None);
        }
        for recovered in due {
            let span =
                tracing::debug_span!(parent: None, "recovery", rpc.method = recovered.operation);
            trace::link(&span, recovered.traceparent.as_deref());
            let resume = lock(&self.operations)[&recovered.operation].clone();
            self.tasks.spawn(self.running.track_future(resume(recovered).instrument(span)));
        }
        let shortest = Duration::from_millis(20);
        let usual = (self.leases.duration / 10).clamp(shortest, Duration::from_secs(1));
        Ok(Next::After(if may_be_more { shortest } else { usual }))
    }
}
