//! Routes each RPC of BlogService to its logic.

use std::sync::Arc;

use onceward_api::v1::{blog_service_server::BlogService, *};
use onceward_idempotency::{BatchHandler, Claim};
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Result, metadata::MetadataValue};

use super::{
    CreatePost, RecordView,
    edit::{self, Change},
    listing::{Listing, Page},
    lookup::Finder,
    stream::{Batches, Streamer},
};
use crate::{
    auth::{Caller, Verifier},
    database::Readers,
    rpc::{paging, sharing::Listings},
};

pub struct Blog {
    finder: Finder,
    listings: Arc<Listings<Listing, Page>>,
    streamer: Streamer,
}

impl Blog {
    /// Streams end with a retryable error once `draining` is cancelled.
    pub fn new(readers: Readers, verifier: Arc<Verifier>, draining: CancellationToken) -> Self {
        let finder = Finder::new(&readers.primary);
        let streamer = Streamer { readers: readers.clone(), verifier, draining };
        let listings = Listings::new(move |listing: Listing| {
            let readers = readers.clone();
            async move { listing.fetch(&readers).await }
        });
        Self { finder, listings, streamer }
    }
}

#[tonic::async_trait]
impl BlogService for Blog {
    async fn create_post(&self, request: Request<CreatePostRequest>) -> Result<Response<Post>> {
        CreatePost.run_alone(request).await
    }

    async fn upsert_post(&self, mut request: Request<UpsertPostRequest>) -> Result<Response<Post>> {
        let mut claim = Claim::take(&mut request)?;
        let (post, change) = edit::upsert(claim.transaction().await?, request.into_inner()).await?;
        let change = MetadataValue::from_static(match change {
            Change::Created => "created",
            Change::Updated => "updated",
            Change::Unchanged => "unchanged",
        });
        let mut response = Response::new(post);
        response.metadata_mut().insert("onceward-change", change);
        Ok(response)
    }

    async fn update_post(&self, mut request: Request<UpdatePostRequest>) -> Result<Response<Post>> {
        let mut claim = Claim::take(&mut request)?;
        edit::update(claim.transaction().await?, request.into_inner()).await.map(Response::new)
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

    async fn get_post(&self, request: Request<GetPostRequest>) -> Result<Response<Post>> {
        let (_, extensions, request) = request.into_parts();
        self.finder.get(Caller::of(&extensions)?, request).await.map(Response::new)
    }

    async fn list_posts(
        &self,
        request: Request<ListPostsRequest>,
    ) -> Result<Response<ListPostsResponse>> {
        let (_, extensions, request) = request.into_parts();
        let (caller, size) = (Caller::of(&extensions)?, paging::size(request.page_size)?);
        let token = ("page_token", &*request.page_token);
        let listing = Listing::parse(caller, request.filter, request.view, size, token)?;
        let Page { posts, token, next } = self.listings.get(listing).await?;
        let next_page_token = if next.is_some() { token } else { String::new() };
        Ok(Response::new(ListPostsResponse { posts, next_page_token }))
    }

    type StreamPostsStream = Batches;

    async fn stream_posts(
        &self,
        request: Request<StreamPostsRequest>,
    ) -> Result<Response<Batches>> {
        let (_, extensions, request) = request.into_parts();
        let (caller, token) = (Caller::of(&extensions)?, ("resume_token", &*request.resume_token));
        let listing =
            Listing::parse(caller, request.filter, request.view, paging::MAX_SIZE, token)?;
        self.streamer.start(caller.clone(), listing).await.map(Response::new)
    }
}
