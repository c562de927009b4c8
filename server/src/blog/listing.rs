//! The request for one page of posts.

use onceward_api::v1::{Post, PostFilter, PostOrder, PostView};
use onceward_idempotency::database_error;
use serde::{Deserialize, Serialize};
use sqlx::{
    Postgres, Row,
    postgres::{PgArguments, PgRow},
    query::Query,
};
use tonic::Status;
use uuid::Uuid;

use super::{
    filter::{By, Filter},
    lookup::unknown,
    ranges::{self, Queries},
    row,
};
use crate::{
    auth::{Caller, Scope},
    database::Reader,
    rpc::{
        field, paging,
        time::{self, Time},
    },
};

/// Which posts a listing has, and in what order. A token is good for one selection.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
struct Selection {
    #[serde(flatten)]
    filter: Filter,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_oldest_first: bool,
}

/// The last post of a page. Ties in time are broken by id, so none is skipped or repeated.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Position(#[serde(with = "chrono::serde::ts_microseconds")] Time, Uuid);

/// A request for one page, which its caller is allowed to make.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Listing {
    selection: Selection,
    with_content: bool,
    after: Option<Position>,
    pub size: usize,
    pub max_bytes: usize,
    /// Whether a standby may answer.
    pub may_lag: bool,
}

impl Listing {
    /// `token` is the name of the request's field and its value.
    pub fn parse(
        caller: &Caller,
        filter: Option<PostFilter>,
        order: i32,
        view: i32,
        size: usize,
        token: (&str, &str),
    ) -> Result<Self, Status> {
        let selection = Selection {
            filter: Filter::parse(caller, filter)?,
            is_oldest_first: field::enumeration::<PostOrder>("order", order)? == PostOrder::Oldest,
        };
        let after: Option<Position> = paging::position(token.0, &selection, token.1)?;
        if let Some(Position(time, _)) = after {
            time::parse(token.0, time::encode(time))?;
        }
        Ok(Self {
            with_content: field::enumeration::<PostView>("view", view)? == PostView::Full,
            // An editor must see its own writes.
            may_lag: caller.require(Scope::BlogPreview).is_err(),
            selection,
            after,
            size,
            max_bytes: paging::MAX_BYTES,
        })
    }

    /// The token that goes on after `last`.
    pub fn token(&self, last: Position) -> String {
        paging::token(&self.selection, &last)
    }

    pub fn after(self, last: Position) -> Self {
        Self { after: Some(last), ..self }
    }

    /// Asks for one post more than the page holds, so that the last page is known to be the last.
    pub fn query(&self) -> Query<'_, Postgres, PgArguments> {
        let Selection { filter, is_oldest_first } = &self.selection;
        let (near, far) = match is_oldest_first {
            true => (filter.after, filter.through),
            false => (filter.through, filter.after),
        };
        let starts = near.map(|time| Position(time, Uuid::max())).into_iter().chain(self.after);
        let start = if *is_oldest_first { starts.max() } else { starts.min() };
        let range = |Queries { newest, oldest }| {
            sqlx::query(if *is_oldest_first { oldest.sql } else { newest.sql })
                .bind(filter.state)
                .bind(start.map(|Position(time, _)| time))
                .bind(start.map_or(Uuid::max(), |Position(_, id)| id))
                .bind(self.size as i64 + 1)
                .bind(self.with_content)
                .bind(self.max_bytes as i64)
                .bind(far)
        };
        match &filter.by {
            by if filter.is_of_deleted() => range(ranges::DELETED)
                .bind(if let By::Author(id) = by { Some(id) } else { None })
                .bind(if let By::Tag(tag) = by { Some(tag) } else { None })
                .bind(if let By::Featured(featured) = by { Some(featured) } else { None }),
            By::Nothing => range(ranges::ALL),
            By::Featured(featured) => range(ranges::BY_FEATURED).bind(featured),
            By::Author(id) => range(ranges::BY_AUTHOR).bind(id),
            By::Tag(tag) => range(ranges::BY_TAG).bind(tag),
        }
    }

    /// Decodes a row of [`query`](Self::query).
    pub fn post(&self, row: &PgRow) -> sqlx::Result<(Post, Position)> {
        let time = row.try_get(row::COLUMNS)?;
        let delete_time = self.selection.filter.is_of_deleted().then(|| time::encode(time));
        Ok((Post { delete_time, ..row::post(row)? }, Position(time, row.try_get(0)?)))
    }
}

impl Position {
    /// Where a post stands, if the caller may know of it.
    pub async fn of(reader: &Reader, caller: &Caller, post_id: &str) -> Result<Self, Status> {
        let (id, mut position) = (field::id("after_post_id", post_id)?, None);
        let keep = |row: PgRow| {
            if row.try_get(1)? || caller.require(Scope::BlogPreview).is_ok() {
                position = Some(Self(row.try_get(0)?, id));
            }
            Ok(0)
        };
        let query = sqlx::query(ranges::POSITION.sql).bind(id);
        reader.for_each(ranges::POSITION.name, query, keep).await.map_err(database_error)?;
        position.ok_or_else(unknown)
    }
}
