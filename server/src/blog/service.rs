//! Routes each RPC of BlogService to its handler. The pipeline sends GetPost, ListPosts and
//! StreamPosts straight to `Reads`.

use futures_util::stream::Empty;
use onceward_api::v1::{blog_service_server::BlogService, *};
use onceward_idempotency::{BatchHandler, Claim, Clock, Engine};
use sqlx::PgPool;
use tonic::{Request, Response, Result};

use super::{CreatePost, RecordView, UpsertPost, counts, edit, purge, revisions, search::Searcher};
use crate::{auth::Caller, database::Reader, rpc::errors::UNKNOWN_METHOD};

pub struct Blog {
    engine: Engine,
    clock: Clock,
    pool: PgPool,
    reader: Reader,
    searcher: Searcher,
}

impl Blog {
    pub fn new(engine: Engine, pool: PgPool, reader: Reader) -> Self {
        Self { clock: engine.clock(), searcher: Searcher::new(pool.clone()), engine, pool, reader }
    }
}

#[tonic::async_trait]
impl BlogService for Blog {
    async fn create_post(&self, request: Request<CreatePostRequest>) -> Result<Response<Post>> {
        CreatePost(self.clock.clone()).run_alone(request).await
    }

    async fn upsert_post(&self, request: Request<UpsertPostRequest>) -> Result<Response<Post>> {
        UpsertPost { clock: self.clock.clone(), reader: self.reader.clone() }
            .run_alone(request)
            .await
    }

    async fn update_post(&self, mut request: Request<UpdatePostRequest>) -> Result<Response<Post>> {
        let mut claim = Claim::take(&mut request)?;
        edit::update(claim.transaction().await?, &self.clock, request.into_inner())
            .await
            .map(Response::new)
    }

    async fn delete_post(&self, mut request: Request<DeletePostRequest>) -> Result<Response<()>> {
        let mut claim = Claim::take(&mut request)?;
        let request = request.into_inner();
        match request.purge {
            true => purge::run(&self.engine, &self.pool, &mut claim, request).await?,
            false => edit::delete(claim.transaction().await?, request).await?,
        }
        Ok(Response::new(()))
    }

    async fn restore_post(
        &self,
        mut request: Request<RestorePostRequest>,
    ) -> Result<Response<Post>> {
        let mut claim = Claim::take(&mut request)?;
        revisions::restore(claim.transaction().await?, &self.clock, request.into_inner())
            .await
            .map(Response::new)
    }

    async fn record_view(
        &self,
        request: Request<RecordViewRequest>,
    ) -> Result<Response<RecordViewResponse>> {
        RecordView.run_alone(request).await
    }

    async fn search_posts(
        &self,
        request: Request<SearchPostsRequest>,
    ) -> Result<Response<SearchPostsResponse>> {
        let (_, extensions, request) = request.into_parts();
        self.searcher.search(Caller::of(&extensions)?, request).await.map(Response::new)
    }

    async fn count_posts(
        &self,
        request: Request<CountPostsRequest>,
    ) -> Result<Response<CountPostsResponse>> {
        counts::list(&self.reader, request.into_inner()).await.map(Response::new)
    }

    async fn list_post_revisions(
        &self,
        request: Request<ListPostRevisionsRequest>,
    ) -> Result<Response<ListPostRevisionsResponse>> {
        revisions::list(&self.reader, request.into_inner()).await.map(Response::new)
    }

    async fn get_post(&self, _: Request<GetPostRequest>) -> Result<Response<Post>> {
        not_routed_here()
    }

    async fn list_posts(
        &self,
        _: Request<ListPostsRequest>,
    ) -> Result<Response<ListPostsResponse>> {
        not_routed_here()
    }

    type StreamPostsStream = Empty<Result<StreamPostsResponse>>;

    async fn stream_posts(
        &self,
        _: Request<StreamPostsRequest>,
    ) -> Result<Response<Self::StreamPostsStream>> {
        not_routed_here()
    }
}

/// The generated trait needs every method.
fn not_routed_here<T>() -> Result<T> {
    Err(UNKNOWN_METHOD.because("this read is not routed through this service").into())
}
