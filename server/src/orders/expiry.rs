//! Expires unpaid orders. One whose payment has begun is left to that payment to settle.

use std::{collections::BTreeSet, sync::Mutex, time::Duration};

use onceward_api::v1::OrderState;
use onceward_idempotency::Clock;
use onceward_support::{IndexedQuery, Next, PollWindow, begin_statement, is_lock_timeout, lock};
use serde_json::json;
use sqlx::{PgPool, PgTransaction};

use super::{
    lifecycle::{LockedOrder, save_all},
    row::order_columns,
    stock::Stock,
};
use crate::{
    outbox::{Notifier, OrderEvent},
    rpc::time::{self, Time},
};

const BATCH: usize = 100;
const PAUSE: Duration = Duration::from_millis(500);
/// Orders that are being placed may be waiting for the locks that this transaction holds.
const LOCK_TIMEOUT: Duration = Duration::from_millis(50);
/// A pass waits for the locks of this many products. The other locked ones count as stuck.
const MAX_PROBES: usize = 10;

/// $4 has a pattern for each product whose orders are left for later.
pub const LOCK_EXPIRED: IndexedQuery = IndexedQuery {
    name: "lock expired orders",
    sql: concat!(
        "SELECT ",
        order_columns!(),
        " FROM orders
          WHERE state = 1 AND expire_time BETWEEN $2::timestamptz - make_interval(secs => $3) AND $2
              AND NOT lines @> ANY($4::jsonb[])
          ORDER BY expire_time LIMIT $1 FOR NO KEY UPDATE SKIP LOCKED"
    ),
    index: "orders_to_expire",
    samples: &["SELECT 100, now(), 60, '{}'"],
};

pub struct Expiry {
    pool: PgPool,
    clock: Clock,
    notifier: Notifier,
    window: PollWindow,
    /// The products of a batch that timed out on a lock. While one stays locked, its orders are
    /// skipped, since their stock cannot be put back.
    maybe_stuck: Mutex<BTreeSet<String>>,
}

impl Expiry {
    pub fn new(pool: PgPool, clock: Clock, notifier: Notifier) -> Self {
        Self { pool, clock, notifier, window: PollWindow::default(), maybe_stuck: Mutex::default() }
    }

    pub async fn pass(&self) -> sqlx::Result<Next> {
        let stuck = self.stuck_products().await?;
        let mut transaction = self.begin().await?;
        let (poll, now) = (self.window.begin(), Time::from(self.clock.confirmed_time()));
        let query = sqlx::query(LOCK_EXPIRED.sql)
            .bind(BATCH as i64)
            .bind(now)
            .bind(poll.lookback())
            .bind(Vec::from_iter(stuck.iter().map(|sku| json!([{ "sku": sku }]))));
        let mut orders = query.try_map(LockedOrder::from_row).fetch_all(&mut *transaction).await?;
        if !orders.is_empty() {
            orders.iter_mut().for_each(|order| order.set_state(OrderState::Expired));
            match save_all(&mut transaction, &mut orders, Some(OrderEvent::Expired)).await {
                Err(error) if is_lock_timeout(&error) => {
                    let lines = orders.iter().flat_map(|order| &order.lines);
                    lock(&self.maybe_stuck).extend(lines.map(|line| line.sku.clone()));
                    return Ok(Next::After(Duration::from_millis(100)));
                }
                saved => saved?,
            }
            transaction.commit().await?;
            self.notifier.notify();
        }
        let last_of_full_batch = orders.get(BATCH - 1);
        if stuck.is_empty() {
            let position = last_of_full_batch.and_then(|order| time::decode(order.expire_time?));
            poll.finish(position.map(|time| (now - time).as_seconds_f64()));
        }
        Ok(if last_of_full_batch.is_some() { Next::Now } else { Next::After(PAUSE) })
    }

    /// Returns the products that are still locked, and forgets the others. A product that sells
    /// fast is nearly always locked too, but a short wait gets its lock.
    async fn stuck_products(&self) -> sqlx::Result<BTreeSet<String>> {
        let mut stuck = lock(&self.maybe_stuck).clone();
        if stuck.is_empty() {
            return Ok(stuck);
        }
        let skus = Vec::from_iter(stuck.iter().map(String::as_str));
        let free = Stock::try_lock(&mut *self.pool.acquire().await?, &skus).await?;
        stuck.retain(|sku| !free.has(sku));
        for sku in Vec::from_iter(stuck.iter().take(MAX_PROBES).cloned()) {
            match Stock::lock(&mut *self.begin().await?, &[&sku]).await {
                Ok(_) => _ = stuck.remove(&sku),
                Err(error) if is_lock_timeout(&error) => {}
                Err(error) => return Err(error),
            }
        }
        lock(&self.maybe_stuck).clone_from(&stuck);
        Ok(stuck)
    }

    async fn begin(&self) -> sqlx::Result<PgTransaction<'static>> {
        self.pool.begin_with(begin_statement("", LOCK_TIMEOUT, true)).await
    }
}
