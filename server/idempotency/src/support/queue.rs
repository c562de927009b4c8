//! Gathers the items that are waiting into batches. None waits for a batch to fill.
//!
//! Callers who are answered together come back together. Left alone, they settle into one huge
//! batch that keeps the database and the network busy in turn, with tiny ones in the other lanes
//! that each pay a batch's whole overhead. So the queue keeps its batches about equal: a lane takes
//! only its share of the items in circulation, and no lane starts beside a larger batch.

use std::{
    collections::VecDeque,
    pin::pin,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use super::lock;

/// Fewer items than this are not worth dividing.
const SMALLEST_SHARE: usize = 12;
/// A batch that has taken this long may be stuck, and holds no other lane back.
const OVERDUE: Duration = Duration::from_millis(50);

/// A queue that a bounded number of lanes drain. A batch is what arrived while the lanes were busy,
/// so an item that arrives alone waits for nobody.
pub struct Queue<T>(Arc<Mutex<State<T>>>);

struct State<T> {
    waiting: VecDeque<T>,
    /// `None` for a lane that is closed.
    lanes: Vec<Option<Batch>>,
}

#[derive(Clone, Copy)]
struct Batch {
    /// Zero until the lane has taken its items.
    size: usize,
    start: Instant,
}

impl<T> State<T> {
    /// Opens a closed lane, unless what is waiting is better left to those that are open.
    fn open(&mut self, lane: usize) -> bool {
        let waiting = self.waiting.len();
        let is_matched =
            |batch: &Batch| (1..=waiting).contains(&batch.size) || batch.start.elapsed() >= OVERDUE;
        if waiting > 0 && self.lanes.iter().flatten().all(is_matched) {
            self.lanes[lane] = Some(Batch { size: 0, start: Instant::now() });
        }
        self.lanes[lane].is_some()
    }
}

impl<T> Queue<T> {
    /// A queue with at most `lanes` batches in flight.
    pub fn new(lanes: usize) -> Self {
        Self(Arc::new(Mutex::new(State { waiting: VecDeque::new(), lanes: vec![None; lanes] })))
    }

    /// Adds an item. If that opens a lane, the caller must run it, in a task of its own.
    #[must_use]
    pub fn push(&self, item: T) -> Option<Lane<T>> {
        let mut state = lock(&self.0);
        state.waiting.push_back(item);
        Lane::open(&self.0, &mut state)
    }
}

/// The right and the duty to take batches from a [`Queue`] for as long as it has work.
pub struct Lane<T> {
    state: Arc<Mutex<State<T>>>,
    /// `None` once the lane has closed.
    index: Option<usize>,
    /// The size of its last batch, whose callers are likely to return.
    answered: usize,
}

impl<T> Lane<T> {
    fn open(shared: &Arc<Mutex<State<T>>>, state: &mut State<T>) -> Option<Self> {
        let index = state.lanes.iter().position(Option::is_none)?;
        state.open(index).then(|| Self { state: shared.clone(), index: Some(index), answered: 0 })
    }

    /// Awaits this lane's batch. If it becomes overdue, `start` gets a lane for the items that it
    /// was holding back, and must run it as one from [`Queue::push`].
    pub async fn attend<F: Future>(&self, batch: F, start: impl FnOnce(Self)) -> F::Output {
        let mut batch = pin!(batch);
        if let Ok(output) = tokio::time::timeout(OVERDUE, &mut batch).await {
            return output;
        }
        let relief = Self::open(&self.state, &mut lock(&self.state));
        if let Some(lane) = relief {
            start(lane);
        }
        batch.await
    }

    /// Ends the last batch, and says whether to take another. If not, the lane closes in the same
    /// step, so that no item can arrive unseen in between. The last open lane leaves nothing behind.
    pub fn has_work(&mut self) -> bool {
        let mut state = lock(&self.state);
        let Some(index) = self.index else { return false };
        self.answered = state.lanes[index].take().map_or(0, |batch| batch.size);
        self.index = state.open(index).then_some(index);
        self.index.is_some()
    }

    /// Takes the oldest item, if any, and more up to this lane's share and a weight of `budget`.
    pub fn take(&self, budget: usize, weigh: impl Fn(&T) -> usize) -> Vec<T> {
        let State { waiting, lanes } = &mut *lock(&self.state);
        let running: usize = lanes.iter().flatten().map(|batch| batch.size).sum();
        let share = (waiting.len() + running + self.answered).div_ceil(lanes.len());
        let mut total = 0;
        let fitting = waiting.iter().take(share.max(SMALLEST_SHARE)).take_while(|item| {
            total += weigh(item);
            total <= budget
        });
        let size = fitting.count().max(1).min(waiting.len());
        if let Some(batch) = self.index.and_then(|index| lanes[index].as_mut()) {
            batch.size = size;
        }
        waiting.drain(..size).collect()
    }

    /// Takes everything, for work whose cost does not depend on how many are waiting.
    pub fn take_all(&self) -> VecDeque<T> {
        std::mem::take(&mut lock(&self.state).waiting)
    }
}

impl<T> Drop for Lane<T> {
    /// A lane that dies drops what is waiting too, since nothing else may come to take it.
    fn drop(&mut self) {
        if let Some(index) = self.index {
            let mut state = lock(&self.state);
            state.lanes[index] = None;
            let stranded = std::mem::take(&mut state.waiting);
            drop(state);
            drop(stranded);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn take(lane: &Lane<usize>) -> Vec<usize> {
        lane.take(usize::MAX, |_| 0)
    }

    /// A queue whose first lane has taken `size` items, and is not overdue however slow the test.
    fn busy(size: usize) -> (Queue<usize>, Lane<usize>) {
        let queue = Queue::new(2);
        let lane = queue.push(0).unwrap();
        move_starts(&queue, |start| start + Duration::from_secs(600));
        assert!((1..size).all(|item| queue.push(item).is_none()));
        assert_eq!(take(&lane).len(), size);
        (queue, lane)
    }

    fn move_starts(queue: &Queue<usize>, change: impl Fn(Instant) -> Instant) {
        lock(&queue.0).lanes.iter_mut().flatten().for_each(|b| b.start = change(b.start));
    }

    #[test]
    fn a_second_lane_opens_for_as_many_items_as_the_first_has() {
        let (queue, _first) = busy(3);
        assert!(queue.push(3).is_none() && queue.push(4).is_none());
        assert_eq!(take(&queue.push(5).unwrap()), [3, 4, 5]);
    }

    #[test]
    fn an_overdue_batch_holds_nobody_back() {
        let (queue, _stuck) = busy(10);
        move_starts(&queue, |_| Instant::now() - 2 * OVERDUE);
        assert_eq!(take(&queue.push(10).unwrap()), [10]);
    }

    #[tokio::test]
    async fn items_behind_a_batch_that_gets_stuck_need_no_later_arrival() {
        let (queue, stuck) = busy(10);
        assert!(queue.push(10).is_none());
        move_starts(&queue, |_| Instant::now());

        let (start, started) = tokio::sync::oneshot::channel();
        let relief = stuck.attend(started, |lane| drop(start.send(lane)));
        let relief = tokio::time::timeout(Duration::from_secs(30), relief).await;

        assert_eq!(take(&relief.unwrap().unwrap()), [10]);
    }

    #[test]
    fn a_lane_takes_half_of_the_items_in_circulation() {
        let (queue, mut first) = busy(10);
        let second = Vec::from_iter((10..64).filter_map(|item| queue.push(item))).remove(0);
        assert_eq!(take(&second), Vec::from_iter(10..42));
        move_starts(&queue, |start| start + Duration::from_secs(600));
        assert!(!first.has_work(), "22 items do not start beside 32");
    }

    #[test]
    fn every_item_is_taken_once_and_in_order_whatever_the_lanes_do() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let queue = Queue::new(random.usize(1..4));
            let (mut lanes, mut taken, mut pushed) = (Vec::new(), Vec::new(), 0);
            while pushed < 300 || !lanes.is_empty() {
                if pushed < 300 && (lanes.is_empty() || random.usize(..8) > 0) {
                    lanes.extend(queue.push(pushed));
                    pushed += 1;
                } else {
                    let mut lane = lanes.swap_remove(random.usize(..lanes.len()));
                    taken.extend(lane.take(random.usize(..40), |_| 1));
                    lanes.extend(lane.has_work().then_some(lane));
                }
            }
            assert_eq!(taken, Vec::from_iter(0..300), "seed {seed}");
        }
    }
}
