//! What the sockets need to know about the calls on all connections.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    task::{Context, Poll, Waker},
};

use onceward_support::lock;

/// Admission sees a call only once its task runs. Without this limit, a burst of 180,000 calls on
/// 300 connections took 600 MB before the first was refused.
const MAX_UNSTARTED: usize = 128;

#[derive(Clone, Default)]
pub struct Traffic(Arc<Counts>);

#[derive(Default)]
struct Counts {
    calls: AtomicUsize,
    last_call_overlapped: AtomicBool,
    /// Calls that were read, and whose tasks have yet to run.
    unstarted: AtomicUsize,
    paused_readers: Mutex<Vec<Waker>>,
}

impl Traffic {
    /// Counts a call that was just read, until the result is dropped.
    pub fn arrive(&self) -> Arrival {
        self.0.last_call_overlapped.store(self.0.calls.fetch_add(1, SeqCst) > 0, SeqCst);
        self.0.unstarted.fetch_add(1, SeqCst);
        Arrival { counts: self.0.clone(), has_started: false }
    }

    /// Whether calls overlap. A caller who is alone gains nothing from coalescing.
    pub fn is_heavy(&self) -> bool {
        self.0.last_call_overlapped.load(SeqCst) || self.0.calls.load(SeqCst) > 0
    }

    /// Ready unless too many calls have yet to start.
    pub fn poll_may_read(&self, cx: &mut Context<'_>) -> Poll<()> {
        let may_read = || self.0.unstarted.load(SeqCst) < MAX_UNSTARTED;
        if may_read() {
            return Poll::Ready(());
        }
        lock(&self.0.paused_readers).push(cx.waker().clone());
        // The count may have fallen before the waker was there.
        if may_read() { Poll::Ready(()) } else { Poll::Pending }
    }
}

pub struct Arrival {
    counts: Arc<Counts>,
    has_started: bool,
}

impl Arrival {
    pub fn start(&mut self) {
        let was_unstarted = !std::mem::replace(&mut self.has_started, true);
        if was_unstarted && self.counts.unstarted.fetch_sub(1, SeqCst) == MAX_UNSTARTED / 2 {
            let readers = std::mem::take(&mut *lock(&self.counts.paused_readers));
            readers.into_iter().for_each(Waker::wake);
        }
    }
}

impl Drop for Arrival {
    fn drop(&mut self) {
        self.start();
        self.counts.calls.fetch_sub(1, SeqCst);
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;

    use super::*;

    #[tokio::test]
    async fn reading_pauses_while_too_many_calls_have_yet_to_start() {
        let traffic = Traffic::default();
        let mut calls = Vec::from_iter((0..MAX_UNSTARTED).map(|_| traffic.arrive()));
        let reader = tokio::spawn(poll_fn(move |cx| traffic.poll_may_read(cx)));
        tokio::task::yield_now().await;
        assert!(!reader.is_finished());

        calls.iter_mut().for_each(Arrival::start);
        reader.await.unwrap();
    }
}
