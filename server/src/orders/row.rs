//! Orders and products as their tables hold them.

use std::collections::BTreeMap;

use onceward_api::v1::{Money, Order, OrderLine, Product, Refund, RefundState};
use serde::{Deserialize, Serialize};
use sqlx::{Row, postgres::PgRow, types::Json};
use uuid::Uuid;

use crate::rpc::time;

/// The columns that [`order`] reads.
macro_rules! order_columns {
    () => {
        "id, customer_id, email, metadata, lines, currency, total, payment_id, refunds, state,
         version, create_time, expire_time"
    };
}

/// The columns that [`product`] reads.
macro_rules! product_columns {
    () => {
        "sku, name, currency, price, available, reserved"
    };
}

pub(super) use {order_columns, product_columns};

#[derive(Serialize, Deserialize)]
pub struct StoredLine<Text> {
    sku: Text,
    name: Text,
    quantity: i32,
    unit_price: i64,
}

#[derive(Serialize, Deserialize)]
pub struct StoredRefund<Text> {
    id: Text,
    amount: i64,
    state: i32,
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

pub fn refunds(order: &Order) -> Json<Vec<StoredRefund<&str>>> {
    let refunds = order.refunds.iter().map(|refund| StoredRefund {
        id: &*refund.id,
        amount: minor_units(&refund.amount),
        state: refund.state,
    });
    Json(refunds.collect())
}

pub fn order(row: PgRow) -> sqlx::Result<Order> {
    let currency: &str = row.try_get("currency")?;
    let money = |minor_units| Some(Money { currency_code: currency.to_owned(), minor_units });
    let Json::<Vec<StoredLine<String>>>(lines) = row.try_get("lines")?;
    let Json::<Vec<StoredRefund<String>>>(refunds) = row.try_get("refunds")?;
    let metadata: Option<Json<BTreeMap<_, _>>> = row.try_get("metadata")?;
    let lines = lines.into_iter().map(|StoredLine { sku, name, quantity, unit_price }| OrderLine {
        sku,
        name,
        quantity,
        unit_price: money(unit_price),
    });
    let refunds = refunds.into_iter().map(|StoredRefund { id, amount, state }| Refund {
        id,
        amount: money(amount),
        state,
    });
    let refunds: Vec<_> = refunds.collect();
    Ok(Order {
        id: row.try_get::<Uuid, _>("id")?.to_string(),
        customer_id: row.try_get("customer_id")?,
        email: row.try_get("email")?,
        metadata: metadata.unwrap_or_default().0,
        lines: lines.collect(),
        total: money(row.try_get("total")?),
        payment_id: row.try_get("payment_id")?,
        refunded: money(refunded(&refunds)),
        refunds,
        state: row.try_get::<i16, _>("state")?.into(),
        version: row.try_get("version")?,
        create_time: Some(time::encode(row.try_get("create_time")?)),
        expire_time: Some(time::encode(row.try_get("expire_time")?)),
    })
}

pub fn product(row: PgRow) -> sqlx::Result<Product> {
    Ok(Product {
        sku: row.try_get(0)?,
        name: row.try_get(1)?,
        price: Some(Money { currency_code: row.try_get(2)?, minor_units: row.try_get(3)? }),
        available: row.try_get(4)?,
        reserved: row.try_get(5)?,
    })
}

pub fn refunded(refunds: &[Refund]) -> i64 {
    let succeeded = refunds.iter().filter(|refund| refund.state() == RefundState::Succeeded);
    succeeded.map(|refund| minor_units(&refund.amount)).sum()
}

pub fn minor_units(money: &Option<Money>) -> i64 {
    money.as_ref().map_or(0, |money| money.minor_units)
}

pub fn currency(money: &Option<Money>) -> &str {
    money.as_ref().map_or("", |money| &money.currency_code)
}
