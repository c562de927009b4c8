//! CreatePost, for one request or a group of them.

use onceward_api::v1::{CreatePostRequest, Post};
use onceward_idempotency::{BatchHandler, BatchResult, Clock, Prepared, PreparedHandler, Writes};
use onceward_support::{IndexedQuery, trace};
use sqlx::PgConnection;
use tonic::Status;
use tracing::Instrument;

use super::{
    changes::{Changes, slug_taken},
    fields,
};
use crate::{database::column, rpc::field};

pub const TAKEN_SLUGS: IndexedQuery = IndexedQuery {
    name: "find the slugs that are taken",
    sql: "SELECT slug FROM posts WHERE slug = ANY($1)",
    index: "posts_by_slug",
    samples: &["SELECT ARRAY['slug']"],
};

#[derive(Clone)]
pub struct CreatePost(pub Clock);

/// A post that is fit to be stored.
pub struct NewPost {
    post: Post,
    traceparent: Option<String>,
}

impl BatchHandler for CreatePost {
    type Request = CreatePostRequest;
    type Input = NewPost;
    type Response = Post;

    fn parse(&self, _: &str, request: CreatePostRequest) -> Result<NewPost, Status> {
        let mut post = field::required("post", request.post)?;
        fields::check(&mut post)?;
        fields::complete(&mut post)?;
        Ok(NewPost { post, traceparent: trace::current() })
    }

    fn rows(&self, new: &NewPost) -> Vec<String> {
        vec![new.post.slug.clone()]
    }

    async fn run(&self, transaction: &mut PgConnection, posts: Vec<NewPost>) -> BatchResult<Post> {
        let query = sqlx::query_scalar(TAKEN_SLUGS.sql).bind(column(&posts, |new| &new.post.slug));
        let taken = query
            .fetch_all(&mut *transaction)
            .instrument(trace::database(TAKEN_SLUGS.name))
            .await?;
        let (results, writes) = self.create_all(&Vec::from_iter(&posts), &taken);
        writes.run(transaction, "insert posts").await.map(|()| results)
    }
}

impl PreparedHandler for CreatePost {
    /// Assumes that the slugs are free.
    async fn prepare(&self, posts: &[&NewPost]) -> sqlx::Result<Prepared<Post>> {
        let (results, writes) = self.create_all(posts, &[]);
        Ok(Prepared { responses: results.into_iter().map(Result::ok).collect(), writes })
    }
}

impl CreatePost {
    fn create_all(
        &self,
        posts: &[&NewPost],
        taken: &[String],
    ) -> (Vec<Result<Post, Status>>, Writes) {
        let mut changes = Changes::new(&self.0, Vec::new());
        let results =
            posts.iter().map(|NewPost { post, traceparent }| match taken.contains(&post.slug) {
                true => Err(slug_taken(&post.slug).into()),
                false => changes.create(post, traceparent),
            });
        (results.collect(), changes.into_writes())
    }
}
