//! Remembers products, so that a group of orders can be priced without a round trip.
//!
//! An entry may be stale. The statement that places the orders checks it, and if it is wrong, the
//! orders are placed under locks, which corrects it. Nothing is ever refused on its word.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use onceward_api::v1::Product;
use onceward_support::lock;

use super::{
    row,
    stock::{READ, Stock},
};
use crate::database::Reader;

/// About 25,000 products. When it is full, it starts again from nothing.
const MAX_BYTES: usize = 8 << 20;
const BYTES_PER_ENTRY: usize = 280;

pub struct ProductCache {
    reader: Reader,
    entries: Mutex<Entries>,
}

#[derive(Default)]
struct Entries {
    by_sku: HashMap<String, Arc<Product>>,
    bytes: usize,
}

impl ProductCache {
    pub fn new(reader: Reader) -> Self {
        Self { reader, entries: Mutex::default() }
    }

    /// Reads the products that it does not remember.
    pub async fn get(&self, skus: Vec<&str>) -> sqlx::Result<Stock> {
        let (mut products, mut missing) = (Vec::with_capacity(skus.len()), Vec::new());
        {
            let entries = lock(&self.entries);
            for sku in skus {
                match entries.by_sku.get(sku) {
                    Some(product) => products.push(product.clone()),
                    None => missing.push(sku),
                }
            }
        }
        if !missing.is_empty() {
            let query = sqlx::query(READ.sql).bind(missing).try_map(row::product);
            let read = self.reader.fetch(READ.name, query).await?;
            products.extend(self.remember(read));
        }
        Ok(products.into_iter().collect())
    }

    pub fn remember(&self, products: impl IntoIterator<Item = Product>) -> Vec<Arc<Product>> {
        let size = |product: &Product| BYTES_PER_ENTRY + 2 * product.sku.len() + product.name.len();
        let products = Vec::from_iter(products.into_iter().map(Arc::new));
        let entries = &mut *lock(&self.entries);
        for product in &products {
            if entries.bytes > MAX_BYTES {
                *entries = Entries::default();
            }
            entries.bytes += size(product);
            if let Some(replaced) = entries.by_sku.insert(product.sku.clone(), product.clone()) {
                entries.bytes -= size(&replaced);
            }
        }
        products
    }
}
