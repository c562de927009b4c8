//! Payments and refunds, through Stripe or the sandbox.
//!
//! `pay` and `refund` change the order. Between their transactions, each one's `provider` module
//! calls the provider and holds no connection.

mod pay;
mod refund;
pub mod sandbox;
mod service;
mod settings;
pub mod stripe;
mod unsettled;

pub use self::{service::Payments, settings::Settings};
