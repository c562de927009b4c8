//! What became of a key, with its outcome as gRPC has it.

use std::time::SystemTime;

use bytes::Bytes;
use tonic::Status;

use super::{layer::IdempotencyLayer, outcome};
use crate::{
    engine,
    key::Key,
    store::keys::{Stage, Stored},
};

/// What is stored under a key.
#[derive(Debug)]
pub enum KeyState {
    /// Its request has begun and has no outcome yet.
    Running {
        /// The method's path, unless the request has committed nothing so far.
        method: Option<String>,
    },
    /// Its request has a final outcome.
    Finished {
        /// The method's path, such as `/wallet.v1.Wallet/Transfer`.
        method: String,
        /// What a repeat gets: the encoded response message, or the refusal. A write that succeeded
        /// and whose answer has been erased has the reason `ANSWER_ERASED` here.
        outcome: Result<Bytes, Status>,
    },
    /// No request took effect under it, and none will while it is kept.
    Void,
}

impl KeyState {
    fn new(stored: Option<Stored>) -> Result<Self, Status> {
        Ok(match stored {
            Some(Stored::Used { operation: method, stage: Stage::Finished(outcome), .. }) => {
                Self::Finished { method, outcome: outcome::decode(outcome)?.map(|reply| reply.0) }
            }
            Some(Stored::Used { operation: method, stage: Stage::Erased(code), .. }) => {
                Self::Finished { method, outcome: Err(engine::erased(code).into()) }
            }
            _ => match stored.try_into()? {
                engine::KeyState::Running { operation } => Self::Running { method: operation },
                _ => Self::Void,
            },
        })
    }
}

impl IdempotencyLayer {
    /// What is committed under one of a caller's keys, if anything.
    pub async fn look_up(&self, caller: &str, key: &str) -> Result<Option<KeyState>, Status> {
        let stored = self.engine().0.find(&Key::parse(caller, key.as_bytes())?).await?;
        stored.map(|stored| KeyState::new(Some(stored))).transpose()
    }

    /// Like [`look_up`](Self::look_up), but makes an unknown key void, so that no delayed request
    /// runs under it.
    ///
    /// Fails with `KEY_TOO_OLD` if a key first sent at `first_sent` may have expired since.
    ///
    /// ```
    /// # use std::time::SystemTime;
    /// # use onceward_idempotency::{IdempotencyLayer, KeyState};
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let database = onceward_postgres::testing::TestDatabase::new().await;
    /// # let pool = sqlx::PgPool::connect(database.url()).await?;
    /// # let mut protos = protox::Compiler::new(["tests/layer/rig"])?;
    /// # let descriptors = protos.open_file("notes.proto")?.encode_file_descriptor_set();
    /// # let layer = IdempotencyLayer::builder(pool, &descriptors, |_| Ok("ann".into()));
    /// # let (layer, first_sent) = (layer.build().await?, SystemTime::now());
    /// // Ann gave up on a request, which may still be on its way.
    /// assert!(layer.look_up("ann", "order-17").await?.is_none());
    /// // Now she knows that it never takes effect.
    /// assert!(matches!(layer.settle("ann", "order-17", first_sent).await?, KeyState::Void));
    /// # Ok(()) }
    /// ```
    pub async fn settle(
        &self,
        caller: &str,
        key: &str,
        first_sent: SystemTime,
    ) -> Result<KeyState, Status> {
        let writes = Vec::from_iter(
            self.0.methods.values().flatten().flat_map(|method| method.operation.names()),
        );
        KeyState::new(
            self.engine()
                .find_or_void(Key::parse(caller, key.as_bytes())?, first_sent, Some(&writes))
                .await?,
        )
    }
}
