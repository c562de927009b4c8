//! An order as its table holds it.

use std::collections::BTreeMap;

use onceward_api::v1::{
    Adjustment, Dispute, DisputeState, Money, Order, OrderLine, Refund, RefundState, RestockItem,
};
use prost::Message;
use prost_types::Timestamp;
use serde::{Deserialize, Serialize};
use sqlx::{Row, postgres::PgRow, types::Json};
use uuid::Uuid;

use crate::rpc::{
    money::minor_units,
    time::{self, Time},
};

/// The columns that [`order`] and a locked order read.
macro_rules! order_columns {
    () => {
        "id, customer_id, email, metadata, lines, currency, total, payment_id, refunds, state,
         version, create_time, expire_time, adjustments, shipping_address, tracking, pay_time,
         fulfill_time, disputes, refunded_from"
    };
}

pub(super) use order_columns;

#[derive(Serialize, Deserialize)]
pub struct StoredLine<Text> {
    sku: Text,
    name: Text,
    quantity: i32,
    unit_price: i64,
}

#[derive(Serialize, Deserialize)]
pub struct StoredAdjustment {
    kind: i32,
    label: String,
    amount: i64,
}

/// 0.1.0 stored only the first three.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct StoredRefund {
    id: String,
    amount: i64,
    state: i32,
    create_time: Option<Time>,
    /// SKUs and quantities.
    restock: Vec<(String, i32)>,
    provider_id: String,
    failure_reason: String,
}

#[derive(Serialize, Deserialize)]
pub struct StoredDispute {
    provider_id: String,
    amount: i64,
    state: i32,
    create_time: Option<Time>,
}

pub fn lines(order: &Order) -> Json<Vec<StoredLine<&str>>> {
    let lines = order.lines.iter().map(|line| StoredLine {
        sku: &*line.sku,
        name: &*line.name,
        quantity: line.quantity,
        unit_price: minor_units(&line.unit_price),
    });
    Json(lines.collect())
}

pub fn metadata(order: &Order) -> Option<Json<&BTreeMap<String, String>>> {
    (!order.metadata.is_empty()).then_some(Json(&order.metadata))
}

pub fn adjustments(order: &Order) -> Option<Json<Vec<StoredAdjustment>>> {
    let adjustments = order.adjustments.iter().map(|adjustment| StoredAdjustment {
        kind: adjustment.kind,
        label: adjustment.label.clone(),
        amount: minor_units(&adjustment.amount),
    });
    (!order.adjustments.is_empty()).then(|| Json(adjustments.collect()))
}

pub fn refunds(order: &Order) -> Json<Vec<StoredRefund>> {
    let refunds = order.refunds.iter().map(|refund| StoredRefund {
        id: refund.id.clone(),
        amount: minor_units(&refund.amount),
        state: refund.state,
        create_time: time(refund.create_time),
        restock: refund.restock.iter().map(|item| (item.sku.clone(), item.quantity)).collect(),
        provider_id: refund.provider_id.clone(),
        failure_reason: refund.failure_reason.clone(),
    });
    Json(refunds.collect())
}

pub fn disputes(order: &Order) -> Option<Json<Vec<StoredDispute>>> {
    let disputes = order.disputes.iter().map(|dispute| StoredDispute {
        provider_id: dispute.provider_id.clone(),
        amount: minor_units(&dispute.amount),
        state: dispute.state,
        create_time: time(dispute.create_time),
    });
    (!order.disputes.is_empty()).then(|| Json(disputes.collect()))
}

pub fn encoded(message: &Option<impl Message>) -> Option<Vec<u8>> {
    message.as_ref().map(Message::encode_to_vec)
}

pub fn time(timestamp: Option<Timestamp>) -> Option<Time> {
    timestamp.and_then(time::decode)
}

pub fn order(row: PgRow) -> sqlx::Result<Order> {
    let currency: &str = row.try_get("currency")?;
    let money = |minor_units| Some(Money { currency_code: currency.to_owned(), minor_units });
    let timestamp = |column: &str| row.try_get(column).map(|at: Option<_>| at.map(time::encode));
    let line = |StoredLine { sku, name, quantity, unit_price }| OrderLine {
        sku,
        name,
        quantity,
        unit_price: money(unit_price),
    };
    let adjustment = |StoredAdjustment { kind, label, amount }| Adjustment {
        kind,
        label,
        amount: money(amount),
    };
    let refund = |stored: StoredRefund| Refund {
        // 0.1.0 made a refund's id from its time.
        create_time: (stored.create_time.or_else(|| stored.id.parse().ok().map(time::of_id)))
            .map(time::encode),
        id: stored.id,
        amount: money(stored.amount),
        state: stored.state,
        restock: Vec::from_iter(
            stored.restock.into_iter().map(|(sku, quantity)| RestockItem { sku, quantity }),
        ),
        provider_id: stored.provider_id,
        failure_reason: stored.failure_reason,
    };
    let dispute = |StoredDispute { provider_id, amount, state, create_time }| Dispute {
        provider_id,
        amount: money(amount),
        state,
        create_time: create_time.map(time::encode),
    };

    let lines = list(&row, "lines", line)?;
    let amounts = lines.iter().map(|line| minor_units(&line.unit_price) * i64::from(line.quantity));
    let metadata: Option<Json<BTreeMap<_, _>>> = row.try_get("metadata")?;
    let mut order = Order {
        id: row.try_get::<Uuid, _>("id")?.to_string(),
        customer_id: row.try_get("customer_id")?,
        email: row.try_get("email")?,
        metadata: metadata.unwrap_or_default().0,
        subtotal: money(amounts.sum()),
        lines,
        adjustments: list(&row, "adjustments", adjustment)?,
        total: money(row.try_get("total")?),
        shipping_address: decoded(&row, "shipping_address")?,
        tracking: decoded(&row, "tracking")?,
        payment_id: row.try_get("payment_id")?,
        refunds: list(&row, "refunds", refund)?,
        refunded: money(0),
        disputes: list(&row, "disputes", dispute)?,
        disputed: false,
        state: row.try_get::<i16, _>("state")?.into(),
        version: row.try_get("version")?,
        create_time: timestamp("create_time")?,
        expire_time: timestamp("expire_time")?,
        pay_time: timestamp("pay_time")?,
        fulfill_time: timestamp("fulfill_time")?,
    };
    summarize(&mut order);
    Ok(order)
}

/// Sets the fields that follow from the order's refunds and disputes.
pub fn summarize(order: &mut Order) {
    let succeeded = order.refunds.iter().filter(|refund| refund.state() == RefundState::Succeeded);
    let refunded = succeeded.map(|refund| minor_units(&refund.amount)).sum();
    order.refunded.get_or_insert_default().minor_units = refunded;
    order.disputed = order.disputes.iter().any(|dispute| dispute.state() != DisputeState::Won);
}

/// The items of a JSON array, which may be null.
fn list<'row, Stored: Deserialize<'row> + 'row, Item>(
    row: &'row PgRow,
    column: &str,
    item: impl Fn(Stored) -> Item,
) -> sqlx::Result<Vec<Item>> {
    let stored: Option<Json<Vec<Stored>>> = row.try_get(column)?;
    Ok(stored.unwrap_or_default().0.into_iter().map(item).collect())
}

fn decoded<M: Message + Default>(row: &PgRow, column: &str) -> sqlx::Result<Option<M>> {
    row.try_get::<Option<&[u8]>, _>(column)?.map(M::decode).transpose().map_err(sqlx::Error::decode)
}
