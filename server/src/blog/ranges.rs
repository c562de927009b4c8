//! The queries of listings. Each reads one range of an index, or merges two.
//!
//! They return the posts in state $1 that come after the position ($2, $3), as far as the time $7:
//! up to $4 of them, with content if $5. They stop with the first post that passes $6 bytes, so
//! that a page of long posts is not fetched only to be cut. The filter's value is $8.

use onceward_support::IndexedQuery;

use super::row::{bytes_before, post_columns};

/// The posts in state $1 after the position ($2, $3) and as far as the time $7, given their id column.
///
/// Both ends of the range are index conditions. The present is folded into them: given two bounds
/// on one side, PostgreSQL may start from the wrong one.
macro_rules! range {
    (DESC, $id:literal) => {
        concat!(
            "published_at > greatest($7, CASE $1 WHEN 'scheduled' THEN now() ELSE '-infinity' END)
             AND (published_at, ",
            $id,
            ") < (least($2, CASE $1 WHEN 'visible' THEN now() ELSE 'infinity' END), $3)"
        )
    };
    (ASC, $id:literal) => {
        concat!(
            "published_at <= least($7, CASE $1 WHEN 'visible' THEN now() ELSE 'infinity' END)
             AND (published_at, ",
            $id,
            ") > (greatest($2, CASE $1 WHEN 'scheduled' THEN now() ELSE '-infinity' END), $3)"
        )
    };
}

/// The same, for a table whose index starts with `is_published`.
macro_rules! state_and_range {
    ($order:ident, $id:literal) => {
        concat!("is_published = ($1 <> 'draft') AND ", range!($order, $id))
    };
}

pub(super) use {range, state_and_range};

macro_rules! order_by {
    ($order:ident) => {
        concat!(" ORDER BY published_at ", stringify!($order), ", id ", stringify!($order))
    };
}

/// The posts of `$source` that are in the range.
macro_rules! live {
    ($order:ident, $source:expr, $filter:literal) => {
        concat!(
            "SELECT ",
            post_columns!("content"),
            ", published_at FROM ",
            $source,
            " WHERE ",
            $filter,
            " ",
            state_and_range!($order, "id")
        )
    };
}

/// The entries of a table that indexes posts, each with its post. `OFFSET 0` keeps the lookup a
/// subquery, which makes the entries lead whatever the statistics say. Its order rules out the
/// other indexes that have `id`, which cost the same on a tiny table.
macro_rules! entries {
    ($table:literal) => {
        concat!(
            $table,
            " AS entry (id), LATERAL (
                SELECT slug, title, summary, author_id, coauthor_ids, byline, tags, is_featured,
                    source, extra, publish_time, create_time, update_time, view_count, version,
                    content
                FROM posts WHERE posts.id = ANY(ARRAY[entry.id]) ORDER BY posts.id OFFSET 0
            ) AS post"
        )
    };
}

macro_rules! all {
    ($order:ident) => {
        live!($order, "posts", "")
    };
}

macro_rules! by_featured {
    ($order:ident) => {
        live!($order, "posts", "is_featured = $8 AND")
    };
}

macro_rules! by_tag {
    ($order:ident) => {
        live!($order, entries!("post_tags"), "tag = normalize($8) AND")
    };
}

macro_rules! by_author {
    ($order:ident) => {
        concat!(
            "(",
            live!($order, "posts", "author_id = $8 AND"),
            order_by!($order),
            " LIMIT $4) UNION ALL (",
            live!($order, entries!("post_coauthors"), "coauthor_id = $8 AND"),
            order_by!($order),
            " LIMIT $4)"
        )
    };
}

/// Deleted posts are kept for a month, so their filters need no indexes: author $8, tag $9 and
/// featured $10, each unless it is null.
macro_rules! deleted {
    ($order:ident) => {
        concat!(
            "SELECT * FROM (SELECT *, delete_time AS published_at FROM post_revisions) AS revision
             WHERE ($8::text IS NULL OR author_id = $8 OR $8 = ANY(coauthor_ids))
                 AND ($9::text IS NULL OR normalize($9) IN (SELECT normalize(unnest(tags))))
                 AND ($10::boolean IS NULL OR is_featured = $10)
                 AND delete_time IS NOT NULL AND ",
            range!($order, "id")
        )
    };
}

macro_rules! page {
    ($order:ident, $posts:ident) => {
        concat!(
            "SELECT ",
            post_columns!("CASE WHEN $5 THEN content ELSE '' END"),
            ", published_at FROM (SELECT *, ",
            bytes_before!("CASE WHEN $5 THEN octet_length(content) ELSE 0 END", order_by!($order)),
            " FROM (",
            $posts!($order),
            ") AS listed",
            order_by!($order),
            " LIMIT $4) AS page WHERE bytes_before <= $6"
        )
    };
}

macro_rules! first_page {
    ($state:literal, $value:literal) => {
        concat!(
            "SELECT '",
            $state,
            "', NULL, 'ffffffff-ffff-ffff-ffff-ffffffffffff', 21, false, 2097152, NULL",
            $value,
            " FROM posts ORDER BY id DESC LIMIT 1"
        )
    };
}

/// `$value` is the sample of the filter's value, after a comma.
macro_rules! listing {
    ($name:literal, $index:literal, $posts:ident, $value:literal) => {{
        const SAMPLES: &[&str] = &[
            first_page!("visible", $value),
            first_page!("scheduled", $value),
            first_page!("draft", $value),
            concat!(
                "SELECT 'visible', published_at, id, 21, false, 2097152, NULL",
                $value,
                " FROM posts WHERE is_published ORDER BY published_at, id OFFSET 200 LIMIT 1"
            ),
        ];
        Queries {
            newest: IndexedQuery {
                name: $name,
                sql: page!(DESC, $posts),
                index: $index,
                samples: SAMPLES,
            },
            oldest: IndexedQuery {
                name: concat!($name, ", oldest first"),
                sql: page!(ASC, $posts),
                index: $index,
                samples: SAMPLES,
            },
        }
    }};
}

/// The queries of one listing: newest first, and oldest first.
pub struct Queries {
    pub newest: IndexedQuery,
    pub oldest: IndexedQuery,
}

pub const ALL: Queries = listing!("list posts", "posts_by_time", all, "");
pub const BY_FEATURED: Queries =
    listing!("list featured posts", "posts_by_featured", by_featured, ", true");
pub const BY_AUTHOR: Queries =
    listing!("list posts by author", "posts_by_author", by_author, ", author_id");
pub const BY_TAG: Queries =
    listing!("list posts by tag", "posts_by_tag", by_tag, ", coalesce(tags[1], 'tag')");
pub const DELETED: Queries =
    listing!("list deleted posts", "posts_by_deletion", deleted, ", NULL, NULL, NULL");

/// The other range that a listing by author reads.
pub const BY_COAUTHOR: IndexedQuery = IndexedQuery {
    name: "list posts by co-author",
    index: "posts_by_coauthor",
    samples: &[first_page!("visible", ", (SELECT min(coauthor_id) FROM post_coauthors)")],
    ..BY_AUTHOR.newest
};

/// The time of a live or deleted post in listings, and whether it is visible.
pub const POSITION: IndexedQuery = IndexedQuery {
    name: "find a post's place in listings",
    sql: "SELECT published_at, is_published AND published_at <= now() FROM posts WHERE id = $1
          UNION ALL
          SELECT delete_time, false FROM (
              SELECT delete_time FROM post_revisions WHERE id = $1 ORDER BY version DESC LIMIT 1
          ) AS latest WHERE delete_time IS NOT NULL",
    index: "posts_pkey",
    samples: &["SELECT id FROM posts ORDER BY id LIMIT 1"],
};
