//! Chooses the writes: posts, views, changes of stock, and orders with all that can befall them.

use std::sync::Arc;

use fastrand::Rng;
use futures_util::future::join_all;
use onceward_api::v1::{Order, Post};
use tokio::{sync::Semaphore, task::JoinSet};

use super::{
    callers::{Callers, Manner},
    history::{Operation, Write},
};
use crate::harness::eventually;

const POSTS: usize = 32;
const PRODUCTS: usize = 32;
/// The first few products keep running out.
const SCARCE: usize = 2;

const MANNERS: [(Manner, u32); 6] = [
    (Manner::Retried, 84),
    (Manner::Duplicated, 4),
    (Manner::Hedged, 4),
    (Manner::Delayed, 4),
    (Manner::Abandoned, 2),
    (Manner::Settled, 2),
];

/// Payments and refunds have the most ways to go wrong, so their callers behave worst.
const PAYING_MANNERS: [(Manner, u32); 6] = [
    (Manner::Retried, 4),
    (Manner::Duplicated, 1),
    (Manner::Hedged, 2),
    (Manner::Delayed, 1),
    (Manner::Abandoned, 1),
    (Manner::Settled, 1),
];

const CARDS: [(&str, u32); 4] = [
    ("pm_card_visa", 15),
    ("pm_card_chargeDeclined", 3),
    ("pm_card_authenticationRequired", 1),
    ("pm_unknown", 1),
];

#[derive(Clone, Copy)]
enum Story {
    View,
    Post,
    Restock,
    /// An order that is left to expire.
    Order,
    Cancellation,
    Purchase,
}

/// How often each story is told.
#[derive(Clone, Copy)]
pub struct Mix([(Story, u32); 6]);

impl Mix {
    pub const SHOP_HEAVY: Self = Self::of([400, 150, 50, 150, 70, 180]);
    pub const VIEW_HEAVY: Self = Self::of([860, 40, 5, 75, 8, 12]);

    const fn of([view, post, restock, order, cancellation, purchase]: [u32; 6]) -> Self {
        Self([
            (Story::View, view),
            (Story::Post, post),
            (Story::Restock, restock),
            (Story::Order, order),
            (Story::Cancellation, cancellation),
            (Story::Purchase, purchase),
        ])
    }
}

pub fn pick<T: Copy>(rng: &mut Rng, weighted: &[(T, u32)]) -> T {
    let mut left = rng.u32(..weighted.iter().map(|choice| choice.1).sum::<u32>());
    let is_it = |choice: &&(T, u32)| left.checked_sub(choice.1).map(|rest| left = rest).is_none();
    weighted.iter().find(is_it).unwrap().0
}

/// Callers that start as many operations as they are allowed, and no more.
pub struct Workload {
    stage: Arc<Stage>,
    tellers: JoinSet<()>,
}

struct Stage {
    callers: Arc<Callers>,
    allowance: Semaphore,
    posts: Vec<String>,
}

impl Workload {
    /// Makes the products and the posts that are viewed, and starts `tellers` callers.
    pub async fn start(callers: &Arc<Callers>, mix: Mix, tellers: usize, rng: &mut Rng) -> Self {
        let mut prepare = async |write| callers.perform(write, Manner::Retried, rng).await;
        let mut posts = Vec::new();
        for post in 0..POSTS {
            let created = prepare(Write::CreatePost { slug: format!("post-{post}") }).await;
            posts.push(created.response::<Post>().expect("no fault has struck yet").id);
        }
        for product in 0..PRODUCTS {
            prepare(Write::UpsertProduct { sku: sku(product), price: 100 + product as i64 }).await;
            let delta = if product < SCARCE { 3 } else { 1 << 40 };
            prepare(Write::AdjustStock { sku: sku(product), delta }).await;
        }

        let stage = Stage { callers: callers.clone(), allowance: Semaphore::new(0), posts };
        let stage = Arc::new(stage);
        let teller = |_| {
            let (stage, mut rng) = (stage.clone(), rng.fork());
            async move {
                while !stage.allowance.is_closed() {
                    stage.tell(pick(&mut rng, &mix.0), &mut rng).await;
                }
            }
        };
        Self { tellers: (0..tellers).map(teller).collect(), stage }
    }

    pub fn allow(&self, operations: usize) {
        self.stage.allowance.add_permits(operations);
    }

    /// Waits until all but `left` of the operations allowed have started.
    pub async fn until_left(&self, left: usize) {
        let allowance = &self.stage.allowance;
        while let before = allowance.available_permits()
            && before > left
        {
            let has_moved = async || allowance.available_permits() < before;
            eventually("the workload makes progress", has_moved).await;
        }
    }

    pub async fn finish(self) {
        self.until_left(0).await;
        self.stage.allowance.close();
        self.tellers.join_all().await;
        self.stage.callers.finish().await;
    }
}

impl Stage {
    /// Stops short if it runs out of allowance, or if a step leaves nothing to go on with.
    async fn tell(&self, story: Story, rng: &mut Rng) -> Option<()> {
        let write = match story {
            Story::View => Write::RecordView { post: rng.choice(&self.posts)?.clone() },
            Story::Post => {
                let number = if rng.u8(..20) == 0 { rng.usize(..2 * POSTS) } else { rng.usize(..) };
                Write::CreatePost { slug: format!("post-{number}") }
            }
            Story::Restock => Write::AdjustStock {
                sku: sku(rng.usize(..2 * SCARCE)),
                delta: rng.choice([-3, 2])?,
            },
            Story::Order => basket(rng),
            Story::Cancellation => Write::CancelOrder { order: self.place(rng).await?.id },
            Story::Purchase => return Box::pin(self.purchase(rng)).await,
        };
        self.perform(write, rng.fork()).await.map(drop)
    }

    async fn purchase(&self, rng: &mut Rng) -> Option<()> {
        let Order { id, total, .. } = self.place(rng).await?;
        let total = total?.minor_units;
        let pay = |rng: &mut Rng| Write::PayOrder { order: id.clone(), card: pick(rng, &CARDS) };
        let refund = |amount| Write::RefundOrder { order: id.clone(), amount };
        let fulfil = Write::FulfillOrder { order: id.clone() };

        let paying = match rng.u8(..8) {
            0 => vec![pay(rng), pay(rng)],
            1 => vec![pay(rng), Write::CancelOrder { order: id.clone() }],
            _ => vec![pay(rng)],
        };
        if !self.race(paying, rng).await {
            self.race(vec![pay(rng)], rng).await;
        }
        let part = rng.i64(1..total);
        let sequel = match rng.u8(..8) {
            0 | 1 => vec![fulfil],
            2 => vec![refund(part)],
            3 => vec![refund(total), fulfil],
            4 => vec![refund(part), refund(total - part), refund(total)],
            _ => vec![],
        };
        self.race(sequel, rng).await;
        Some(())
    }

    async fn place(&self, rng: &mut Rng) -> Option<Order> {
        self.perform(basket(rng), rng.fork()).await?.response()
    }

    /// Sends the writes at once, each under its own key, and says whether any was acknowledged.
    async fn race(&self, writes: Vec<Write>, rng: &mut Rng) -> bool {
        let racing = writes.into_iter().map(|write| self.perform(write, rng.fork()));
        join_all(racing).await.iter().flatten().any(|operation| operation.is_done())
    }

    async fn perform(&self, write: Write, mut rng: Rng) -> Option<Arc<Operation>> {
        self.allowance.acquire().await.ok()?.forget();
        let moves_money = matches!(write, Write::PayOrder { .. } | Write::RefundOrder { .. });
        let manner = pick(&mut rng, if moves_money { &PAYING_MANNERS } else { &MANNERS });
        Some(self.callers.perform(write, manner, &mut rng).await)
    }
}

fn basket(rng: &mut Rng) -> Write {
    let lines = (0..rng.u8(1..=3)).map(|_| (sku(rng.usize(..PRODUCTS)), rng.i32(1..=3)));
    Write::CreateOrder { lines: lines.collect() }
}

fn sku(product: usize) -> String {
    format!("sku-{product}")
}
