//! Reads products, and moves their stock for orders.

use std::{collections::BTreeMap, sync::Arc};

use onceward_api::v1::Product;
use onceward_idempotency::Writes;
use onceward_support::{IndexedQuery, trace};
use sqlx::PgConnection;
use tonic::Status;
use tracing::Instrument;

use super::product_row::{self, sale_columns};
use crate::{
    database::column,
    rpc::{
        errors::{NOT_FOUND, OUT_OF_STOCK},
        money,
    },
};

macro_rules! select {
    ($name:literal, $locking:literal) => {
        IndexedQuery {
            name: $name,
            sql: concat!(
                "SELECT ",
                sale_columns!(),
                " FROM products WHERE sku = ANY($1) ORDER BY sku",
                $locking
            ),
            index: "products_pkey",
            samples: &[
                "SELECT ARRAY(SELECT sku FROM products ORDER BY sku LIMIT 3) || 'sku'::text",
            ],
        }
    };
}

pub const READ: IndexedQuery = select!("read products", "");
/// Products are locked in the order of their SKUs, and after any order, so nothing deadlocks.
pub const LOCK: IndexedQuery = select!("lock products", " FOR NO KEY UPDATE");
pub const TRY_LOCK: IndexedQuery =
    select!("lock the products that are free", " FOR NO KEY UPDATE SKIP LOCKED");

/// Adds to the stock of each product that has enough, is on sale if more of it is to be reserved, and
/// is otherwise as it was read. The changes must be in the order of their SKUs, as for [`LOCK`].
///
/// `ANY` leaves the planner one way to join: to look up each product in turn. With `=`, a plan made
/// for an empty table would read the whole table, and be kept as the table grows.
macro_rules! move_stock {
    () => {
        "UPDATE products
         SET available = available + more_available, reserved = reserved + more_reserved
         FROM (
             SELECT unnest(skus), unnest(more_available), unnest(more_reserved), unnest(prices),
                 unnest(currencies), unnest(names)
             FROM input
         ) AS change (of_sku, more_available, more_reserved, read_price, read_currency, read_name)
         WHERE sku = ANY(ARRAY[of_sku])
             AND available + more_available >= 0
             AND NOT (archived AND more_reserved > 0)
             AND (price, currency, name) = (read_price, read_currency, read_name)"
    };
}

pub const MOVE: IndexedQuery = IndexedQuery {
    name: "move stock",
    sql: concat!(
        "WITH input (skus, more_available, more_reserved, prices, currencies, names) AS (
             SELECT $1::text[], $2::bigint[], $3::bigint[], $4::bigint[], $5::text[], $6::text[]
         ) ",
        move_stock!()
    ),
    index: "products_pkey",
    samples: &["SELECT ARRAY['sku'], ARRAY[1], ARRAY[1], ARRAY[1], ARRAY['USD'], ARRAY['name']"],
};

/// Products as they were read or remembered, with the changes that have been made to them so far.
#[derive(Default)]
pub struct Stock(BTreeMap<String, Entry>);

struct Entry {
    product: Arc<Product>,
    more_available: i64,
    more_reserved: i64,
}

impl Entry {
    fn current(&self) -> Product {
        let mut product = Product::clone(&self.product);
        product.available += self.more_available;
        product.reserved += self.more_reserved;
        product
    }
}

impl FromIterator<Arc<Product>> for Stock {
    fn from_iter<I: IntoIterator<Item = Arc<Product>>>(products: I) -> Self {
        let entry = |product: Arc<Product>| {
            (product.sku.clone(), Entry { product, more_available: 0, more_reserved: 0 })
        };
        Self(products.into_iter().map(entry).collect())
    }
}

impl Stock {
    pub async fn lock(connection: &mut PgConnection, skus: &[&str]) -> sqlx::Result<Self> {
        Self::read(connection, LOCK, skus).await
    }

    /// Leaves out the products that another transaction has locked.
    pub async fn try_lock(connection: &mut PgConnection, skus: &[&str]) -> sqlx::Result<Self> {
        Self::read(connection, TRY_LOCK, skus).await
    }

    async fn read(
        connection: &mut PgConnection,
        select: IndexedQuery,
        skus: &[&str],
    ) -> sqlx::Result<Self> {
        let query = sqlx::query(select.sql).bind(skus).try_map(product_row::for_sale);
        let products = query.fetch_all(connection).instrument(trace::database(select.name)).await?;
        Ok(products.into_iter().map(Arc::new).collect())
    }

    pub fn has(&self, sku: &str) -> bool {
        self.0.contains_key(sku)
    }

    /// The product as it was before any change.
    pub fn product(&self, sku: &str) -> Result<&Product, Status> {
        Ok(&self.entry(sku)?.product)
    }

    /// The products with their changes.
    pub fn current(&self) -> impl Iterator<Item = Product> {
        self.0.values().map(Entry::current)
    }

    fn entry(&self, sku: &str) -> Result<&Entry, Status> {
        self.0.get(sku).ok_or_else(|| unknown(sku))
    }

    /// Refuses unless `wanted` more can be taken from what is available.
    pub fn check(&self, sku: &str, wanted: u64) -> Result<(), Status> {
        let entry = self.entry(sku)?;
        let available = entry.product.available + entry.more_available;
        if wanted <= available.unsigned_abs() {
            return Ok(());
        }
        let message = format!("{sku:?} has {available} available, which is fewer than {wanted}");
        let problem = OUT_OF_STOCK.because(message).with("sku", sku);
        Err(problem.with("available", available).with("requested", wanted).into())
    }

    /// Adds to what is available and to what is reserved. Either amount may be negative.
    pub fn add(&mut self, sku: &str, available: i64, reserved: i64) {
        if let Some(entry) = self.0.get_mut(sku) {
            entry.more_available += available;
            entry.more_reserved += reserved;
        }
    }

    /// Others wait for these rows, so add this write last.
    pub fn save(&self, writes: &mut Writes) {
        let moved = Vec::from_iter(
            self.0.values().filter(|e| (e.more_available, e.more_reserved) != (0, 0)),
        );
        if moved.is_empty() {
            return;
        }
        writes
            .add(move_stock!())
            .bind("skus", column(&moved, |entry| &entry.product.sku))
            .bind("more_available", column(&moved, |entry| entry.more_available))
            .bind("more_reserved", column(&moved, |entry| entry.more_reserved))
            .bind("prices", column(&moved, |entry| money::minor_units(&entry.product.price)))
            .bind("currencies", column(&moved, |entry| money::currency(&entry.product.price)))
            .bind("names", column(&moved, |entry| &entry.product.name))
            .expect_rows(moved.len());
    }
}

pub fn unknown(sku: &str) -> Status {
    NOT_FOUND.because(format!("no product has the SKU {sku:?}")).with("sku", sku).into()
}
