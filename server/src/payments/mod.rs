//! Payments and refunds, through Stripe or the sandbox.
