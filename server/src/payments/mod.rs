//! Payments and refunds, through Stripe or the sandbox.
//!
//! `pay` and `refund` change the order. Between their transactions, `charge` and `repay` deal with
//! the provider and hold no connection.

mod charge;
mod pay;
mod refund;
mod repay;
pub mod sandbox;
mod service;
mod settings;
pub mod stripe;
mod waiting;

pub use self::{service::Payments, settings::Settings};
