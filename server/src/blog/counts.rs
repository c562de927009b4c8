//! CountPosts, from the counts that the indexer keeps.

use onceward_api::v1::{CountPostsRequest, CountPostsResponse, PostCount, PostGrouping};
use onceward_idempotency::database_error;
use onceward_support::IndexedQuery;
use sqlx::{Row, postgres::PgRow};
use tonic::Status;

use crate::{
    database::Reader,
    rpc::{field, paging},
};

/// Up to $2 counts of one kind of label, after the value $1. Counts lag behind the posts, so
/// `$is_current` confirms that a value still has a visible post. The range ends at `kind;`, since a
/// semicolon sorts just after a colon.
macro_rules! counts {
    ($kind:literal, $is_current:expr) => {
        IndexedQuery {
            name: concat!("count posts by ", $kind),
            sql: concat!(
                "SELECT value, count FROM (
                     SELECT label, substr(label, strpos(label, ':') + 1) AS value, count
                     FROM post_counts WHERE label > '",
                $kind,
                ":' || $1 AND label < '",
                $kind,
                ";' ORDER BY label OFFSET 0
                 ) AS counts WHERE ",
                $is_current,
                " ORDER BY label LIMIT $2"
            ),
            index: "post_counts_pkey",
            samples: &["SELECT '', 21"],
        }
    };
}

macro_rules! has_visible {
    ($table:literal, $column:literal) => {
        concat!(
            "(SELECT true FROM ",
            $table,
            " WHERE ",
            $column,
            " = value AND is_published AND published_at <= now() LIMIT 1)"
        )
    };
}

pub const BY_TAG: IndexedQuery = counts!("tag", has_visible!("post_tags", "tag"));
pub const BY_AUTHOR: IndexedQuery = counts!(
    "author",
    concat!(
        has_visible!("posts", "author_id"),
        " OR ",
        has_visible!("post_coauthors", "coauthor_id")
    )
);
pub const BY_MONTH: IndexedQuery = counts!("month", "true");

pub async fn list(
    reader: &Reader,
    request: CountPostsRequest,
) -> Result<CountPostsResponse, Status> {
    let counting = match field::enumeration("by", request.by)? {
        PostGrouping::Unspecified => return Err(field::invalid("by", "is required")),
        PostGrouping::Tag => BY_TAG,
        PostGrouping::Author => BY_AUTHOR,
        PostGrouping::Month => BY_MONTH,
    };
    let size = paging::size(request.page_size)?;
    let after: String =
        paging::position("page_token", &request.by, &request.page_token)?.unwrap_or_default();
    field::text("page_token", &after, field::KIB)?;

    let count = |row: PgRow| Ok(PostCount { value: row.try_get(0)?, count: row.try_get(1)? });
    let query = sqlx::query(counting.sql).bind(after).bind(size as i64 + 1).try_map(count);
    let mut counts = reader.fetch(counting.name, query).await.map_err(database_error)?;
    let next_page_token = paging::finish(&mut counts, size, &request.by, |last| last.value.clone());
    Ok(CountPostsResponse { counts, next_page_token })
}
