//! Fetches a page of posts, and encodes each as it arrives. Decoded, a page can take a hundred
//! times its limit.

use bytes::Bytes;
use onceward_api::v1::{ListPostsResponse, Post};
use onceward_idempotency::grpc::Frame;
use prost::Message;
use tokio::sync::Semaphore;

use super::{
    listing::{Listing, Position},
    ranges,
};
use crate::{
    database::{Reader, Readers},
    rpc::paging,
};

pub struct Pages {
    readers: Readers,
    /// Leaves half of the pool to other work, however many pages are wanted.
    queries: Semaphore,
}

pub struct Page {
    /// A `ListPostsResponse`, which has the same encoding as a `StreamPostsResponse`.
    pub frame: Bytes,
    pub is_empty: bool,
    /// The request for the next page, unless this is the last.
    pub next: Option<Listing>,
}

#[derive(PartialEq)]
pub enum TokenUse {
    /// The last page has no token.
    NextPage,
    /// Every page that has a post has a token, from which a stream can resume.
    Resume,
}

impl Pages {
    pub fn new(readers: Readers) -> Self {
        Self { queries: Semaphore::new(readers.pool_size.div_ceil(2)), readers }
    }

    pub async fn fetch(&self, listing: Listing, token_use: TokenUse) -> sqlx::Result<Page> {
        let _permit = self.queries.acquire().await;
        let Encoder { mut message, last, more, .. } = match listing.may_lag {
            true => self.readers.tolerating_lag(|reader| encode(&listing, reader)).await?,
            false => encode(&listing, &self.readers.primary).await?,
        };
        if let Some(last) = last.filter(|_| more || token_use == TokenUse::Resume) {
            let next_page_token = listing.token(last);
            ListPostsResponse { posts: Vec::new(), next_page_token }.encode_raw(&mut message);
        }
        let next = last.filter(|_| more).map(|last| listing.after(last));
        Ok(Page { frame: Frame::new(&message).into_bytes(), is_empty: last.is_none(), next })
    }
}

async fn encode(listing: &Listing, reader: &Reader) -> sqlx::Result<Encoder> {
    let mut encoder = Encoder::default();
    let push =
        |row| listing.post(&row).map(|(post, position)| encoder.push(post, position, listing));
    reader.for_each(ranges::ALL.newest.name, listing.query(), push).await?;
    Ok(encoder)
}

/// Relies on protobuf's rule that messages which follow each other merge into one.
#[derive(Default)]
struct Encoder {
    message: Vec<u8>,
    count: usize,
    last: Option<Position>,
    /// Whether a post may have been left out.
    more: bool,
}

impl Encoder {
    /// Returns how many bytes it added.
    fn push(&mut self, post: Post, position: Position, listing: &Listing) -> usize {
        let one = ListPostsResponse { posts: vec![post], next_page_token: String::new() };
        let bytes = one.encoded_len();
        let is_too_long = self.message.len() + bytes + paging::TOKEN_BYTES > listing.max_bytes;
        self.more |= self.count == listing.size || (is_too_long && self.count > 0);
        if self.more {
            return 0;
        }
        self.message.reserve(bytes);
        one.encode_raw(&mut self.message);
        (self.count, self.last) = (self.count + 1, Some(position));
        // The query stops after a post that is longer than a page, whether or not more follow.
        self.more = is_too_long;
        bytes
    }
}
