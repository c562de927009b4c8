//! The catalogue: UpsertProduct, AdjustStock, GetProduct and ListProducts.

use onceward_api::v1::{
    AdjustStockRequest, ListProductsRequest, ListProductsResponse, Product, UpsertProductRequest,
};
use onceward_idempotency::database_error;
use onceward_support::{IndexedQuery, trace};
use sqlx::PgConnection;
use tonic::Status;
use tracing::Instrument;

use super::{
    row::{self, product_columns},
    stock::{self, Stock},
};
use crate::{
    database::Reader,
    rpc::{
        currency,
        errors::AMOUNT_TOO_LARGE,
        field::{self, KIB},
        paging,
    },
};

pub const GET: IndexedQuery = IndexedQuery {
    name: "get a product",
    sql: concat!("SELECT ", product_columns!(), " FROM products WHERE sku = $1"),
    index: "products_pkey",
    samples: &["SELECT max(sku) FROM products"],
};

pub const LIST: IndexedQuery = IndexedQuery {
    name: "list products",
    sql: concat!(
        "SELECT ",
        product_columns!(),
        " FROM products WHERE sku > $1 ORDER BY sku LIMIT $2"
    ),
    index: "products_pkey",
    samples: &["SELECT '', 21", "SELECT sku, 21 FROM products ORDER BY sku DESC OFFSET 30 LIMIT 1"],
};

/// What is reserved may become available again, so their sum must fit in a `bigint` too.
pub const ADJUST: IndexedQuery = IndexedQuery {
    name: "adjust stock",
    sql: concat!(
        "UPDATE products SET available = available + $2::bigint
         WHERE sku = $1 AND available::numeric + $2 BETWEEN 0 AND 9223372036854775807 - reserved
         RETURNING ",
        product_columns!()
    ),
    index: "products_pkey",
    samples: &["SELECT 'sku', 1"],
};

pub async fn upsert(
    connection: &mut PgConnection,
    request: UpsertProductRequest,
) -> Result<Product, Status> {
    let product = field::required("product", request.product)?;
    field::name("product.sku", &product.sku)?;
    field::required_text("product.name", &product.name, KIB)?;
    let price = field::required("product.price", product.price)?;
    field::money("product.price", &price)?;

    // A product may keep a currency that is no longer accepted, and none may be given one.
    let sql = if currency::decimals(&price.currency_code).is_some() {
        concat!(
            "INSERT INTO products (sku, name, currency, price) VALUES ($1, $2, $3, $4)
             ON CONFLICT (sku) DO UPDATE SET name = $2, currency = $3, price = $4
             RETURNING ",
            product_columns!()
        )
    } else {
        concat!(
            "UPDATE products SET name = $2, price = $4 WHERE sku = $1 AND currency = $3
             RETURNING ",
            product_columns!()
        )
    };
    let stored = sqlx::query(sql)
        .bind(product.sku)
        .bind(product.name)
        .bind(&price.currency_code)
        .bind(price.minor_units)
        .try_map(row::product)
        .fetch_optional(connection)
        .instrument(trace::database("upsert a product"));
    stored.await.map_err(database_error)?.ok_or_else(|| {
        let fault = format!("is {}, which is not a currency in ISO 4217", price.currency_code);
        field::invalid("product.price.currency_code", fault)
    })
}

pub async fn adjust_stock(
    connection: &mut PgConnection,
    AdjustStockRequest { sku, delta }: AdjustStockRequest,
) -> Result<Product, Status> {
    field::name("sku", &sku)?;
    loop {
        let query = sqlx::query(ADJUST.sql).bind(&sku).bind(delta).try_map(row::product);
        let adjusted =
            query.fetch_optional(&mut *connection).instrument(trace::database(ADJUST.name));
        if let Some(product) = adjusted.await.map_err(database_error)? {
            return Ok(product);
        }
        // Finds out why not. If the cause has gone meanwhile, the lock lets the next try succeed.
        let stock = Stock::lock(connection, &[&sku]).await.map_err(database_error)?;
        stock.check(&sku, delta.min(0).unsigned_abs())?;
        let product = stock.product(&sku)?;
        if (product.available + product.reserved).checked_add(delta).is_none() {
            return Err(AMOUNT_TOO_LARGE.because("the stock would not fit in 64 bits").into());
        }
    }
}

pub async fn get(reader: &Reader, sku: &str) -> Result<Product, Status> {
    field::name("sku", sku)?;
    let query = sqlx::query(GET.sql).bind(sku).try_map(row::product);
    let mut found = reader.fetch(GET.name, query).await.map_err(database_error)?;
    found.pop().ok_or_else(|| stock::unknown(sku))
}

pub async fn list(
    reader: &Reader,
    request: ListProductsRequest,
) -> Result<ListProductsResponse, Status> {
    const LISTING: &str = "products";
    let size = paging::size(request.page_size)?;
    let after: String =
        paging::position("page_token", &LISTING, &request.page_token)?.unwrap_or_default();
    field::text("page_token", &after, field::NAME_BYTES)?;

    let query = sqlx::query(LIST.sql).bind(after).bind(size as i64 + 1).try_map(row::product);
    let mut products = reader.fetch(LIST.name, query).await.map_err(database_error)?;
    let more = paging::cut(&mut products, size);
    let next = products.last().filter(|_| more).map(|last| paging::token(&LISTING, &last.sku));
    Ok(ListProductsResponse { products, next_page_token: next.unwrap_or_default() })
}
