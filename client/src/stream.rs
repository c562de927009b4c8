//! StreamPosts as a stream of posts that outlives its connections.

use std::{
    fmt,
    pin::Pin,
    task::{Context, Poll},
};

use futures_util::{
    Stream, StreamExt, TryStreamExt,
    stream::{self, BoxStream},
};
use tonic::Streaming;

use crate::{
    Client, Error,
    retry::Attempts,
    v1::{Post, StreamPostsRequest, StreamPostsResponse, blog_service_client::BlogServiceClient},
};

/// The posts of [`Client::stream_posts`]. It ends after the last post, or after one error.
#[must_use = "a stream does nothing until it is polled"]
pub struct PostStream(BoxStream<'static, Result<Post, Error>>);

impl PostStream {
    pub(crate) fn new(client: Client, request: StreamPostsRequest) -> Self {
        let batches = stream::try_unfold(Cursor { client, request, open: None }, Cursor::advance);
        let posts = batches.map_ok(|posts| stream::iter(posts).map(Ok)).try_flatten();
        Self(posts.fuse().boxed())
    }
}

impl Stream for PostStream {
    type Item = Result<Post, Error>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_next_unpin(cx)
    }
}

impl fmt::Debug for PostStream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostStream").finish_non_exhaustive()
    }
}

struct Cursor {
    client: Client,
    /// Holds the resume token of the last batch.
    request: StreamPostsRequest,
    open: Option<Streaming<StreamPostsResponse>>,
}

impl Cursor {
    /// Each batch is a call of its own with a whole deadline, so neither a long stream nor a slow
    /// reader runs out of time. For the same reason the server is sent no `grpc-timeout`.
    async fn advance(mut self) -> Result<Option<(Vec<Post>, Self)>, Error> {
        let mut attempts = Attempts::new(&self.client, None);
        let (batch, stream) = loop {
            let request = attempts.request(self.request.clone())?;
            let (open, channel) = (self.open.take(), self.client.channel.clone());
            let attempt = async move {
                let mut stream = match open {
                    Some(stream) => stream,
                    None => {
                        BlogServiceClient::new(channel).stream_posts(request).await?.into_inner()
                    }
                };
                Ok((stream.message().await?, stream))
            };
            if let Some(next) = attempts.run(attempt).await? {
                break next;
            }
        };
        let Some(batch) = batch else { return Ok(None) };
        self.request.resume_token = batch.resume_token;
        self.open = Some(stream);
        Ok(Some((batch.posts, self)))
    }
}
