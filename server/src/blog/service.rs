//! Routes each write of BlogService to its logic. The pipeline sends reads straight to `Reads`.

use futures_util::stream::Empty;
use onceward_api::v1::{blog_service_server::BlogService, *};
use onceward_idempotency::{BatchHandler, Claim, Clock};
use tonic::{Request, Response, Result};

use super::{CreatePost, RecordView, UpsertPost, edit};
use crate::{database::Reader, rpc::errors::UNKNOWN_METHOD};

pub struct Blog {
    pub clock: Clock,
    pub reader: Reader,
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
        edit::delete(claim.transaction().await?, request.into_inner()).await.map(Response::new)
    }

    async fn record_view(
        &self,
        request: Request<RecordViewRequest>,
    ) -> Result<Response<RecordViewResponse>> {
        RecordView.run_alone(request).await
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

    async fn restore_post(&self, _: Request<RestorePostRequest>) -> Result<Response<Post>> {
        not_routed_here()
    }

    async fn search_posts(
        &self,
        _: Request<SearchPostsRequest>,
    ) -> Result<Response<SearchPostsResponse>> {
        not_routed_here()
    }

    async fn count_posts(
        &self,
        _: Request<CountPostsRequest>,
    ) -> Result<Response<CountPostsResponse>> {
        not_routed_here()
    }

    async fn list_post_revisions(
        &self,
        _: Request<ListPostRevisionsRequest>,
    ) -> Result<Response<ListPostRevisionsResponse>> {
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
    Err(UNKNOWN_METHOD.because("this service has only the blog's writes").into())
}
