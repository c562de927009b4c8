//! BlogService: posts, their listings and their views.

pub mod announce;
mod changes;
mod create;
mod edit;
pub(crate) mod fields;
mod listing;
mod lookup;
mod pages;
mod reads;
pub mod row;
mod service;
pub mod slug;
mod stream;
mod upsert;
mod views;

use onceward_support::IndexedQuery;

pub use self::{
    create::CreatePost, reads::Reads, service::Blog, stream::Frames, upsert::UpsertPost,
    views::RecordView,
};

pub const QUERIES: &[IndexedQuery] = &[
    lookup::BY_ID,
    lookup::BY_SLUG,
    listing::ALL,
    listing::BY_FEATURED,
    listing::BY_AUTHOR,
    listing::BY_TAG,
    create::TAKEN_SLUGS,
    upsert::READ,
    upsert::LOCK,
    edit::LOCK,
    changes::LOCK_UNCHANGED,
    views::COUNT,
    announce::TAKE_DUE,
];
