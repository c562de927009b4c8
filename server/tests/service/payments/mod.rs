//! Payments and refunds, judged by the money that moves at the provider.

pub mod dashboard;
pub mod provider;

mod commits;
pub mod till;

mod challenges;
mod crashes;
mod events;
mod operator;
mod outages;
mod pauses;
mod paying;
mod races;
mod refunds;
mod restocking;
mod sandbox;
mod settings;
