//! EraseCustomer: first the customer's orders, and then every copy of them.

use onceward_api::v1::{EraseCustomerResponse, Order, OrderState, RefundState};
use onceward_idempotency::{Claim, Engine, database_error, engine::Recorded};
use onceward_support::IndexedQuery;
use prost::{Message, Name};
use sqlx::PgConnection;
use tonic::Status;
use uuid::Uuid;

use super::{
    lifecycle::{LockedOrder, save_all},
    listing::first_id_from,
    row::order_columns,
};
use crate::{
    erasure::{Subject, Sweep},
    outbox::{OrderEvent, scrub::Scrub},
    rpc::{errors::CUSTOMER_UNSETTLED, field, methods::Method, time},
};

const BATCH: usize = 100;

pub const LOCK: IndexedQuery = IndexedQuery {
    name: "lock a customer's orders",
    sql: concat!(
        "SELECT ",
        order_columns!(),
        " FROM orders WHERE customer_id = $1 AND id <= $2
          ORDER BY id DESC LIMIT $3 FOR NO KEY UPDATE"
    ),
    index: "orders_by_customer",
    samples: &["SELECT 'customer', 'ffffffff-ffff-ffff-ffff-ffffffffffff', 100"],
};

/// An order that is in the state $2, or has a refund in the state $3.
pub const UNSETTLED: IndexedQuery = IndexedQuery {
    name: "find a customer's unsettled order",
    sql: "SELECT min(id::text) FILTER (
              WHERE state = $2 OR refunds @> jsonb_build_array(jsonb_build_object('state', $3::integer))
          ) FROM orders WHERE customer_id = $1",
    index: "orders_by_customer",
    samples: &["SELECT 'customer', 2, 1"],
};

#[derive(Message)]
struct Progress {
    /// Orders with a later id were placed after the erasure began. They and their copies stay.
    #[prost(string, tag = "1")]
    last_id: String,
    #[prost(int64, tag = "2")]
    order_count: i64,
    /// The sweep that began after the latest order was erased.
    #[prost(message, required, tag = "3")]
    sweep: Sweep,
}

struct Customer<'a> {
    id: &'a str,
    last_order_id: Uuid,
}

pub async fn run(
    engine: &Engine,
    mut claim: Claim,
    customer_id: &str,
) -> Result<EraseCustomerResponse, Status> {
    field::name("customer_id", customer_id)?;
    let mut progress = match claim.progress()? {
        Some(progress) => progress,
        None => begin(engine, claim.transaction().await?, customer_id).await?,
    };
    let last_order_id = progress.last_id.parse().unwrap_or_default();
    let customer = Customer { id: customer_id, last_order_id };

    // An order that was being placed may commit during the sweep, and then takes another round.
    loop {
        let transaction = claim.transaction().await?;
        let orders = lock(transaction, &customer).await?;
        if !orders.is_empty() {
            progress.order_count += erase(transaction, orders).await?;
            progress.sweep = Sweep::default();
            claim.checkpoint(&progress).await?;
        } else if progress.sweep.is_complete() {
            return Ok(EraseCustomerResponse { order_count: progress.order_count });
        } else {
            while !progress.sweep.is_complete() {
                claim.checkpoint(&progress).await?;
                progress.sweep.step(engine, &mut claim, &customer).await?;
            }
        }
    }
}

/// Refuses while a payment or a refund is unsettled: its stored request may name the customer.
async fn begin(
    engine: &Engine,
    transaction: &mut PgConnection,
    customer_id: &str,
) -> Result<Progress, Status> {
    let customer = Customer { id: customer_id, last_order_id: Uuid::max() };
    let newest = lock(transaction, &customer).await?;
    let unsettled: Option<String> = sqlx::query_scalar(UNSETTLED.sql)
        .bind(customer_id)
        .bind(OrderState::Paying as i16)
        .bind(RefundState::Pending as i32)
        .fetch_one(transaction)
        .await
        .map_err(database_error)?;
    if let Some(order_id) = unsettled {
        let message = format!("order {order_id} has a payment or a refund that is not settled");
        return Err(CUSTOMER_UNSETTLED.because(message).with("order_id", order_id).into());
    }
    // Even with no order left there may be copies, which another erasure has yet to reach.
    let now = first_id_from(time::now(&engine.clock()));
    let newest = newest.first().and_then(|order| order.id.parse().ok());
    Ok(Progress { last_id: now.max(newest.unwrap_or_default()).to_string(), ..Progress::default() })
}

async fn lock(
    transaction: &mut PgConnection,
    customer: &Customer<'_>,
) -> Result<Vec<LockedOrder>, Status> {
    let query = sqlx::query(LOCK.sql).bind(customer.id).bind(customer.last_order_id);
    let query = query.bind(BATCH as i64).try_map(LockedOrder::from_row);
    query.fetch_all(transaction).await.map_err(database_error)
}

async fn erase(
    transaction: &mut PgConnection,
    mut orders: Vec<LockedOrder>,
) -> Result<i64, Status> {
    orders.iter_mut().for_each(|order| remove_personal_data(order));
    save_all(transaction, &mut orders, Some(OrderEvent::Erased)).await.map_err(database_error)?;
    Ok(orders.len() as i64)
}

fn remove_personal_data(order: &mut Order) {
    order.customer_id.clear();
    order.email.clear();
    order.metadata.clear();
    order.shipping_address = None;
}

impl Customer<'_> {
    /// The encoded order, if it is one of those being erased.
    fn order_in(&self, encoded: &[u8]) -> Option<Order> {
        let is_covered = |id: Uuid| id <= self.last_order_id;
        let order = Order::decode(encoded).ok()?;
        (order.customer_id == self.id && order.id.parse().is_ok_and(is_covered)).then_some(order)
    }
}

impl Subject for Customer<'_> {
    fn id(&self) -> &str {
        self.id
    }

    fn is_in_answer(&self, answer: &Recorded) -> bool {
        let returns_order = |method: &Method| method.descriptor.output().name() == Order::NAME;
        answer.succeeded
            && answer.contains(self.id)
            && Method::at(&answer.operation).is_some_and(returns_order)
            && self.order_in(&answer.body).is_some()
    }

    fn scrub(&self, event: &str, resource: &[u8]) -> Scrub {
        let order = self.order_in(resource).filter(|_| event.starts_with("order."));
        order.map_or(Scrub::Keep, |mut order| {
            remove_personal_data(&mut order);
            Scrub::Replace(order.encode_to_vec())
        })
    }
}
