//! Webhooks and emails that commit with the work and are sent afterwards, at least once.

pub mod backlog;
mod backoff;
mod destination;
mod dispatcher;
mod email;
mod email_text;
mod event;
mod recorder;
pub mod registry;
pub mod scrub;
mod sender;
mod settings;
mod store;
mod webhook;

use onceward_support::IndexedQuery;

pub use self::{
    dispatcher::{Dispatcher, Notifier},
    event::{Events, OrderEvent, PostEvent},
    settings::Settings,
};

pub const QUERIES: &[IndexedQuery] = &[
    store::TAKE_DUE,
    store::REMOVE,
    store::RESCHEDULE,
    store::CORRECT_DUE_TIMES,
    backlog::COUNT,
    scrub::SCAN,
];
