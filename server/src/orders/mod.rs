//! OrderService: products, their stock, and the life of an order.

mod create;
pub mod expiry;
pub mod lifecycle;
pub(crate) mod listing;
mod product_cache;
pub(crate) mod products;
mod row;
mod stock;

use onceward_support::IndexedQuery;

pub use self::create::CreateOrder;

pub const QUERIES: &[IndexedQuery] = &[
    products::GET,
    products::LIST,
    products::ADJUST,
    stock::READ,
    stock::LOCK_FREE,
    stock::LOCK,
    stock::MOVE,
    listing::GET,
    listing::ALL,
    listing::BY_CUSTOMER,
    listing::BY_STATE,
    lifecycle::LOCK,
    lifecycle::SAVE,
    expiry::LOCK_EXPIRED,
];
