//! BlogService: posts, their listings, search, revisions and views.

pub mod announce;
mod changes;
mod counts;
mod create;
mod edit;
mod expiry;
pub(crate) mod fields;
mod filter;
mod listing;
mod lookup;
mod mask;
mod pages;
mod purge;
mod ranges;
mod reads;
mod revisions;
pub mod row;
mod search;
mod service;
pub mod slug;
mod stream;
mod upsert;
mod views;
mod writes;

use onceward_support::IndexedQuery;

pub use self::{
    create::CreatePost, expiry::pass as expire_deleted, reads::Reads,
    search::indexer::pass as index, service::Blog, stream::Frames, upsert::UpsertPost,
    views::RecordView,
};

pub const QUERIES: &[IndexedQuery] = &[
    lookup::BY_ID,
    lookup::BY_SLUG,
    lookup::BY_FORMER_SLUG,
    ranges::ALL.newest,
    ranges::ALL.oldest,
    ranges::BY_FEATURED.newest,
    ranges::BY_FEATURED.oldest,
    ranges::BY_AUTHOR.newest,
    ranges::BY_AUTHOR.oldest,
    ranges::BY_TAG.newest,
    ranges::BY_TAG.oldest,
    ranges::DELETED.newest,
    ranges::DELETED.oldest,
    ranges::BY_COAUTHOR,
    ranges::POSITION,
    create::TAKEN_SLUGS,
    upsert::READ,
    upsert::LOCK,
    edit::LOCK,
    writes::LOCK_UNCHANGED,
    views::COUNT,
    announce::TAKE_DUE,
    revisions::LIST,
    revisions::LOCK,
    expiry::LOCK_EXPIRED,
    revisions::REMOVE,
    counts::BY_TAG,
    counts::BY_AUTHOR,
    counts::BY_MONTH,
    search::NEWEST,
    search::MATCHING,
    search::RANK,
    search::FETCH,
    search::indexer::DUE,
    search::indexer::BACKFILL,
    search::indexer::READ,
    search::indexer::REMOVE,
];
