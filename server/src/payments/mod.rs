//! Payments and refunds, through Stripe or the sandbox.

pub mod sandbox;
pub mod stripe;
