//! The client, and the loop that every unary call goes through.

use std::{sync::Arc, time::Duration};

use tonic::{Request, Response, Status, metadata::AsciiMetadataValue, transport::Channel};
use tower::retry::budget::TpsBudget;

use crate::{BuildError, Builder, Error, Write, retry::Attempts};

/// One connection to a server, with a method for each RPC. Clones are cheap, and share the
/// connection and the retry budget.
///
/// The [crate's documentation](crate) says how calls are retried.
#[derive(Clone, Debug)]
pub struct Client {
    pub(crate) channel: Channel,
    pub(crate) authorization: Option<AsciiMetadataValue>,
    pub(crate) deadline: Duration,
    pub(crate) attempt_timeout: Duration,
    pub(crate) budget: Arc<TpsBudget>,
}

impl Client {
    /// A client with the default settings. See [`Builder::build`].
    pub fn new(url: impl Into<String>, token: impl AsRef<str>) -> Result<Self, BuildError> {
        Self::builder(url).token(token).build()
    }

    /// Starts the settings of a client for the server at `url`, which is `https://HOST:PORT` or,
    /// on this machine, `http://HOST:PORT`.
    pub fn builder(url: impl Into<String>) -> Builder {
        Builder::new(url.into())
    }

    /// A clone whose calls have another [deadline](Builder::deadline).
    #[must_use]
    pub fn with_deadline(&self, deadline: Duration) -> Self {
        Self { deadline, ..self.clone() }
    }

    /// Sends a write through a generated tonic client of your own, with this client's connection,
    /// keys and retries. The server must have `onceward-idempotency` in front of the method.
    ///
    /// ```no_run
    /// # use onceward_client::{Client, v1::AdjustStockRequest as DepositRequest};
    /// # struct WalletClient(tonic::transport::Channel);
    /// # impl WalletClient {
    /// #     fn new(channel: tonic::transport::Channel) -> Self { Self(channel) }
    /// #     async fn deposit(self, _: tonic::Request<DepositRequest>) -> tonic::Result<tonic::Response<()>> { unimplemented!() }
    /// # }
    /// # async fn example(client: Client, deposit: DepositRequest) -> Result<(), onceward_client::Error> {
    /// let write = client.write(deposit, |channel, request| async {
    ///     WalletClient::new(channel).deposit(request).await
    /// });
    /// let balance = write.key("payday-2027-01").await?;
    /// # Ok(()) }
    /// ```
    pub fn write<M, T, F>(
        &self,
        message: M,
        send: impl Fn(Channel, Request<M>) -> F + Send + 'static,
    ) -> Write<T>
    where
        M: prost::Message + Clone + 'static,
        T: Send + 'static,
        F: Future<Output = Result<Response<T>, Status>> + Send,
    {
        let client = self.clone();
        Write::new(|key| async move { client.call(Some(&key), message, send).await })
    }

    /// Like [`write`](Self::write), for a method that has no side effects and so needs no key.
    pub async fn read<M, T, F>(
        &self,
        message: M,
        send: impl Fn(Channel, Request<M>) -> F,
    ) -> Result<T, Error>
    where
        M: prost::Message + Clone,
        F: Future<Output = Result<Response<T>, Status>>,
    {
        Ok(self.call(None, message, send).await?.into_inner())
    }

    /// Sends `message` until it is answered or it is time to give up. Only a write has a key.
    async fn call<M, T, F>(
        &self,
        key: Option<&str>,
        message: M,
        send: impl Fn(Channel, Request<M>) -> F,
    ) -> Result<Response<T>, Error>
    where
        M: prost::Message + Clone,
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let mut attempts = Attempts::new(self, key);
        loop {
            let mut request = attempts.request(message.clone())?;
            request.set_timeout(attempts.timeout());
            if let Some(response) = attempts.run(send(self.channel.clone(), request)).await? {
                return Ok(response);
            }
        }
    }
}
