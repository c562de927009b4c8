//! Tells a caller what became of a key, and closes the question if nothing did.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use bytes::Bytes;
use sqlx::PgConnection;
use tokio::time::{Instant, sleep};
use tonic::Status;

use crate::{
    error::{KEY_TOO_OLD, database_error, is_lock_timeout},
    key::Key,
    layer::{Core, IdempotencyLayer},
    store::{self, Claimed, Stage, Stored},
    write,
};

const POLL: Duration = Duration::from_millis(20);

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
        /// The encoded response message, or the refusal.
        outcome: Result<Bytes, Status>,
    },
    /// No request took effect under it, and none will while it is kept.
    Void,
}

impl From<Stored> for KeyState {
    fn from(stored: Stored) -> Self {
        match stored {
            Stored::Void => Self::Void,
            Stored::Used { method, stage: Stage::Finished(outcome), .. } => {
                Self::Finished { method, outcome: outcome.map(|reply| reply.message) }
            }
            Stored::Used { method, .. } => Self::Running { method: Some(method) },
        }
    }
}

impl IdempotencyLayer {
    /// What is committed under one of a caller's keys, if anything.
    pub async fn look_up(&self, caller: &str, key: &str) -> Result<Option<KeyState>, Status> {
        let key = Key::parse(caller.to_owned(), key.as_bytes())?;
        let stored = store::find(&self.core.pool, &key).await.map_err(database_error)?;
        Ok(stored.map(KeyState::from))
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
        let key = Key::parse(caller.to_owned(), key.as_bytes())?;
        let patience = Instant::now() + self.core.settings.wait;
        loop {
            match try_settle(&self.core, &key, first_sent).await {
                Ok(Some(state)) => return state,
                Err(error) if !is_lock_timeout(&error) => return Err(database_error(error)),
                _ if Instant::now() >= patience => return Ok(KeyState::Running { method: None }),
                _ => sleep(POLL).await,
            }
        }
    }
}

/// `None` while another transaction has the key.
async fn try_settle(
    core: &Core,
    key: &Key,
    first_sent: SystemTime,
) -> sqlx::Result<Option<Result<KeyState, Status>>> {
    let mut transaction = core.begin().await?;
    if let Claimed::Lost(stored) =
        store::claim(&mut transaction, None, &[(key, None)]).await?.remove(0)
    {
        transaction.commit().await?;
        return Ok(stored.map(|stored| Ok(stored.into())));
    }
    if may_have_expired(&mut transaction, core.settings.retention, first_sent).await? {
        let problem = KEY_TOO_OLD.because(
            "this key is unknown, but it was first sent so long ago that it may have expired",
        );
        return Ok(Some(Err(problem.into())));
    }
    store::record(&mut transaction, &[(key, Some(&Err(write::void())))]).await?;
    transaction.commit().await?;
    Ok(Some(Ok(KeyState::Void)))
}

async fn may_have_expired(
    connection: &mut PgConnection,
    retention: Duration,
    first_sent: SystemTime,
) -> sqlx::Result<bool> {
    // The caller's clock may be ahead of the database's.
    let allowance = (retention / 10).min(Duration::from_secs(3600));
    let first_sent = first_sent.duration_since(UNIX_EPOCH).unwrap_or_default();
    sqlx::query_scalar(
        "SELECT to_timestamp($1) <= greatest(deleted_through, now() - make_interval(secs => $2))
         FROM onceward_idempotency.expiry",
    )
    .bind(first_sent.saturating_sub(allowance).as_secs_f64())
    .bind(retention.as_secs_f64())
    .fetch_one(connection)
    .await
}
