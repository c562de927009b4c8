//! Changes to an order after it is placed.
//!
//! Stock follows from the change of state, under the order's lock. So it moves exactly once,
//! whichever of a cancellation, an expiry, a refund and a fulfilment gets there first.

use std::ops::{Deref, DerefMut};

use onceward_api::v1::{Order, OrderState};
use onceward_idempotency::{Writes, database_error};
use onceward_support::{IndexedQuery, trace};
use prost::Message;
use sqlx::{PgConnection, postgres::PgRow};
use tonic::Status;
use tracing::Instrument;
use uuid::Uuid;

use super::{
    row::{self, order_columns},
    stock::Stock,
};
use crate::{
    database::column,
    outbox::{Events, OrderEvent},
    rpc::errors::{NOT_FOUND, WRONG_ORDER_STATE},
};

pub const LOCK: IndexedQuery = IndexedQuery {
    name: "lock an order",
    sql: concat!("SELECT ", order_columns!(), " FROM orders WHERE id = $1 FOR NO KEY UPDATE"),
    index: "orders_pkey",
    samples: &["SELECT gen_random_uuid()"],
};

/// `saved_version` shows the table's trigger that this is not release 0.1.0.
macro_rules! save {
    () => {
        "UPDATE orders AS o
         SET state = s.state, version = s.version, saved_version = s.version, size = s.size,
             customer_id = s.customer_id, email = s.email, metadata = s.metadata,
             shipping_address = s.shipping_address, tracking = s.tracking, payment_id = s.payment_id,
             refunds = s.refunds, disputes = s.disputes, pay_time = s.pay_time,
             fulfill_time = s.fulfill_time
         FROM (
             SELECT unnest(id), unnest(state), unnest(version), unnest(size), unnest(customer_id),
                 unnest(email), unnest(metadata), unnest(shipping_address), unnest(tracking),
                 unnest(payment_id), unnest(refunds), unnest(disputes), unnest(pay_time),
                 unnest(fulfill_time)
             FROM input
         ) AS s (id, state, version, size, customer_id, email, metadata, shipping_address, tracking,
             payment_id, refunds, disputes, pay_time, fulfill_time)
         WHERE o.id = s.id AND o.id = ANY((SELECT id FROM input)::uuid[])"
    };
}

pub const SAVE: IndexedQuery = IndexedQuery {
    name: "save orders",
    sql: concat!(
        "WITH input AS (
             SELECT $1::uuid[] AS id, $2::smallint[] AS state, $3::bigint[] AS version,
                 $3 AS size, $4::text[] AS customer_id, $4 AS email, $4 AS payment_id,
                 $5::jsonb[] AS metadata, $5 AS refunds, $5 AS disputes,
                 $6::bytea[] AS shipping_address, $6 AS tracking,
                 $7::timestamptz[] AS pay_time, $7 AS fulfill_time
         ) ",
        save!()
    ),
    index: "orders_pkey",
    samples: &["SELECT ARRAY[gen_random_uuid()], '{6}', '{2}', '{}', '{}', '{}', '{}'"],
};

/// An order that this transaction has locked. Change it, all but its lines and amounts, and
/// [`save`](Self::save) it.
pub struct LockedOrder {
    order: Order,
    held_stock: bool,
}

impl LockedOrder {
    pub async fn lock(connection: &mut PgConnection, id: Uuid) -> Result<Self, Status> {
        let query = sqlx::query(LOCK.sql).bind(id).try_map(Self::from_row);
        let order = query.fetch_optional(connection).instrument(trace::database(LOCK.name)).await;
        order.map_err(database_error)?.ok_or_else(unknown)
    }

    pub(super) fn from_row(row: PgRow) -> sqlx::Result<Self> {
        let order = row::order(row)?;
        Ok(Self { held_stock: holds_stock(order.state()), order })
    }

    /// Refuses unless the order is in one of `states`. `action` ends "it cannot be ...".
    pub fn require(&self, states: &[OrderState], action: &str) -> Result<(), Status> {
        if states.contains(&self.state()) {
            return Ok(());
        }
        let state = self.state().as_str_name();
        let message = format!("the order is in {state}, so it cannot be {action}");
        Err(WRONG_ORDER_STATE.because(message).with("state", state).into())
    }

    /// Writes the order as its next version, moves its stock and queues `event`.
    pub async fn save(
        mut self,
        connection: &mut PgConnection,
        event: Option<OrderEvent>,
    ) -> Result<Order, Status> {
        let saved = save_all(connection, std::slice::from_mut(&mut self), event).await;
        saved.map(|()| self.order).map_err(database_error)
    }
}

impl Deref for LockedOrder {
    type Target = Order;

    fn deref(&self) -> &Order {
        &self.order
    }
}

impl DerefMut for LockedOrder {
    fn deref_mut(&mut self) -> &mut Order {
        &mut self.order
    }
}

pub async fn cancel(connection: &mut PgConnection, id: Uuid) -> Result<Order, Status> {
    let mut order = LockedOrder::lock(connection, id).await?;
    order.require(&[OrderState::PendingPayment], "cancelled")?;
    order.set_state(OrderState::Cancelled);
    order.save(connection, Some(OrderEvent::Cancelled)).await
}

pub(super) async fn save_all(
    connection: &mut PgConnection,
    orders: &mut [LockedOrder],
    event: Option<OrderEvent>,
) -> sqlx::Result<()> {
    let mut events = Events::default();
    for LockedOrder { order, .. } in &mut *orders {
        order.version += 1;
        row::summarize(order);
        if let Some(event) = event {
            events.order(event, order, trace::current());
        }
    }
    let mut writes = Writes::default();
    writes
        .add(save!())
        .bind("id", column(orders, |order| order.id.parse::<Uuid>().ok()))
        .bind("state", column(orders, |order| order.state as i16))
        .bind("version", column(orders, |order| order.version))
        .bind("size", column(orders, |order| order.encoded_len() as i32))
        .bind("customer_id", column(orders, |order| &order.customer_id))
        .bind("email", column(orders, |order| &order.email))
        .bind("metadata", column(orders, |order| row::metadata(order)))
        .bind("shipping_address", column(orders, |order| row::encoded(&order.shipping_address)))
        .bind("tracking", column(orders, |order| row::encoded(&order.tracking)))
        .bind("payment_id", column(orders, |order| &order.payment_id))
        .bind("refunds", column(orders, |order| row::refunds(order)))
        .bind("disputes", column(orders, |order| row::disputes(order)))
        .bind("pay_time", column(orders, |order| row::time(order.pay_time)))
        .bind("fulfill_time", column(orders, |order| row::time(order.fulfill_time)));
    events.save(&mut writes);
    end_reservations(connection, orders).await?.save(&mut writes);
    writes.run(connection, SAVE.name).await
}

async fn end_reservations(
    connection: &mut PgConnection,
    orders: &[LockedOrder],
) -> sqlx::Result<Stock> {
    let ended: Vec<_> = orders.iter().filter(|o| o.held_stock && !holds_stock(o.state())).collect();
    if ended.is_empty() {
        return Ok(Stock::default());
    }
    let skus: Vec<_> = ended.iter().flat_map(|order| &order.lines).map(|line| &*line.sku).collect();
    let mut stock = Stock::lock(connection, &skus).await?;
    for order in ended {
        for line in &order.lines {
            let quantity = i64::from(line.quantity);
            let returned = if order.state() == OrderState::Fulfilled { 0 } else { quantity };
            stock.add(&line.sku, returned, -quantity);
        }
    }
    Ok(stock)
}

fn holds_stock(state: OrderState) -> bool {
    matches!(state, OrderState::PendingPayment | OrderState::Paying | OrderState::Paid)
}

pub(super) fn unknown() -> Status {
    NOT_FOUND.because("no order has this id").into()
}
