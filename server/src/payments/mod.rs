//! Payments and refunds, through Stripe or the sandbox.
//!
//! `pay`, `refund`, `cancel` and `events` change the order. They call the provider only between
//! transactions, and hold no connection meanwhile.

mod cancel;
mod events;
mod pay;
mod refund;
pub mod sandbox;
mod service;
mod settings;
pub mod stripe;
mod unsettled;

pub use self::{service::Payments, settings::Settings};
