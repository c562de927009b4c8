//! OrderService, apart from payments.

mod life;
mod listing;
mod placing;
mod products;
