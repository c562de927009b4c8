//! Remembers products, so that a group of orders can be priced without a round trip.
//!
//! An entry may be stale. The statement that places the orders checks it, and if it is wrong, the
//! orders are placed under locks, which corrects it. An order that an entry would refuse is tried
//! under locks too.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, Once},
};

use onceward_api::v1::Product;
use onceward_support::{IndexedQuery, lock};

use super::{
    product_row::{self, sale_columns},
    stock::{READ, Stock},
};
use crate::database::Reader;

/// About 25,000 products. When it is full, it starts again from nothing.
const MAX_BYTES: usize = 8 << 20;
const BYTES_PER_ENTRY: usize = 280;

pub const LOAD: IndexedQuery = IndexedQuery {
    name: "load the products on sale",
    sql: concat!(
        "SELECT ",
        sale_columns!(),
        " FROM products WHERE NOT archived AND sku > $1 ORDER BY sku LIMIT 1000"
    ),
    index: "products_on_sale",
    samples: &["SELECT ''"],
};

pub struct ProductCache {
    reader: Reader,
    entries: Mutex<Entries>,
    preload: Once,
}

#[derive(Default)]
struct Entries {
    by_sku: HashMap<String, Arc<Product>>,
    bytes: usize,
}

impl ProductCache {
    pub fn new(reader: Reader) -> Self {
        Self { reader, entries: Mutex::default(), preload: Once::new() }
    }

    /// Reads the products that it does not remember.
    pub async fn get(self: &Arc<Self>, skus: Vec<&str>) -> sqlx::Result<Stock> {
        self.preload.call_once(|| drop(tokio::spawn(self.clone().load_catalogue())));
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
            let query = sqlx::query(READ.sql).bind(missing).try_map(product_row::for_sale);
            let read = self.reader.fetch(READ.name, query).await?;
            products.extend(self.remember(read));
        }
        Ok(products.into_iter().collect())
    }

    /// Without this, a shop that has few orders would read nearly every product that is ordered.
    async fn load_catalogue(self: Arc<Self>) -> sqlx::Result<()> {
        let mut after = String::new();
        while lock(&self.entries).bytes < MAX_BYTES / 2 {
            let query = sqlx::query(LOAD.sql).bind(after).try_map(product_row::for_sale);
            let page = self.remember(self.reader.fetch(LOAD.name, query).await?);
            let Some(last) = page.last() else { break };
            after = last.sku.clone();
        }
        Ok(())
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
