//! Gathers the items that are waiting into batches, with no timer.

use std::{
    collections::VecDeque,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

/// A queue that a bounded number of lanes drain. A batch is whatever arrived while the lanes were
/// busy, so an item that arrives alone waits for nobody.
pub struct Queue<T>(Arc<Mutex<State<T>>>);

struct State<T> {
    waiting: VecDeque<T>,
    free_lanes: usize,
}

impl<T> Queue<T> {
    /// A queue with at most `lanes` batches in flight.
    pub fn new(lanes: usize) -> Self {
        Self(Arc::new(Mutex::new(State { waiting: VecDeque::new(), free_lanes: lanes })))
    }

    /// Adds an item. If that opens a lane, the caller must run it, in a task of its own.
    #[must_use]
    pub fn push(&self, item: T) -> Option<Lane<T>> {
        let mut state = lock(&self.0);
        state.waiting.push_back(item);
        state.free_lanes = state.free_lanes.checked_sub(1)?;
        Some(Lane { state: self.0.clone(), open: true })
    }
}

/// The right and the duty to take batches from a [`Queue`] until it is empty.
pub struct Lane<T> {
    state: Arc<Mutex<State<T>>>,
    open: bool,
}

impl<T> Lane<T> {
    /// Whether anything is waiting. If not, the lane closes in the same step, so that no item can
    /// arrive unseen in between.
    pub fn has_work(&mut self) -> bool {
        let mut state = lock(&self.state);
        if self.open && state.waiting.is_empty() {
            self.open = false;
            state.free_lanes += 1;
        }
        self.open
    }

    /// Takes the oldest item, if any, and as many more as keep the total weight within `budget`.
    pub fn take(&self, budget: usize, weigh: impl Fn(&T) -> usize) -> Vec<T> {
        let mut state = lock(&self.state);
        let mut total = 0;
        let fitting = state.waiting.iter().take_while(|item| {
            total += weigh(item);
            total <= budget
        });
        let count = fitting.count().max(1).min(state.waiting.len());
        state.waiting.drain(..count).collect()
    }
}

impl<T> Drop for Lane<T> {
    /// A lane that dies drops what is waiting too, since nothing else may come to take it.
    fn drop(&mut self) {
        if self.open {
            let mut state = lock(&self.state);
            state.free_lanes += 1;
            let stranded = std::mem::take(&mut state.waiting);
            drop(state);
            drop(stranded);
        }
    }
}

fn lock<T>(state: &Mutex<T>) -> MutexGuard<'_, T> {
    state.lock().unwrap_or_else(PoisonError::into_inner)
}
