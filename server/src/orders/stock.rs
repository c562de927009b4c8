//! Locks products and moves their stock. Every change of stock goes through here.

use std::collections::HashMap;

use onceward_api::v1::Product;
use onceward_idempotency::support::trace;
use sqlx::PgConnection;
use tonic::Status;
use tracing::Instrument;

use super::row::{self, product_columns};
use crate::{
    queries::IndexedQuery,
    rpc::errors::{NOT_FOUND, OUT_OF_STOCK},
};

/// Products are locked in the order of their SKUs, and after any order, so nothing deadlocks.
pub const LOCK: IndexedQuery = IndexedQuery {
    name: "lock products",
    sql: concat!(
        "SELECT ",
        product_columns!(),
        " FROM onceward.products WHERE sku = ANY($1) ORDER BY sku FOR NO KEY UPDATE"
    ),
    index: "products_pkey",
    samples: &["SELECT ARRAY(SELECT sku FROM onceward.products ORDER BY sku LIMIT 3)"],
};

/// A join on the SKU could be planned as a walk of the whole index. This shape can only probe it.
pub const MOVE: IndexedQuery = IndexedQuery {
    name: "move stock",
    sql: "UPDATE onceward.products AS p SET available = s.available, reserved = s.reserved
          FROM unnest($1::text[], $2::bigint[], $3::bigint[]) AS s (sku, available, reserved)
          WHERE p.ctid = (SELECT ctid FROM onceward.products WHERE sku = s.sku)",
    index: "products_pkey",
    samples: &["SELECT ARRAY['sku'], ARRAY[1], ARRAY[1]"],
};

/// Products that this transaction has locked, with the changes that it has made to them so far.
pub struct Stock(HashMap<String, Locked>);

struct Locked {
    product: Product,
    changed: bool,
}

impl Stock {
    pub async fn lock<'a>(
        connection: &mut PgConnection,
        skus: impl IntoIterator<Item = &'a str>,
    ) -> sqlx::Result<Self> {
        let query = sqlx::query(LOCK.sql).bind(Vec::from_iter(skus)).try_map(row::product);
        let products = query.fetch_all(connection).instrument(trace::database(LOCK.name)).await?;
        let locked = |product: Product| (product.sku.clone(), Locked { product, changed: false });
        Ok(Self(products.into_iter().map(locked).collect()))
    }

    pub fn product(&self, sku: &str) -> Result<&Product, Status> {
        self.0.get(sku).map(|locked| &locked.product).ok_or_else(|| unknown(sku))
    }

    /// Refuses unless `wanted` more can be taken from what is available.
    pub fn check(&self, sku: &str, wanted: u64) -> Result<(), Status> {
        let available = self.product(sku)?.available;
        if wanted <= available.unsigned_abs() {
            return Ok(());
        }
        let message = format!("{sku:?} has {available} available, which is fewer than {wanted}");
        let problem = OUT_OF_STOCK.because(message).with("sku", sku);
        Err(problem.with("available", available).with("requested", wanted).into())
    }

    /// Adds to what is available and to what is reserved. Either amount may be negative.
    pub fn add(&mut self, sku: &str, available: i64, reserved: i64) {
        if let Some(Locked { product, changed }) = self.0.get_mut(sku) {
            product.available += available;
            product.reserved += reserved;
            *changed = true;
        }
    }

    pub async fn save(&self, connection: &mut PgConnection) -> sqlx::Result<()> {
        let changed = self.0.values().filter(|locked| locked.changed).map(|locked| &locked.product);
        let (skus, available, reserved): (Vec<_>, Vec<_>, Vec<_>) =
            changed.map(|product| (&*product.sku, product.available, product.reserved)).collect();
        if !skus.is_empty() {
            let query = sqlx::query(MOVE.sql).bind(skus).bind(available).bind(reserved);
            query.execute(connection).instrument(trace::database(MOVE.name)).await?;
        }
        Ok(())
    }
}

pub fn unknown(sku: &str) -> Status {
    NOT_FOUND.because(format!("no product has the SKU {sku:?}")).with("sku", sku).into()
}
