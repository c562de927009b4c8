//! A product as its table holds it.

use onceward_api::v1::{Money, Product};
use prost::Message;
use prost_types::Struct;
use sqlx::{Row, postgres::PgRow};

/// The columns that [`for_sale`] reads.
macro_rules! sale_columns {
    () => {
        "sku, name, currency, price, available, reserved, archived"
    };
}

/// The columns that [`product`] reads.
macro_rules! product_columns {
    () => {
        "sku, name, currency, price, available, reserved, archived, description, extra"
    };
}

pub(super) use {product_columns, sale_columns};

/// What an order needs of a product, which leaves out the fields that may be large.
pub fn for_sale(row: PgRow) -> sqlx::Result<Product> {
    Ok(Product {
        sku: row.try_get(0)?,
        name: row.try_get(1)?,
        price: Some(Money { currency_code: row.try_get(2)?, minor_units: row.try_get(3)? }),
        available: row.try_get(4)?,
        reserved: row.try_get(5)?,
        archived: row.try_get(6)?,
        ..Product::default()
    })
}

pub fn product(row: PgRow) -> sqlx::Result<Product> {
    let description = row.try_get(7)?;
    let extra = Struct::decode(row.try_get::<&[u8], _>(8)?).map_err(sqlx::Error::decode)?;
    let extra = Some(extra).filter(|extra| !extra.fields.is_empty());
    Ok(Product { description, extra, ..for_sale(row)? })
}
