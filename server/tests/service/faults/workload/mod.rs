//! Chooses the writes. Each caller goes through one scenario after another.

mod blog;
mod shop;

use std::sync::{Arc, atomic::AtomicI64};

use fastrand::Rng;
use futures_util::future::join_all;
use tokio::{sync::Semaphore, task::JoinSet};

pub use self::shop::basket;
use super::{
    callers::{Callers, Manner},
    history::Operation,
    outside::Dashboard,
    write::{PRIVATE, Write},
};
use crate::harness::eventually;

const MANNERS: [(Manner, u32); 6] = [
    (Manner::Retried, 88),
    (Manner::Duplicated, 3),
    (Manner::Hedged, 3),
    (Manner::Delayed, 3),
    (Manner::Abandoned, 1),
    (Manner::Settled, 2),
];

/// Writes that take several transactions have the most ways to go wrong, so their callers behave
/// worst.
const WORST_MANNERS: [(Manner, u32); 6] = [
    (Manner::Retried, 4),
    (Manner::Duplicated, 1),
    (Manner::Hedged, 2),
    (Manner::Delayed, 1),
    (Manner::Abandoned, 1),
    (Manner::Settled, 1),
];

#[derive(Clone, Copy)]
enum Scenario {
    View,
    Post,
    Upsert,
    Edits,
    Purge,
    StockChange,
    PriceChange,
    /// An order that is left to expire.
    Order,
    Cancellation,
    Purchase,
    Erasure,
}

/// Each scenario's weight in the mixes, `EVEN` and `BUSY_SITE`. A purge or an erasure reads every key.
const WEIGHTS: [(Scenario, [u32; 2]); 11] = [
    (Scenario::View, [15, 25_000]),
    (Scenario::Post, [8, 10_000]),
    (Scenario::Upsert, [8, 10_000]),
    (Scenario::Edits, [8, 1_200]),
    (Scenario::Purge, [1, 3]),
    (Scenario::StockChange, [4, 800]),
    (Scenario::PriceChange, [6, 150]),
    (Scenario::Order, [25, 46_000]),
    (Scenario::Cancellation, [5, 1_000]),
    (Scenario::Purchase, [19, 1_400]),
    (Scenario::Erasure, [1, 3]),
];

/// How often each scenario comes up.
#[derive(Clone, Copy)]
pub struct Mix(usize);

impl Mix {
    /// Has enough of everything in a thousand operations.
    pub const EVEN: Self = Self(0);
    /// Mostly the writes that form groups.
    pub const BUSY_SITE: Self = Self(1);
}

pub fn pick<T: Copy>(rng: &mut Rng, weighted: &[(T, u32)]) -> T {
    let mut left = rng.u32(..weighted.iter().map(|choice| choice.1).sum::<u32>());
    let is_it = |choice: &&(T, u32)| left.checked_sub(choice.1).map(|rest| left = rest).is_none();
    weighted.iter().find(is_it).unwrap().0
}

/// Callers that start as many operations as they are allowed, and no more.
pub struct Workload {
    shared: Arc<Shared>,
    tasks: JoinSet<()>,
}

struct Shared {
    callers: Arc<Callers>,
    dashboard: Dashboard,
    allowance: Semaphore,
    /// The ids of the posts that are viewed.
    posts: Vec<String>,
    next_price: AtomicI64,
}

impl Workload {
    /// Makes the products and the posts that are viewed, and starts `count` callers.
    pub async fn start(
        callers: &Arc<Callers>,
        dashboard: Dashboard,
        mix: Mix,
        count: usize,
        rng: &mut Rng,
    ) -> Self {
        let shared = Arc::new(Shared {
            callers: callers.clone(),
            dashboard,
            allowance: Semaphore::new(0),
            posts: blog::set_up(callers, rng).await,
            next_price: shop::FIRST_PRICE.into(),
        });
        shared.set_up_shop(rng).await;

        let weights = WEIGHTS.map(|(scenario, weights)| (scenario, weights[mix.0]));
        let caller = |number: usize| {
            let (shared, mut rng) = (shared.clone(), rng.fork());
            // So that even the rarest scenario comes up a few times.
            let mut first =
                WEIGHTS.iter().cycle().take(3 * WEIGHTS.len()).nth(number).map(|it| it.0);
            async move {
                while !shared.allowance.is_closed() {
                    let scenario = first.take().unwrap_or_else(|| pick(&mut rng, &weights));
                    shared.play(scenario, &mut rng).await;
                }
            }
        };
        Self { tasks: (0..count).map(caller).collect(), shared }
    }

    pub fn allow(&self, operations: usize) {
        self.shared.allowance.add_permits(operations);
    }

    /// Waits until all but `left` of the operations allowed have started.
    pub async fn until_left(&self, left: usize) {
        let allowance = &self.shared.allowance;
        while let before = allowance.available_permits()
            && before > left
        {
            let has_moved = async || allowance.available_permits() < before;
            eventually("the workload makes progress", has_moved).await;
        }
    }

    pub async fn finish(self) {
        self.until_left(0).await;
        self.shared.allowance.close();
        self.tasks.join_all().await;
        self.shared.callers.finish().await;
    }
}

impl Shared {
    /// Stops short if it runs out of allowance, or if a step leaves nothing to go on with.
    async fn play(&self, scenario: Scenario, rng: &mut Rng) -> Option<()> {
        let write = match scenario {
            Scenario::View => Write::RecordView { post: rng.choice(&self.posts)?.clone() },
            Scenario::Post => blog::post(rng),
            Scenario::Upsert => blog::upsert(rng),
            Scenario::Edits => return Box::pin(self.edit(rng)).await,
            Scenario::Purge => return Box::pin(self.purge(rng)).await,
            Scenario::StockChange => shop::stock_change(rng),
            Scenario::PriceChange => self.price_change(rng),
            Scenario::Order => basket(rng),
            Scenario::Cancellation => Write::CancelOrder { order: self.place(rng).await?.id },
            Scenario::Purchase => return Box::pin(self.purchase(rng)).await,
            Scenario::Erasure => return Box::pin(self.erase(rng)).await,
        };
        self.perform(write, rng.fork()).await.map(drop)
    }

    /// Sends the writes at once, each under its own key, and returns those that were acknowledged.
    async fn race(&self, writes: Vec<Write>, rng: &mut Rng) -> Vec<Arc<Operation>> {
        let racing = writes.into_iter().map(|write| self.perform(write, rng.fork()));
        join_all(racing).await.into_iter().flatten().filter(|it| it.is_done()).collect()
    }

    async fn perform(&self, write: Write, mut rng: Rng) -> Option<Arc<Operation>> {
        let manners = match write {
            Write::PayOrder { .. }
            | Write::RefundOrder { .. }
            | Write::PurgePost { .. }
            | Write::EraseCustomer { .. } => &WORST_MANNERS,
            _ => &MANNERS,
        };
        self.perform_as(pick(&mut rng, manners), write, &mut rng).await
    }

    async fn perform_as(
        &self,
        manner: Manner,
        write: Write,
        rng: &mut Rng,
    ) -> Option<Arc<Operation>> {
        self.allowance.acquire().await.ok()?.forget();
        Some(self.callers.perform(write, manner, rng).await)
    }
}

/// A slug or a customer id that the database can be searched for.
fn private_name(rng: &mut Rng) -> String {
    format!("{PRIVATE}{:012}", rng.u64(..10_u64.pow(12)))
}
