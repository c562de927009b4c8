//! Payments and refunds, through Stripe or the sandbox.
//!
//! `pay` and `refund` change the order. Between their transactions, `charge` and `repay` deal with
//! the provider and hold no connection.

mod charge;
pub(crate) mod pay;
pub(crate) mod refund;
mod repay;
pub mod sandbox;
pub(crate) mod settings;
pub mod stripe;
mod waiting;
