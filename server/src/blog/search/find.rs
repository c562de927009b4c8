//! SearchPosts: finds the newest matches, ranks them, and fetches one page.

use std::cmp::Reverse;

use onceward_api::v1::{Post, SearchPostsRequest, SearchPostsResponse, SearchResult};
use onceward_idempotency::database_error;
use onceward_support::{IndexedQuery, trace};
use serde::{Deserialize, Serialize};
use sqlx::{
    FromRow, PgConnection, PgPool, Postgres,
    postgres::{PgArguments, PgRow},
    query::QueryAs,
};
use tokio::{sync::Semaphore, task::spawn_blocking};
use tonic::Status;
use tracing::Instrument;
use uuid::Uuid;

use super::{
    query::{Query, Test},
    snippet,
    terms::Terms,
};
use crate::{
    auth::Caller,
    blog::{
        filter::Filter,
        ranges::{range, state_and_range},
        row::{self, post_columns},
    },
    database::column,
    rpc::{errors::internal, field, paging, time::Time},
};

const MAX_RANKED: usize = 2000;
const MAX_PAGE_SIZE: usize = 100;
/// How much content a page may read for its snippets.
const MAX_CONTENT_BYTES: i32 = 16 << 20;

/// How many of the newest posts are tested at first.
const SAMPLE: usize = 200;
/// Testing the newest posts goes on while at least one in this many matches. Among a million
/// posts, that is about where both indexes read as many rows.
const MAX_POSTS_PER_MATCH: usize = 25;

/// A GIN index has only bitmap scans. With the memory, one of a million rows stays exact.
const BEGIN: &str =
    "BEGIN READ ONLY; SET LOCAL enable_bitmapscan = on; SET LOCAL work_mem = '32MB'";

/// The four parts of a [`Test`], which are $5, $6, $8 and $9. As a subquery, a `tsquery` is parsed
/// once and not for each row.
macro_rules! is_match {
    () => {
        "words @@ (SELECT $5::text::tsquery) AND CASE
             WHEN $6::text IS NULL AND NOT is_truncated THEN true
             WHEN all_terms IS NULL THEN words @@ (SELECT $6::tsquery)
             ELSE all_terms LIKE ALL ($8::text[]) AND NOT all_terms LIKE ANY ($9::text[])
         END"
    };
}

const SAMPLES: &[&str] = &["SELECT 'visible', NULL, 'ffffffff-ffff-ffff-ffff-ffffffffffff', 200,
    'zugzwang', NULL, NULL, '{}', '{}'"];

/// The newest $4 posts of the range, each with whether it matches.
pub const NEWEST: IndexedQuery = IndexedQuery {
    name: "test the newest posts for words",
    sql: concat!(
        "SELECT post_id, published_at, ",
        is_match!(),
        " FROM post_search WHERE ",
        state_and_range!(DESC, "post_id"),
        " ORDER BY published_at DESC, post_id DESC LIMIT $4"
    ),
    index: "post_search_by_time",
    samples: SAMPLES,
};

/// The newest $4 of all matches. `IS TRUE` and `MATERIALIZED` keep the planner from the index on
/// time, which would read every post if few match.
pub const MATCHING: IndexedQuery = IndexedQuery {
    name: "find posts by their words",
    sql: concat!(
        "WITH matches AS MATERIALIZED (SELECT post_id, published_at FROM post_search WHERE ",
        is_match!(),
        " AND (",
        state_and_range!(DESC, "post_id"),
        ") IS TRUE)
         SELECT post_id FROM matches ORDER BY published_at DESC, post_id DESC LIMIT $4"
    ),
    index: "post_search_by_word",
    samples: SAMPLES,
};

/// By [`Query::ranking`], in millionths. `ts_rank` stays below 2, and near 0.1 for terms that are
/// only in the content. Of the titles that have every term, short ones are the closest.
pub const RANK: IndexedQuery = IndexedQuery {
    name: "rank the posts that a search found",
    sql: "SELECT post_id, published_at, content_bytes,
              (2000000 + 2000000 / (title_terms + 2)) * (words @@ (SELECT $2::text::tsquery))::integer
                  + 100000 * (words @@ (SELECT $3::text::tsquery))::integer
                  + (1000000 * ts_rank(words, (SELECT $4::text::tsquery)))::integer AS score
          FROM post_search WHERE post_id = ANY($1) ORDER BY post_id",
    index: "post_search_pkey",
    samples: &["SELECT ARRAY[gen_random_uuid()], 'tea:A', 'tea', 'tea'"],
};

/// The index may trail, so it is the post's own state that decides whether it is shown.
pub const FETCH: IndexedQuery = IndexedQuery {
    name: "get the posts that a search found",
    sql: concat!(
        "SELECT ",
        post_columns!("content"),
        " FROM posts WHERE id = ANY($1) AND $2 = CASE WHEN NOT is_published THEN 'draft'
             WHEN published_at > statement_timestamp() THEN 'scheduled' ELSE 'visible' END
         ORDER BY id"
    ),
    index: "posts_pkey",
    samples: &["SELECT ARRAY[gen_random_uuid()], 'visible'"],
};

/// A match's place in the results, where the greatest comes first. It is also the page token.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, FromRow, Serialize, Deserialize)]
struct Rank {
    score: i32,
    #[serde(with = "chrono::serde::ts_microseconds")]
    published_at: Time,
    post_id: Uuid,
    #[serde(skip)]
    content_bytes: i32,
}

pub struct Searcher {
    pool: PgPool,
    /// Leaves most of the pool to other work, however many searches are wanted.
    searches: Semaphore,
}

impl Searcher {
    pub fn new(pool: PgPool) -> Self {
        let searches = Semaphore::new(pool.options().get_max_connections().div_ceil(4) as usize);
        Self { pool, searches }
    }

    pub async fn search(
        &self,
        caller: &Caller,
        request: SearchPostsRequest,
    ) -> Result<SearchPostsResponse, Status> {
        field::required_text("query", &request.query, field::KIB)?;
        let filter = Filter::parse(caller, request.filter)?;
        if filter.is_of_deleted() {
            return Err(field::invalid(
                "filter.state",
                "may not be POST_STATE_DELETED in a search",
            ));
        }
        let size = paging::size(request.page_size)?.min(MAX_PAGE_SIZE);
        let search = (&request.query, &filter);
        let after = paging::position("page_token", &search, &request.page_token)?;
        let Some(query) = Query::parse(&request.query) else { return Ok(Default::default()) };

        let _permit = self.searches.acquire().await;
        let finding = self.page(&query, &filter, after, size);
        let (page, end) =
            finding.instrument(trace::database(MATCHING.name)).await.map_err(database_error)?;
        let (ranks, posts): (Vec<_>, Vec<_>) = page.into_iter().unzip();
        let results = spawn_blocking(move || with_snippets(posts, &query)).await;
        let mut results = results.map_err(|_panic| internal())?;

        let end =
            if paging::cut(&mut results, size) { Some(ranks[results.len() - 1]) } else { end };
        let next_page_token = end.map(|end| paging::token(&search, &end)).unwrap_or_default();
        Ok(SearchPostsResponse { results, next_page_token })
    }

    /// The posts of one page with their content, and where it ends unless it is the last.
    async fn page(
        &self,
        query: &Query,
        filter: &Filter,
        after: Option<Rank>,
        size: usize,
    ) -> sqlx::Result<(Vec<(Rank, Post)>, Option<Rank>)> {
        let mut transaction = self.pool.begin_with(BEGIN).await?;
        let ids = newest_matches(&mut transaction, &query.test(&filter.by), filter).await?;
        let [in_title, as_typed, any] = query.ranking();
        let ranking = sqlx::query_as(RANK.sql).bind(ids).bind(in_title).bind(as_typed).bind(any);
        let mut ranks: Vec<Rank> = ranking.fetch_all(&mut *transaction).await?;
        ranks.retain(|rank| after.is_none_or(|after| *rank < after));
        ranks.sort_unstable_by_key(|rank| Reverse(*rank));

        // Posts that have been hidden since they were indexed leave room for the next ones.
        let (mut page, mut rest, mut bytes) = (Vec::<(Rank, Post)>::new(), &ranks[..], 0);
        while page.len() < size && bytes < MAX_CONTENT_BYTES && !rest.is_empty() {
            let mut planned = bytes;
            let fitting = rest.iter().take(size - page.len()).take_while(|rank| {
                planned += rank.content_bytes;
                planned - rank.content_bytes < MAX_CONTENT_BYTES
            });
            let next;
            (next, rest) = rest.split_at(fitting.count());
            let fetch =
                sqlx::query(FETCH.sql).bind(column(next, |it| it.post_id)).bind(filter.state);
            let mut posts = fetch.try_map(|it| row::post(&it)).fetch_all(&mut *transaction).await?;
            for rank in next {
                let id = rank.post_id.to_string();
                if let Some(post) = posts.extract_if(.., |post| post.id == id).next() {
                    bytes += rank.content_bytes;
                    page.push((*rank, post));
                }
            }
        }
        transaction.commit().await?;
        let end = page.last().filter(|_| !rest.is_empty()).map(|(rank, _)| *rank);
        Ok((page, end))
    }
}

/// The index on words reads every match, and the one on time reads every post until it has enough.
/// So the second is used while matches are frequent, and the first for whatever is left.
async fn newest_matches(
    connection: &mut PgConnection,
    test: &Test,
    filter: &Filter,
) -> sqlx::Result<Vec<Uuid>> {
    let (mut ids, mut tested, mut before) = (Vec::new(), 0, (filter.through, Uuid::max()));
    while ids.len() * MAX_POSTS_PER_MATCH >= tested {
        let count = tested.clamp(SAMPLE, MAX_RANKED);
        let posts: Vec<(Uuid, Time, bool)> =
            bind(NEWEST, test, filter, before, count).fetch_all(&mut *connection).await?;
        ids.extend(posts.iter().filter(|(.., is_match)| *is_match).map(|(id, ..)| id));
        let Some(&(id, time, _)) = posts.get(count - 1).filter(|_| ids.len() < MAX_RANKED) else {
            ids.truncate(MAX_RANKED);
            return Ok(ids);
        };
        (tested, before) = (tested + count, (Some(time), id));
    }
    let older = bind(MATCHING, test, filter, before, MAX_RANKED - ids.len());
    ids.extend(older.fetch_all(connection).await?.into_iter().map(|(id,): (Uuid,)| id));
    Ok(ids)
}

fn bind<'a, T: for<'row> FromRow<'row, PgRow>>(
    query: IndexedQuery,
    test: &'a Test,
    filter: &Filter,
    before: (Option<Time>, Uuid),
    limit: usize,
) -> QueryAs<'a, Postgres, T, PgArguments> {
    sqlx::query_as(query.sql)
        .bind(filter.state)
        .bind(before.0)
        .bind(before.1)
        .bind(limit as i64)
        .bind(&test.words)
        .bind(&test.phrases)
        .bind(filter.after)
        .bind(&test.like_all)
        .bind(&test.like_none)
}

fn with_snippets(posts: Vec<Post>, query: &Query) -> Vec<SearchResult> {
    let mut terms = Terms::default();
    let result = |post: Post| SearchResult {
        snippet: snippet::of(&post, query, &mut terms),
        post: Some(Post { content: String::new(), ..post }),
    };
    posts.into_iter().map(result).collect()
}
