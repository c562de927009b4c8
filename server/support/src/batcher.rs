//! Gathers the items that are waiting into batches. None waits for a batch to fill.
//!
//! Callers who are answered together come back together. Left alone, they settle into one huge
//! batch that keeps the database and the network busy in turn, with tiny ones beside it that each
//! pay a batch's whole overhead. So batches are kept about equal: a worker takes only its share of
//! the items that are waiting, running or just answered, and no batch starts beside a larger one.

use std::{
    collections::VecDeque,
    pin::pin,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use futures_util::{FutureExt, future::BoxFuture};
use tokio_util::task::TaskTracker;

use crate::mutex::lock;

/// Fewer items than this are not worth dividing.
const SMALLEST_SHARE: usize = 12;
/// A batch that has taken this long may be stuck, and no longer keeps others from starting.
const OVERDUE: Duration = Duration::from_millis(50);

/// A queue, and a bounded number of workers that empty it. A batch is what arrived while the
/// workers were busy, so an item that arrives alone waits for nobody.
pub struct Batcher<T> {
    queue: Arc<Mutex<Queue<T>>>,
    run: Arc<dyn Fn(Batch<T>) -> BoxFuture<'static, ()> + Send + Sync>,
    tasks: TaskTracker,
}

impl<T> Clone for Batcher<T> {
    fn clone(&self) -> Self {
        Self { queue: self.queue.clone(), run: self.run.clone(), tasks: self.tasks.clone() }
    }
}

impl<T: Send + 'static> Batcher<T> {
    /// Calls `run` for each batch, at most `workers` at a time, in tasks that `tasks` tracks.
    pub fn new<F: Future<Output = ()> + Send + 'static>(
        workers: usize,
        tasks: TaskTracker,
        run: impl Fn(Batch<T>) -> F + Send + Sync + 'static,
    ) -> Self {
        Self { queue: Queue::new(workers), run: Arc::new(move |batch| run(batch).boxed()), tasks }
    }

    /// Adds an item. It is dropped if a worker panics while it waits.
    pub fn push(&self, item: T) {
        if let Some(worker) = Worker::push(&self.queue, [item]) {
            self.spawn(worker);
        }
    }

    /// Adds items that should share a batch.
    pub fn extend(&self, items: Vec<T>) {
        if let Some(worker) = Worker::push(&self.queue, items) {
            self.spawn(worker);
        }
    }

    fn spawn(&self, mut worker: Worker<T>) {
        let batcher = self.clone();
        self.tasks.spawn(async move {
            while let Some(batch) = worker.next_batch() {
                // A new task runs before those that are ready, whose items would each start a batch
                // of their own. Letting them go first gains a seventh with 16 callers.
                tokio::task::yield_now().await;
                let mut running = pin!((batcher.run)(batch));
                if tokio::time::timeout(OVERDUE, &mut running).await.is_err() {
                    if let Some(extra_worker) = Worker::push(&batcher.queue, []) {
                        batcher.spawn(extra_worker);
                    }
                    running.await;
                }
            }
        });
    }
}

/// One worker's turn at the queue. Take the items as late as possible, such as once there is a
/// connection, so that those which arrive meanwhile are included.
pub struct Batch<T> {
    queue: Arc<Mutex<Queue<T>>>,
    worker: usize,
    /// The size of this worker's last batch, whose callers are likely to return.
    answered: usize,
}

impl<T> Batch<T> {
    /// Takes the oldest item, if any, and more up to this worker's share and a weight of `budget`.
    pub fn take(self, budget: usize, weigh: impl Fn(&T) -> usize) -> Vec<T> {
        let Queue { waiting, workers } = &mut *lock(&self.queue);
        let running: usize = workers.iter().flatten().map(|batch| batch.size).sum();
        let share = (waiting.len() + running + self.answered).div_ceil(workers.len());
        let mut total = 0;
        let fitting = waiting.iter().take(share.max(SMALLEST_SHARE)).take_while(|item| {
            total += weigh(item);
            total <= budget
        });
        let size = fitting.count().max(1).min(waiting.len());
        if let Some(batch) = &mut workers[self.worker] {
            batch.size = size;
        }
        waiting.drain(..size).collect()
    }

    /// Takes everything, for work whose cost does not depend on how many are waiting.
    pub fn take_all(self) -> VecDeque<T> {
        std::mem::take(&mut lock(&self.queue).waiting)
    }
}

struct Queue<T> {
    waiting: VecDeque<T>,
    /// `None` for a worker that is stopped.
    workers: Vec<Option<Running>>,
}

#[derive(Clone, Copy)]
struct Running {
    /// Zero until the worker has taken its items.
    size: usize,
    start: Instant,
}

impl<T> Queue<T> {
    fn new(workers: usize) -> Arc<Mutex<Self>> {
        Arc::new(Mutex::new(Self { waiting: VecDeque::new(), workers: vec![None; workers] }))
    }

    /// Starts a stopped worker, unless what is waiting is better left to those that are running.
    fn start(&mut self, worker: usize) -> bool {
        let waiting = self.waiting.len();
        let allows_another = |batch: &Running| {
            (1..=waiting).contains(&batch.size) || batch.start.elapsed() >= OVERDUE
        };
        if waiting > 0 && self.workers.iter().flatten().all(allows_another) {
            self.workers[worker] = Some(Running { size: 0, start: Instant::now() });
        }
        self.workers[worker].is_some()
    }
}

/// A place among a queue's workers. Its holder must take batches for as long as it is given any.
struct Worker<T> {
    queue: Arc<Mutex<Queue<T>>>,
    /// `None` once it has stopped.
    index: Option<usize>,
}

impl<T> Worker<T> {
    /// Adds items, and returns a worker if the queue now needs another.
    fn push(shared: &Arc<Mutex<Queue<T>>>, items: impl IntoIterator<Item = T>) -> Option<Self> {
        let mut queue = lock(shared);
        queue.waiting.extend(items);
        let index = queue.workers.iter().position(Option::is_none)?;
        queue.start(index).then(|| Self { queue: shared.clone(), index: Some(index) })
    }

    /// Ends the last batch. If there is no next one, the worker stops in the same step, so that no
    /// item can arrive unseen in between. The last worker to stop leaves nothing waiting.
    fn next_batch(&mut self) -> Option<Batch<T>> {
        let mut queue = lock(&self.queue);
        let worker = self.index?;
        let answered = queue.workers[worker].take().map_or(0, |batch| batch.size);
        self.index = queue.start(worker).then_some(worker);
        self.index.map(|_| Batch { queue: self.queue.clone(), worker, answered })
    }
}

impl<T> Drop for Worker<T> {
    /// A worker that dies drops what is waiting too, since nothing else may come to take it.
    fn drop(&mut self) {
        if let Some(index) = self.index {
            let mut queue = lock(&self.queue);
            queue.workers[index] = None;
            let waiting = std::mem::take(&mut queue.waiting);
            drop(queue);
            drop(waiting);
        }
    }
}

#[cfg(test)]
mod tests {
    use tokio::sync::mpsc;

    use super::*;

    type Shared = Arc<Mutex<Queue<usize>>>;

    fn push(queue: &Shared, item: usize) -> Option<Worker<usize>> {
        Worker::push(queue, [item])
    }

    fn take(worker: &mut Worker<usize>) -> Vec<usize> {
        worker.next_batch().unwrap().take(usize::MAX, |_| 0)
    }

    /// A queue whose first worker has taken `size` items, and is not overdue however slow the test.
    fn busy(size: usize) -> (Shared, Worker<usize>) {
        let queue = Queue::new(2);
        let mut worker = Worker::push(&queue, 0..size).unwrap();
        assert_eq!(take(&mut worker).len(), size);
        move_starts(&queue, |start| start + Duration::from_secs(600));
        (queue, worker)
    }

    fn move_starts(queue: &Shared, change: impl Fn(Instant) -> Instant) {
        lock(queue).workers.iter_mut().flatten().for_each(|b| b.start = change(b.start));
    }

    #[test]
    fn a_second_worker_starts_for_as_many_items_as_the_first_has() {
        let (queue, _first) = busy(3);
        assert!(push(&queue, 3).is_none() && push(&queue, 4).is_none());
        assert_eq!(take(&mut push(&queue, 5).unwrap()), [3, 4, 5]);
    }

    #[test]
    fn an_overdue_batch_holds_nobody_back() {
        let (queue, _stuck) = busy(10);
        move_starts(&queue, |_| Instant::now() - 2 * OVERDUE);
        assert_eq!(take(&mut push(&queue, 10).unwrap()), [10]);
    }

    #[tokio::test]
    async fn items_behind_a_batch_that_gets_stuck_need_no_later_arrival() {
        let (report, mut batches) = mpsc::unbounded_channel();
        let batcher = Batcher::new(2, TaskTracker::new(), move |batch: Batch<usize>| {
            report.send(batch.take(usize::MAX, |_| 0)).unwrap();
            std::future::pending()
        });
        batcher.extend(Vec::from_iter(0..10));
        assert_eq!(batches.recv().await.unwrap().len(), 10);
        batcher.push(10);

        let next = tokio::time::timeout(Duration::from_secs(30), batches.recv()).await;
        assert_eq!(next.unwrap().unwrap(), [10]);
    }

    #[test]
    fn a_worker_takes_half_of_the_items_in_circulation() {
        let (queue, mut first) = busy(10);
        let mut second = Worker::push(&queue, 10..64).unwrap();
        assert_eq!(take(&mut second), Vec::from_iter(10..42));
        move_starts(&queue, |start| start + Duration::from_secs(600));
        assert!(first.next_batch().is_none(), "22 items do not start beside 32");
    }

    #[test]
    fn every_item_is_taken_once_and_in_order_whatever_the_workers_do() {
        for seed in 0..200 {
            let mut random = fastrand::Rng::with_seed(seed);
            let queue = Queue::new(random.usize(1..4));
            let (mut workers, mut taken, mut pushed) = (Vec::new(), Vec::new(), 0);
            while pushed < 300 || !workers.is_empty() {
                if pushed < 300 && (workers.is_empty() || random.usize(..8) > 0) {
                    workers.extend(push(&queue, pushed));
                    pushed += 1;
                } else {
                    let mut worker = workers.swap_remove(random.usize(..workers.len()));
                    if let Some(batch) = worker.next_batch() {
                        taken.extend(batch.take(random.usize(..40), |_| 1));
                        workers.push(worker);
                    }
                }
            }
            assert_eq!(taken, Vec::from_iter(0..300), "seed {seed}");
        }
    }
}
