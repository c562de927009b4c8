//! StreamPosts: a listing, page after page.

use std::{sync::Arc, time::Duration};

use futures_util::{StreamExt, stream::BoxStream};
use onceward_api::v1::StreamPostsResponse;
use onceward_idempotency::database_error;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tracing::Instrument;

use super::listing::{Listing, Page};
use crate::{
    auth::{Caller, Verifier},
    database::Readers,
    rpc::errors::SHUTTING_DOWN,
};

pub type Batches = BoxStream<'static, Result<StreamPostsResponse, Status>>;

#[derive(Clone)]
pub struct Streamer {
    pub readers: Readers,
    pub verifier: Arc<Verifier>,
    pub draining: CancellationToken,
}

impl Streamer {
    /// Fetches the first page before answering, so that an early error is sent as Trailers-Only.
    ///
    /// A page is fetched whole and its connection given back before it is sent, so a reader that
    /// stalls holds no connection.
    pub async fn start(&self, caller: Arc<Caller>, listing: Listing) -> Result<Batches, Status> {
        let first = self.fetch(&caller, listing).await?;
        let (streamer, span) = (self.clone(), tracing::Span::current());
        let rest = futures_util::stream::try_unfold(first.next.clone(), move |listing| {
            let (streamer, caller) = (streamer.clone(), caller.clone());
            let step = async move {
                let Some(listing) = listing else { return Ok(None) };
                let mut page = streamer.fetch(&caller, listing).await?;
                let next = page.next.take();
                Ok(Some((page, next)))
            };
            step.instrument(span.clone())
        });
        let pages = futures_util::stream::iter([Ok(first)]).chain(rest);
        Ok(pages.filter_map(|page| std::future::ready(page.map(batch).transpose())).boxed())
    }

    async fn fetch(&self, caller: &Caller, listing: Listing) -> Result<Page, Status> {
        if self.draining.is_cancelled() {
            let problem = SHUTTING_DOWN.because("this server is stopping; resume the stream");
            return Err(problem.retry_after(Duration::ZERO).into());
        }
        // A stream can outlast its token.
        self.verifier.recheck(caller).await?;
        listing.fetch(&self.readers).await.map_err(database_error)
    }
}

fn batch(Page { posts, token, .. }: Page) -> Option<StreamPostsResponse> {
    (!posts.is_empty()).then_some(StreamPostsResponse { posts, resume_token: token })
}
