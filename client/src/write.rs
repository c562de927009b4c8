//! A write on its way, and its answer.

use std::{fmt, ops::Deref};

use futures_util::future::BoxFuture;
use tonic::{Response, metadata::MetadataMap};
use uuid::Uuid;

use crate::Error;

type Sending<T> = BoxFuture<'static, Result<Reply<T>, Error>>;

/// A write that is sent when it is awaited. It borrows nothing, so `tokio::spawn` can take its
/// [`into_future`](IntoFuture::into_future).
///
/// It gets a new UUIDv7 as its idempotency key unless you [give it one](Self::key). Dropping it in
/// flight does not undo it.
#[must_use = "a write is sent only when it is awaited"]
pub struct Write<T> {
    key: Option<String>,
    send: Box<dyn FnOnce(String) -> Sending<T> + Send>,
}

impl<T: Send + 'static> Write<T> {
    pub(crate) fn new<F>(call: impl FnOnce(String) -> F + Send + 'static) -> Self
    where
        F: Future<Output = Result<Response<T>, Error>> + Send + 'static,
    {
        let send = move |key: String| -> Sending<T> {
            let response = call(key.clone());
            Box::pin(async move {
                let (metadata, message, _) = response.await?.into_parts();
                Ok(Reply { message, replayed: is_replay(&metadata), key, metadata })
            })
        };
        Self { key: None, send: Box::new(send) }
    }

    /// Sends the write under your own key, of 1 to 255 printable ASCII characters.
    ///
    /// A generated key dies with your process. One that names the action, such as a checkout's id,
    /// also makes it safe to repeat the call after a crash. The same key with another request is
    /// refused with `IDEMPOTENCY_KEY_REUSED`.
    pub fn key(mut self, key: impl Into<String>) -> Self {
        self.key = Some(key.into());
        self
    }
}

impl<T> IntoFuture for Write<T> {
    type Output = Result<Reply<T>, Error>;
    type IntoFuture = Sending<T>;

    fn into_future(self) -> Self::IntoFuture {
        (self.send)(self.key.unwrap_or_else(|| Uuid::now_v7().to_string()))
    }
}

impl<T> fmt::Debug for Write<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Write").field("key", &self.key).finish_non_exhaustive()
    }
}

/// The answer to a write. It dereferences to its message.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reply<T> {
    /// The response.
    pub message: T,
    /// Whether the answer was recorded earlier: for another call with this key, or for an attempt
    /// of this call whose answer was lost.
    pub replayed: bool,
    /// The idempotency key that the write was sent under.
    pub key: String,
    metadata: MetadataMap,
}

impl<T> Reply<T> {
    /// A value of the response's metadata, such as `onceward-change` from
    /// [`upsert_post`](crate::Client::upsert_post). A replay has those of the first answer.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.metadata.get(name)?.to_str().ok()
    }
}

impl<T> Deref for Reply<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.message
    }
}

pub(crate) fn is_replay(metadata: &MetadataMap) -> bool {
    metadata.get("idempotent-replayed").is_some_and(|value| value == "true")
}
