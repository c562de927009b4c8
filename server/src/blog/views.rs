//! RecordView: adds one to a post's view count, for a group of requests in one statement.

use std::collections::HashMap;

use onceward_api::v1::{RecordViewRequest, RecordViewResponse};
use onceward_idempotency::{BatchHandler, BatchResult};
use onceward_support::{IndexedQuery, trace};
use sqlx::PgConnection;
use tonic::Status;
use tracing::Instrument;
use uuid::Uuid;

use super::lookup::unknown;
use crate::rpc::field;

/// Adds $2 views to the visible posts $1, and returns the counts from before. `IS TRUE` keeps the
/// planner from taking the test of visibility for a reason to use a listing's index. A group's
/// transaction may be older than its members, so `now()` could miss a post that they have seen.
/// The index returns the posts in the order of their ids, so groups do not deadlock.
pub const COUNT: IndexedQuery = IndexedQuery {
    name: "count views",
    sql: "UPDATE posts
          SET view_count = view_count + ($2::bigint[])[array_position($1::uuid[], id)]
          WHERE id = ANY($1) AND (is_published AND published_at <= statement_timestamp()) IS TRUE
          RETURNING id, view_count - ($2::bigint[])[array_position($1::uuid[], id)]",
    index: "posts_pkey",
    samples: &["SELECT ARRAY[gen_random_uuid()], ARRAY[1]"],
};

pub struct RecordView;

impl BatchHandler for RecordView {
    type Request = RecordViewRequest;
    type Input = Uuid;
    type Response = RecordViewResponse;

    fn parse(&self, _: &str, request: RecordViewRequest) -> Result<Uuid, Status> {
        field::id("post_id", &request.post_id)
    }

    fn rows(&self, post: &Uuid) -> Vec<String> {
        vec![post.to_string()]
    }

    async fn run(
        &self,
        transaction: &mut PgConnection,
        posts: Vec<Uuid>,
    ) -> BatchResult<RecordViewResponse> {
        let mut views = HashMap::<Uuid, i64>::new();
        posts.iter().for_each(|&id| *views.entry(id).or_default() += 1);
        let (ids, views): (Vec<_>, Vec<_>) = views.into_iter().unzip();

        let query = sqlx::query_as(COUNT.sql).bind(ids).bind(views);
        let counts = query.fetch_all(transaction).instrument(trace::database(COUNT.name)).await?;
        let mut counts: HashMap<Uuid, i64> = counts.into_iter().collect();
        let count = |id| {
            let count = counts.get_mut(&id).ok_or_else(unknown)?;
            *count += 1;
            Ok(RecordViewResponse { view_count: *count })
        };
        Ok(posts.into_iter().map(count).collect())
    }
}
