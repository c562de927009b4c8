//! StreamPosts: a listing, page after page.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::{
    StreamExt,
    stream::{BoxStream, try_unfold},
};
use onceward_idempotency::database_error;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tracing::Instrument;

use super::{
    listing::Listing,
    pages::{Page, Pages, TokenUse},
};
use crate::{
    auth::{Caller, Verifier},
    rpc::errors::SHUTTING_DOWN,
};

/// Half of a listing's page, since a stalled stream keeps two pages in memory.
const PAGE_BYTES: usize = 1 << 20;

/// Framed messages, each at most a page long.
pub type Frames = BoxStream<'static, Result<Bytes, Status>>;

pub struct Streamer {
    pub pages: Arc<Pages>,
    pub verifier: Arc<Verifier>,
    pub draining: CancellationToken,
}

impl Streamer {
    /// A page is fetched whole and its connection given back before it is sent, so a reader that
    /// stalls holds no connection.
    pub fn start(self: Arc<Self>, caller: Arc<Caller>, mut listing: Listing) -> Frames {
        listing.max_bytes = PAGE_BYTES;
        let span = tracing::Span::current();
        let step = move |listing: Option<Listing>| {
            let (streamer, caller) = (self.clone(), caller.clone());
            let step = async move {
                let Some(listing) = listing else { return Ok(None) };
                let page = streamer.fetch(&caller, listing).await?;
                Ok((!page.is_empty).then_some((page.frame, page.next)))
            };
            step.instrument(span.clone())
        };
        try_unfold(Some(listing), step).boxed()
    }

    async fn fetch(&self, caller: &Caller, listing: Listing) -> Result<Page, Status> {
        if self.draining.is_cancelled() {
            let error = SHUTTING_DOWN.because("this server is stopping; resume the stream");
            return Err(error.retry_after(Duration::ZERO).into());
        }
        // A stream can outlast its token.
        self.verifier.recheck(caller).await?;
        self.pages.fetch(listing, TokenUse::Resume).await.map_err(database_error)
    }
}
