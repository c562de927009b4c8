//! Runs a tonic handler with a real claim and no server.

use std::{any::type_name, sync::Arc};

use prost::Message;
use tonic::{Request, Response, Status, metadata::MetadataMap};

use super::outcome;
use crate::{
    engine::{Definition, Ending, Engine, Fingerprint, Handler, Slot, Write, execute_or_replay},
    key::Key,
    reasons::internal,
};

impl Engine {
    /// For tests: calls a tonic handler as the layer would, with no server and no descriptors.
    ///
    /// A second call under the same key replays the answer, or resumes from a checkpoint. It must
    /// have the same type of message, whose content is not compared.
    ///
    /// ```
    /// use onceward_idempotency::{Claim, Engine};
    /// use tonic::{Request, Response, Status};
    ///
    /// async fn greet(mut request: Request<String>) -> Result<Response<String>, Status> {
    ///     let claim = Claim::take(&mut request)?;
    ///     Ok(Response::new(format!("{}, {}", request.get_ref(), claim.caller())))
    /// }
    ///
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let database = onceward_postgres::testing::TestDatabase::new().await;
    /// # let pool = sqlx::PgPool::connect(database.url()).await?;
    /// let engine = Engine::builder(pool).build().await?;
    /// let response = engine.call_handler("ann", "key-1", "Hello".to_owned(), greet).await?;
    /// assert_eq!(response.get_ref(), "Hello, ann");
    /// # Ok(()) }
    /// ```
    pub async fn call_handler<M, R, F>(
        &self,
        caller: &str,
        key: &str,
        message: M,
        handler: impl Fn(Request<M>) -> F,
    ) -> Result<Response<R>, Status>
    where
        M: Message + Clone,
        R: Message + Default,
        F: Future<Output = Result<Response<R>, Status>>,
    {
        let (name, key) = (type_name::<M>(), Key::new(caller, key)?);
        let operation = Arc::new(Definition::new(&self.0.settings, name, outcome::record_refusal));
        let fingerprints = vec![Fingerprint::of_bytes(name, b"")];
        let write =
            Write::new(key, operation.clone(), message.encode_to_vec().into(), fingerprints);
        let answer = execute_or_replay(&self.0, &write, &Direct(message, handler)).await;
        if let Some(mistake) = operation.mistake.get() {
            return Err(Status::internal(format!("the handler {mistake}")));
        }
        let (response, metadata) = outcome::present(answer)?;
        let response = R::decode(response)
            .map_err(|_| internal("a recorded answer does not decode as this type"))?;
        Ok(Response::from_parts(
            MetadataMap::from_headers(metadata.headers),
            response,
            Default::default(),
        ))
    }
}

struct Direct<M, H>(M, H);

impl<M: Clone, R: Message, F, H: Fn(Request<M>) -> F> Handler for Direct<M, H>
where
    F: Future<Output = Result<Response<R>, Status>>,
{
    async fn call(&self, slot: Slot) -> Ending {
        let mut request = Request::new(self.0.clone());
        request.extensions_mut().insert(slot);
        Ok(outcome::record_response(self.1(request).await?))
    }
}
