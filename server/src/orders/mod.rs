//! OrderService: products, their stock, and the life of an order.

mod create;
pub(crate) mod erase;
pub mod expiry;
mod fields;
mod holdings;
pub mod lifecycle;
pub(crate) mod listing;
mod product_cache;
mod product_row;
pub(crate) mod products;
mod row;
mod stock;
mod totals;
pub(crate) mod update;
pub(crate) mod upsert_product;

use onceward_support::IndexedQuery;

pub use self::create::CreateOrder;

pub const QUERIES: &[IndexedQuery] = &[
    products::GET,
    products::LIST_ALL,
    products::LIST_ON_SALE,
    products::ADJUST,
    upsert_product::UPDATE,
    product_cache::LOAD,
    stock::READ,
    stock::TRY_LOCK,
    stock::LOCK,
    stock::MOVE,
    listing::GET,
    listing::ALL,
    listing::BY_CUSTOMER,
    listing::BY_STATE,
    listing::BY_EMAIL,
    lifecycle::LOCK,
    lifecycle::SAVE,
    expiry::LOCK_EXPIRED,
    erase::LOCK,
    erase::UNSETTLED,
];
