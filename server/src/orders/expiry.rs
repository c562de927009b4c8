//! Expires unpaid orders. One whose payment has begun is left to that payment to settle.

use std::time::Duration;

use onceward_api::v1::OrderState;
use onceward_support::{IndexedQuery, Next};
use sqlx::PgPool;

use super::{
    lifecycle::{LockedOrder, save_all},
    row::order_columns,
};
use crate::outbox::{Notifier, OrderEvent};

const BATCH: usize = 100;

pub const LOCK_EXPIRED: IndexedQuery = IndexedQuery {
    name: "lock expired orders",
    sql: concat!(
        "SELECT ",
        order_columns!(),
        " FROM onceward.orders WHERE state = 1 AND expire_time <= now()
          ORDER BY expire_time LIMIT $1 FOR NO KEY UPDATE SKIP LOCKED"
    ),
    index: "orders_to_expire",
    samples: &["SELECT 100"],
};

pub async fn pass(pool: &PgPool, notifier: &Notifier) -> sqlx::Result<Next> {
    let mut transaction = pool.begin().await?;
    let query = sqlx::query(LOCK_EXPIRED.sql).bind(BATCH as i64).try_map(LockedOrder::from_row);
    let mut orders = query.fetch_all(&mut *transaction).await?;
    if !orders.is_empty() {
        orders.iter_mut().for_each(|order| order.set_state(OrderState::Expired));
        save_all(&mut transaction, &mut orders, Some(OrderEvent::Expired)).await?;
        transaction.commit().await?;
        notifier.notify();
    }
    Ok(if orders.len() == BATCH { Next::Now } else { Next::After(Duration::from_millis(500)) })
}
