//! UpsertProduct.

use onceward_api::v1::{Product, UpsertProductRequest};
use onceward_idempotency::database_error;
use onceward_support::{IndexedQuery, trace};
use prost::Message;
use sqlx::PgConnection;
use tonic::Status;
use tracing::Instrument;

use super::{
    product_row::{self, product_columns},
    stock,
};
use crate::rpc::{
    currency, extra,
    field::{self, KIB},
    mask, money,
};

const WRITABLE: [&str; 5] = ["name", "price", "description", "extra", "archived"];
const IGNORED: [&str; 3] = ["sku", "available", "reserved"];
const MAX_DESCRIPTION_BYTES: usize = 64 * KIB;

/// Writes the fields that $8 names, to a product in the currency $9 if that is not null.
pub const UPDATE: IndexedQuery = IndexedQuery {
    name: "update a product",
    sql: concat!(
        "UPDATE products SET
             name = CASE WHEN 'name' = ANY($8::text[]) THEN $2 ELSE name END,
             currency = CASE WHEN 'price' = ANY($8) THEN $3 ELSE currency END,
             price = CASE WHEN 'price' = ANY($8) THEN $4 ELSE price END,
             description = CASE WHEN 'description' = ANY($8) THEN $5 ELSE description END,
             extra = CASE WHEN 'extra' = ANY($8) THEN $6 ELSE extra END,
             archived = CASE WHEN 'archived' = ANY($8) THEN $7 ELSE archived END
         WHERE sku = $1 AND currency = coalesce($9, currency)
         RETURNING ",
        product_columns!()
    ),
    index: "products_pkey",
    samples: &["SELECT 'sku', 'name', 'USD', 1, '', '', false, ARRAY['name'], 'USD'"],
};

const INSERT: &str = concat!(
    "INSERT INTO products (sku, name, currency, price, description, extra, archived)
     VALUES ($1, $2, $3, $4, $5, $6, $7) ON CONFLICT (sku) DO NOTHING
     RETURNING ",
    product_columns!()
);

pub async fn run(
    connection: &mut PgConnection,
    request: UpsertProductRequest,
) -> Result<Product, Status> {
    let mut product = field::required("product", request.product)?;
    let mask = mask::parse(request.update_mask, &WRITABLE, &IGNORED)?;
    extra::check("product.extra", &mut product.extra)?;
    let written = mask.unwrap_or_else(|| written_by_default(&product));
    check(&product, &written)?;

    let code = money::currency(&product.price);
    let is_known = currency::decimals(code).is_some();
    let extra = product.extra.as_ref().map(Message::encode_to_vec).unwrap_or_default();
    let statement = |sql: &'static str| {
        let query = sqlx::query(sql).bind(&product.sku).bind(&product.name).bind(code);
        let query = query.bind(money::minor_units(&product.price)).bind(&product.description);
        query.bind(&extra).bind(product.archived)
    };
    // A product may keep a currency that is no longer accepted, and none may be given one.
    let required_currency = (written.contains(&"price") && !is_known).then_some(code);
    loop {
        let update = statement(UPDATE.sql).bind(&written).bind(required_currency);
        let update = update.try_map(product_row::product).fetch_optional(&mut *connection);
        let updated = update.instrument(trace::database(UPDATE.name)).await;
        if let Some(product) = updated.map_err(database_error)? {
            return Ok(product);
        }
        if !is_known && product.price.is_some() {
            let fault = format!("is {code}, which is not a currency in ISO 4217");
            return Err(field::invalid("product.price.currency_code", fault));
        }
        if product.name.trim().is_empty() || product.price.is_none() {
            return Err(stock::unknown(&product.sku));
        }
        // This finds nothing only if another request has just created the product.
        let insert = statement(INSERT).try_map(product_row::product);
        let insert = insert.fetch_optional(&mut *connection);
        let inserted = insert.instrument(trace::database("create a product")).await;
        if let Some(product) = inserted.map_err(database_error)? {
            return Ok(product);
        }
    }
}

/// Without a mask, the name and the price are always written, and the other fields only if set.
fn written_by_default(product: &Product) -> Vec<&'static str> {
    let Product { description, extra, archived, .. } = product;
    let is_set = [true, true, !description.is_empty(), extra.is_some(), *archived];
    WRITABLE.into_iter().zip(is_set).filter_map(|(name, is_set)| is_set.then_some(name)).collect()
}

/// A new product takes every field, so each is checked whether or not it is `written`.
fn check(product: &Product, written: &[&str]) -> Result<(), Status> {
    field::name("product.sku", &product.sku)?;
    let check_name = if written.contains(&"name") { field::required_text } else { field::text };
    check_name("product.name", &product.name, KIB)?;
    if written.contains(&"price") || product.price.is_some() {
        field::money("product.price", field::required("product.price", product.price.as_ref())?)?;
    }
    field::text("product.description", &product.description, MAX_DESCRIPTION_BYTES)
}
