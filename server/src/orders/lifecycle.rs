//! Changes to an order after it is placed.
//!
//! Stock follows from the order's `holdings`, under the order's lock. So it moves
//! exactly once, whichever of a cancellation, an expiry, a refund and a fulfilment comes first.

use std::{
    collections::BTreeMap,
    ops::{Deref, DerefMut},
};

use onceward_api::v1::{Order, OrderState};
use onceward_idempotency::{Writes, database_error};
use onceward_support::{IndexedQuery, trace};
use prost::Message;
use sqlx::{PgConnection, Row, postgres::PgRow};
use tonic::Status;
use tracing::Instrument;
use uuid::Uuid;

use super::{
    holdings::{self, Goods, Holdings},
    row::{self, order_columns},
    stock::Stock,
};
use crate::{
    database::column,
    outbox::{Events, OrderEvent},
    rpc::{
        errors::{NOT_FOUND, WRONG_ORDER_STATE},
        money,
    },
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
             fulfill_time = s.fulfill_time, refunded_from = s.refunded_from
         FROM (
             SELECT unnest(id), unnest(state), unnest(version), unnest(size), unnest(customer_id),
                 unnest(email), unnest(metadata), unnest(shipping_address), unnest(tracking),
                 unnest(payment_id), unnest(refunds), unnest(disputes), unnest(pay_time),
                 unnest(fulfill_time), unnest(refunded_from)
             FROM input
         ) AS s (id, state, version, size, customer_id, email, metadata, shipping_address, tracking,
             payment_id, refunds, disputes, pay_time, fulfill_time, refunded_from)
         WHERE o.ctid = (SELECT ctid FROM orders WHERE id = s.id)"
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
                 $7::timestamptz[] AS pay_time, $7 AS fulfill_time, $2 AS refunded_from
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
    /// The state in which it was last refunded in full. 0.1.0 did not record that.
    refunded_from: Option<OrderState>,
    /// What the order held when it was read or last saved.
    holdings: Holdings,
}

impl LockedOrder {
    pub async fn lock(connection: &mut PgConnection, id: Uuid) -> Result<Self, Status> {
        let query = sqlx::query(LOCK.sql).bind(id).try_map(Self::from_row);
        let order = query.fetch_optional(connection).instrument(trace::database(LOCK.name)).await;
        order.map_err(database_error)?.ok_or_else(unknown)
    }

    pub(super) fn from_row(row: PgRow) -> sqlx::Result<Self> {
        let refunded_from = row.try_get::<Option<i16>, _>("refunded_from")?;
        let refunded_from = refunded_from.and_then(|state| i32::from(state).try_into().ok());
        let order = row::order(row)?;
        let holdings = Holdings::of(&order, Goods::of(order.state(), refunded_from));
        Ok(Self { order, refunded_from, holdings })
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

    /// How many of each SKU another refund may restock.
    pub fn restockable(&self) -> BTreeMap<&str, i64> {
        holdings::restockable(self, self.goods())
    }

    /// Makes a paid order REFUNDED if it is refunded in full, and undoes that if it no longer is.
    pub fn follow_refunds(&mut self) {
        row::summarize(self);
        let is_in_full = money::minor_units(&self.refunded) >= money::minor_units(&self.total);
        match (self.state(), is_in_full) {
            (state @ (OrderState::Paid | OrderState::Fulfilled), true) => {
                self.refunded_from = Some(state);
                self.set_state(OrderState::Refunded);
            }
            (OrderState::Refunded, false) => {
                let state = *self.refunded_from.get_or_insert(OrderState::Paid);
                self.set_state(state);
            }
            _ => {}
        }
    }

    /// Writes the order as its next version, moves its stock and queues `event`.
    pub async fn save(
        mut self,
        connection: &mut PgConnection,
        event: Option<OrderEvent>,
    ) -> Result<Order, Status> {
        self.save_and_keep(connection, event).await.map(|()| self.order)
    }

    /// Like [`save`](Self::save), for an order that the transaction may change again.
    pub async fn save_and_keep(
        &mut self,
        connection: &mut PgConnection,
        event: Option<OrderEvent>,
    ) -> Result<(), Status> {
        self.require_stock(connection).await?;
        save_all(connection, std::slice::from_mut(self), event).await.map_err(database_error)
    }

    /// Only fulfilling an order whose goods went back on sale takes from what is available.
    async fn require_stock(&self, connection: &mut PgConnection) -> Result<(), Status> {
        let moves = self.holdings.moves(&Holdings::of(self, self.goods()), self);
        if moves.iter().all(|change| change.available >= 0) {
            return Ok(());
        }
        let skus = Vec::from_iter(moves.iter().map(|change| change.sku));
        let stock = Stock::lock(connection, &skus).await.map_err(database_error)?;
        moves.iter().try_for_each(|it| stock.check(it.sku, it.available.min(0).unsigned_abs()))
    }

    fn goods(&self) -> Goods {
        Goods::of(self.state(), self.refunded_from)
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
        .bind("fulfill_time", column(orders, |order| row::time(order.fulfill_time)))
        .bind("refunded_from", column(orders, |order| order.refunded_from.map(|it| it as i16)));
    events.save(&mut writes);
    move_stock(connection, orders).await?.save(&mut writes);
    writes.run(connection, SAVE.name).await
}

async fn move_stock(
    connection: &mut PgConnection,
    orders: &mut [LockedOrder],
) -> sqlx::Result<Stock> {
    let mut moves = Vec::new();
    for locked in orders {
        let next = Holdings::of(locked, locked.goods());
        moves.extend(locked.holdings.moves(&next, &locked.order));
        locked.holdings = next;
    }
    if moves.is_empty() {
        return Ok(Stock::default());
    }
    let skus = Vec::from_iter(moves.iter().map(|change| change.sku));
    let mut stock = Stock::lock(connection, &skus).await?;
    for change in moves {
        stock.add(change.sku, change.available, change.reserved);
    }
    Ok(stock)
}

pub(super) fn unknown() -> Status {
    NOT_FOUND.because("no order has this id").into()
}
