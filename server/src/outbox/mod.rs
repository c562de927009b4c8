//! Webhooks and emails that commit with the work and are sent afterwards, at least once.

pub mod backlog;
mod delivery;
mod destination;
mod email;
mod event;
mod letter;
pub mod store;
mod webhook;

use onceward_support::IndexedQuery;

pub use self::{
    delivery::{Dispatcher, Notifier},
    destination::Settings,
    event::{Events, OrderEvent, PostEvent},
};

pub const QUERIES: &[IndexedQuery] = &[store::TAKE_DUE, store::REMOVE, store::RESCHEDULE];
