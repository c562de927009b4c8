//! The catalogue: AdjustStock, GetProduct and ListProducts.

use onceward_api::v1::{AdjustStockRequest, ListProductsRequest, ListProductsResponse, Product};
use onceward_idempotency::database_error;
use onceward_support::{IndexedQuery, trace};
use sqlx::PgConnection;
use tonic::Status;
use tracing::Instrument;

use super::{
    product_row::{self, product_columns},
    stock::{self, Stock},
};
use crate::{
    database::Reader,
    rpc::{
        errors::{AMOUNT_TOO_LARGE, STOCK_CHANGED},
        field, paging,
    },
};

pub const GET: IndexedQuery = IndexedQuery {
    name: "get a product",
    sql: concat!("SELECT ", product_columns!(), " FROM products WHERE sku = $1"),
    index: "products_pkey",
    samples: &["SELECT max(sku) FROM products"],
};

/// Up to $2 products after the SKU $1. It stops with the first whose texts pass $3 bytes, so that a
/// page of huge products is not fetched only to be cut.
macro_rules! listing {
    ($name:literal, $index:literal, $filter:literal) => {
        IndexedQuery {
            name: $name,
            sql: concat!(
                "SELECT ",
                product_columns!(),
                " FROM (
                    SELECT *, sum(octet_length(description) + octet_length(extra))
                        OVER (ORDER BY sku ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS ahead
                    FROM products WHERE sku > $1 ",
                $filter,
                " ORDER BY sku LIMIT $2
                ) AS page WHERE coalesce(ahead, 0) <= $3"
            ),
            index: $index,
            samples: &[
                "SELECT '', 21, 2097152",
                "SELECT sku, 21, 2097152 FROM products ORDER BY sku DESC OFFSET 30 LIMIT 1",
            ],
        }
    };
}

pub const LIST_ALL: IndexedQuery = listing!("list products", "products_pkey", "");
pub const LIST_ON_SALE: IndexedQuery =
    listing!("list the products on sale", "products_on_sale", "AND NOT archived");

/// What is reserved may become available again, so their sum must fit in a `bigint` too.
pub const ADJUST: IndexedQuery = IndexedQuery {
    name: "adjust stock",
    sql: concat!(
        "UPDATE products SET available = available + $2::bigint
         WHERE sku = $1 AND available::numeric + $2 BETWEEN 0 AND 9223372036854775807 - reserved
             AND available = coalesce($3, available)
         RETURNING ",
        product_columns!()
    ),
    index: "products_pkey",
    samples: &["SELECT 'sku', 1, 0"],
};

pub async fn adjust_stock(
    connection: &mut PgConnection,
    AdjustStockRequest { sku, delta, expected_available }: AdjustStockRequest,
) -> Result<Product, Status> {
    field::name("sku", &sku)?;
    loop {
        let query = sqlx::query(ADJUST.sql)
            .bind(&sku)
            .bind(delta)
            .bind(expected_available)
            .try_map(product_row::product);
        let adjusted =
            query.fetch_optional(&mut *connection).instrument(trace::database(ADJUST.name));
        if let Some(product) = adjusted.await.map_err(database_error)? {
            return Ok(product);
        }
        // Finds out why not. If the cause has gone meanwhile, the lock lets the next try succeed.
        let stock = Stock::lock(connection, &[&sku]).await.map_err(database_error)?;
        let &Product { available, reserved, .. } = stock.product(&sku)?;
        if let Some(expected) = expected_available.filter(|&expected| expected != available) {
            let message = format!("{sku:?} has {available} available, not {expected}");
            let problem = STOCK_CHANGED.because(message).with("sku", &sku);
            return Err(problem.with("available", available).into());
        }
        stock.check(&sku, delta.min(0).unsigned_abs())?;
        if (available + reserved).checked_add(delta).is_none() {
            return Err(AMOUNT_TOO_LARGE.because("the stock would not fit in 64 bits").into());
        }
    }
}

pub async fn get(reader: &Reader, sku: &str) -> Result<Product, Status> {
    field::name("sku", sku)?;
    let query = sqlx::query(GET.sql).bind(sku).try_map(product_row::product);
    let mut found = reader.fetch(GET.name, query).await.map_err(database_error)?;
    found.pop().ok_or_else(|| stock::unknown(sku))
}

pub async fn list(
    reader: &Reader,
    request: ListProductsRequest,
) -> Result<ListProductsResponse, Status> {
    let (listing, filter) = match request.include_archived {
        true => (LIST_ALL, "all products"),
        false => (LIST_ON_SALE, "products"),
    };
    let size = paging::size(request.page_size)?;
    let after: String =
        paging::position("page_token", &filter, &request.page_token)?.unwrap_or_default();
    field::text("page_token", &after, field::NAME_BYTES)?;

    let query = sqlx::query(listing.sql).bind(after).bind(size as i64 + 1);
    let query = query.bind(paging::MAX_BYTES as i64).try_map(product_row::product);
    let mut products = reader.fetch(listing.name, query).await.map_err(database_error)?;
    let next_page_token = paging::finish(&mut products, size, &filter, |last| last.sku.clone());
    Ok(ListProductsResponse { products, next_page_token })
}
