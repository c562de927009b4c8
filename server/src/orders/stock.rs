//! Reads products and moves their stock. Every change of stock goes through here.

use std::collections::HashMap;

use onceward_api::v1::Product;
use onceward_support::{IndexedQuery, trace};
use sqlx::PgConnection;
use tonic::Status;
use tracing::Instrument;

use super::row::{self, product_columns};
use crate::{
    database::Writes,
    rpc::errors::{NOT_FOUND, OUT_OF_STOCK},
};

macro_rules! select {
    ($name:literal, $locking:literal) => {
        IndexedQuery {
            name: $name,
            sql: concat!(
                "SELECT ",
                product_columns!(),
                " FROM onceward.products WHERE sku = ANY($1) ORDER BY sku",
                $locking
            ),
            index: "products_pkey",
            samples: &["SELECT ARRAY(SELECT sku FROM onceward.products ORDER BY sku LIMIT 3)"],
        }
    };
}

pub const PEEK: IndexedQuery = select!("read products", "");
/// Products are locked in the order of their SKUs, and after any order, so nothing deadlocks.
pub const LOCK: IndexedQuery = select!("lock products", " FOR NO KEY UPDATE");

/// Adds $2 and $3 to the products $1. A scan of the index meets them in the same order as [`LOCK`].
/// They are sorted, so that `width_bucket` can bisect them.
pub const MOVE: IndexedQuery = IndexedQuery {
    name: "move stock",
    sql: "UPDATE onceward.products SET (available, reserved) = (
              SELECT available + ($2::bigint[])[place], reserved + ($3::bigint[])[place]
              FROM (SELECT width_bucket(sku, $1::text[]) OFFSET 0) AS found (place)
          )
          WHERE sku = ANY($1)",
    index: "products_pkey",
    samples: &["SELECT ARRAY['sku'], ARRAY[1], ARRAY[1]"],
};

/// Products that this transaction has read, with the changes that it has made to them so far.
#[derive(Default)]
pub struct Stock(HashMap<String, Entry>);

struct Entry {
    product: Product,
    /// What has been added to `available` and to `reserved`.
    moved: [i64; 2],
}

impl Stock {
    pub async fn lock(connection: &mut PgConnection, skus: &[&str]) -> sqlx::Result<Self> {
        Self::read(connection, LOCK, skus).await
    }

    /// Locks nothing, so saving may fail with an error that [`is_gone`].
    pub async fn peek(connection: &mut PgConnection, skus: &[&str]) -> sqlx::Result<Self> {
        Self::read(connection, PEEK, skus).await
    }

    async fn read(
        connection: &mut PgConnection,
        select: IndexedQuery,
        skus: &[&str],
    ) -> sqlx::Result<Self> {
        let query = sqlx::query(select.sql).bind(skus).try_map(row::product);
        let products = query.fetch_all(connection).instrument(trace::database(select.name)).await?;
        let entry = |product: Product| (product.sku.clone(), Entry { product, moved: [0, 0] });
        Ok(Self(products.into_iter().map(entry).collect()))
    }

    pub fn product(&self, sku: &str) -> Result<&Product, Status> {
        self.0.get(sku).map(|entry| &entry.product).ok_or_else(|| unknown(sku))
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
        if let Some(Entry { product, moved }) = self.0.get_mut(sku) {
            product.available += available;
            product.reserved += reserved;
            *moved = [moved[0] + available, moved[1] + reserved];
        }
    }

    pub fn save(&self, writes: &mut Writes) {
        let mut changed: Vec<_> = self.0.iter().filter(|(_, e)| e.moved != [0, 0]).collect();
        changed.sort_unstable_by_key(|&(sku, _)| sku);
        let (skus, available, reserved): (Vec<_>, Vec<_>, Vec<_>) = changed
            .into_iter()
            .map(|(sku, Entry { moved, .. })| (sku, moved[0], moved[1]))
            .collect();
        if !skus.is_empty() {
            writes.add(MOVE.sql).bind(skus).bind(available).bind(reserved);
        }
    }
}

/// Whether another transaction took stock that this one had counted on.
pub fn is_gone(error: &sqlx::Error) -> bool {
    error.as_database_error().and_then(|error| error.constraint()) == Some("never_oversold")
}

pub fn unknown(sku: &str) -> Status {
    NOT_FOUND.because(format!("no product has the SKU {sku:?}")).with("sku", sku).into()
}
