//! GetPost, ListPosts and StreamPosts, from encoded request to framed answer.
//!
//! These bypass tonic, which would clone and encode a shared answer for each caller, and keep a
//! buffer of a whole page for each stream.

use std::sync::Arc;

use bytes::Bytes;
use onceward_api::v1::{ListPostsRequest, StreamPostsRequest};
use prost::Message;
use tokio_util::sync::CancellationToken;
use tonic::Status;

use super::{
    listing::{Listing, Position},
    lookup::Finder,
    pages::{Pages, TokenUse},
    stream::{Frames, Streamer},
};
use crate::{
    auth::{Caller, Verifier},
    database::{Reader, Readers},
    rpc::{errors::MALFORMED, paging, sharing::Listings},
};

pub struct Reads {
    finder: Finder,
    primary: Reader,
    listings: Arc<Listings<Listing, Bytes>>,
    streamer: Arc<Streamer>,
}

impl Reads {
    /// Streams end with a retryable error once `draining` is cancelled.
    pub fn new(readers: Readers, verifier: Arc<Verifier>, draining: CancellationToken) -> Self {
        let (finder, primary) = (Finder::new(&readers.primary), readers.primary.clone());
        let pages = Arc::new(Pages::new(readers));
        let streamer = Arc::new(Streamer { pages: pages.clone(), verifier, draining });
        let listings = Listings::new(move |listing| {
            let pages = pages.clone();
            async move { Ok(pages.fetch(listing, TokenUse::NextPage).await?.frame) }
        });
        Self { finder, primary, listings, streamer }
    }

    pub async fn get_post(&self, caller: &Caller, request: &[u8]) -> Result<Bytes, Status> {
        self.finder.get(caller, decode(request)?).await
    }

    pub async fn list_posts(&self, caller: &Caller, request: &[u8]) -> Result<Bytes, Status> {
        let ListPostsRequest { filter, view, page_size, page_token, order, after_post_id } =
            decode(request)?;
        let (size, token) = (paging::size(page_size)?, ("page_token", &*page_token));
        let mut listing = Listing::parse(caller, filter, order, view, size, token)?;
        if page_token.is_empty() && !after_post_id.is_empty() {
            // Unboxed, it would add 3 KB to every call's future, and make reads 7% slower.
            let position = Box::pin(Position::of(&self.primary, caller, &after_post_id)).await?;
            listing = listing.after(position);
        }
        self.listings.get(listing).await
    }

    pub fn stream_posts(&self, caller: Arc<Caller>, request: &[u8]) -> Result<Frames, Status> {
        let StreamPostsRequest { filter, view, resume_token, order } = decode(request)?;
        let token = ("resume_token", &*resume_token);
        let listing = Listing::parse(&caller, filter, order, view, paging::MAX_SIZE, token)?;
        Ok(self.streamer.clone().start(caller, listing))
    }
}

fn decode<M: Message + Default>(request: &[u8]) -> Result<M, Status> {
    M::decode(request).map_err(|error| MALFORMED.because(error.to_string()).into())
}
