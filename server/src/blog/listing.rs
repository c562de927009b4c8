//! The request for one page of posts, and its query: one range of one index.

use onceward_api::v1::{Post, PostFilter, PostState, PostView, post_filter};
use onceward_support::IndexedQuery;
use serde::{Deserialize, Serialize};
use sqlx::{Postgres, postgres::PgArguments, query::Query};
use tonic::Status;
use uuid::Uuid;

use super::row::post_columns;
use crate::{
    auth::{Caller, Scope},
    rpc::{field, paging, time},
};

/// The posts in state $1 that come after the position ($2, $3), up to $4 of them, with content if
/// $5. It stops with the first post that passes $6 bytes, so that a page of long posts is not
/// fetched only to be cut. The filter's value is $7.
///
/// Both ends of the range are index conditions. A visible post's upper bound is folded into the
/// row comparison: given two upper bounds, PostgreSQL may start from the wrong one.
macro_rules! listing {
    ($name:literal, $index:literal, $source:literal, $filter:literal, $sample:literal) => {
        IndexedQuery {
            name: $name,
            sql: concat!(
                "SELECT ",
                post_columns!("CASE WHEN $5 THEN content ELSE '' END"),
                " FROM (
                    SELECT *, coalesce(sum(
                        octet_length(summary) + coalesce(octet_length(extra), 0)
                            + CASE WHEN $5 THEN octet_length(content) ELSE 0 END
                    ) OVER (
                        ORDER BY published_at DESC, id DESC ROWS UNBOUNDED PRECEDING
                    ), 0) - octet_length(summary) - coalesce(octet_length(extra), 0)
                        - CASE WHEN $5 THEN octet_length(content) ELSE 0 END AS bytes_before
                    FROM ",
                $source,
                " WHERE ",
                $filter,
                " is_published = ($1 <> 'draft')
                        AND published_at > CASE $1 WHEN 'scheduled' THEN now() ELSE '-infinity' END
                        AND (published_at, id)
                            < (least($2, CASE $1 WHEN 'visible' THEN now() ELSE 'infinity' END), $3)
                    ORDER BY published_at DESC, id DESC LIMIT $4
                ) AS page WHERE bytes_before <= $6"
            ),
            index: $index,
            samples: &[
                first_page!("visible", $sample),
                first_page!("scheduled", $sample),
                first_page!("draft", $sample),
                concat!(
                    "SELECT 'visible', published_at, id, 21, false, 2097152",
                    $sample,
                    " FROM posts WHERE is_published
                      ORDER BY published_at, id OFFSET 200 LIMIT 1"
                ),
            ],
        }
    };
}

macro_rules! first_page {
    ($state:literal, $sample:literal) => {
        concat!(
            "SELECT '",
            $state,
            "', NULL, 'ffffffff-ffff-ffff-ffff-ffffffffffff', 21, false, 2097152",
            $sample,
            " FROM posts ORDER BY id DESC LIMIT 1"
        )
    };
}

pub const ALL: IndexedQuery = listing!("list posts", "posts_by_time", "posts", "", "");
pub const BY_FEATURED: IndexedQuery =
    listing!("list featured posts", "posts_by_featured", "posts", "is_featured = $7 AND", ", true");
pub const BY_AUTHOR: IndexedQuery = listing!(
    "list posts by author",
    "posts_by_author",
    "posts",
    "author_id = $7 AND",
    ", author_id"
);
/// `OFFSET 0` keeps the lookup a subquery, which makes the tag's index lead whatever the
/// statistics say.
pub const BY_TAG: IndexedQuery = listing!(
    "list posts by tag",
    "posts_by_tag",
    "post_tags AS entry (id), LATERAL (
        SELECT slug, title, summary, author_id, byline, tags, is_featured, source, extra,
            publish_time, create_time, update_time, view_count, version, content
        FROM posts WHERE posts.id = entry.id OFFSET 0
    ) AS post",
    "tag = normalize($7) AND",
    ", coalesce(tags[1], 'tag')"
);

/// Which posts a listing has. A token is good for one filter.
#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
struct Filter {
    by: By,
    state: &'static str,
}

#[derive(Clone, PartialEq, Eq, Hash, Serialize)]
enum By {
    Nothing,
    Author(String),
    Tag(String),
    Featured(bool),
}

/// The last post of a page. Ties in time are broken by id, so none is skipped or repeated.
#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Position(#[serde(with = "chrono::serde::ts_microseconds")] time::Time, Uuid);

/// A request for one page, which its caller is allowed to make.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Listing {
    filter: Filter,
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
        view: i32,
        size: usize,
        token: (&str, &str),
    ) -> Result<Self, Status> {
        let filter = filter.unwrap_or_default();
        let state = match field::enumeration("filter.state", filter.state)? {
            PostState::Unspecified | PostState::Visible => "visible",
            PostState::Scheduled => caller.require(Scope::BlogPreview).map(|()| "scheduled")?,
            PostState::Draft => caller.require(Scope::BlogPreview).map(|()| "draft")?,
            PostState::Deleted => return Err(field::invalid("filter.state", "is not supported")),
        };
        let by = match filter.by {
            None => By::Nothing,
            Some(post_filter::By::Featured(featured)) => By::Featured(featured),
            Some(post_filter::By::AuthorId(id)) => {
                field::text("filter.author_id", &id, field::NAME_BYTES).map(|()| By::Author(id))?
            }
            Some(post_filter::By::Tag(tag)) => {
                field::name("filter.tag", &tag).map(|()| By::Tag(tag))?
            }
        };
        let filter = Filter { by, state };
        let after: Option<Position> = paging::position(token.0, &filter, token.1)?;
        if let Some(Position(time, _)) = after {
            time::parse(token.0, time::encode(time))?;
        }
        Ok(Self {
            with_content: field::enumeration::<PostView>("view", view)? == PostView::Full,
            // An editor must see its own writes.
            may_lag: caller.require(Scope::BlogPreview).is_err(),
            filter,
            after,
            size,
            max_bytes: paging::MAX_BYTES,
        })
    }

    /// The token that goes on after `last`.
    pub fn token(&self, last: Position) -> String {
        paging::token(&self.filter, &last)
    }

    pub fn after(self, last: Position) -> Self {
        Self { after: Some(last), ..self }
    }

    /// Asks for one post more than the page holds, so that the last page is known to be the last.
    pub fn query(&self) -> Query<'_, Postgres, PgArguments> {
        let range = |listing: IndexedQuery| {
            sqlx::query(listing.sql)
                .bind(self.filter.state)
                .bind(self.after.map(|Position(time, _)| time))
                .bind(self.after.map_or(Uuid::max(), |Position(_, id)| id))
                .bind(self.size as i64 + 1)
                .bind(self.with_content)
                .bind(self.max_bytes as i64)
        };
        match &self.filter.by {
            By::Nothing => range(ALL),
            By::Featured(featured) => range(BY_FEATURED).bind(featured),
            By::Author(id) => range(BY_AUTHOR).bind(id),
            By::Tag(tag) => range(BY_TAG).bind(tag),
        }
    }
}

impl Position {
    /// Mirrors the column `published_at`.
    pub fn of(post: &Post) -> Option<Self> {
        let time = if post.published { post.publish_time } else { post.create_time };
        Some(Self(time::decode(time?)?, post.id.parse().ok()?))
    }
}
