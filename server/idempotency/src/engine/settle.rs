//! Tells a caller what is stored under a key, and makes an unused key void.

use std::{
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use bytes::Bytes;
use tokio::time::{Instant, sleep};

use super::{
    claim::Slot,
    core::Engine,
    replay::committed_early,
    sequence,
    write::{Attempt, Definition, Write},
};
use crate::{
    error::{Code, Error},
    key::Key,
    reasons::KEY_TOO_OLD,
    store::{
        expiry,
        keys::{Outcome, Stage, Stored},
    },
};

const POLL: Duration = Duration::from_millis(20);

/// What is stored under a key.
#[derive(Debug)]
#[non_exhaustive]
pub enum KeyState {
    /// Its request has begun and has no outcome yet.
    Running {
        /// The operation's name, unless the request has committed nothing so far.
        operation: Option<String>,
    },
    /// Its request has a final outcome. Repeat the request to get it.
    Finished {
        /// The operation's name.
        operation: String,
        /// The code of the refusal, or `None` if the write succeeded.
        refusal: Option<Code>,
        /// Whether the answer has been [erased](Engine::erase).
        is_erased: bool,
    },
    /// No request took effect under it, and none will while it is kept.
    Void,
}

impl TryFrom<Option<Stored>> for KeyState {
    type Error = Error;

    fn try_from(stored: Option<Stored>) -> Result<Self, Error> {
        let (operation, code, is_erased) = match stored {
            None => return Ok(Self::Running { operation: None }),
            Some(Stored::Void) => return Ok(Self::Void),
            Some(Stored::Used { operation, stage, .. }) => match stage {
                Stage::Finished(outcome) => (operation, outcome.code, false),
                Stage::Erased(code) => (operation, code, true),
                Stage::CommittedEarly => return Err(committed_early(&operation)),
                _ => return Ok(Self::Running { operation: Some(operation) }),
            },
        };
        let refusal = (code != 0).then(|| Code::numbered(code.into()));
        Ok(Self::Finished { operation, refusal, is_erased })
    }
}

impl Engine {
    /// What is committed under one of a caller's keys, if anything.
    pub async fn look_up(&self, caller: &str, key: &str) -> Result<Option<KeyState>, Error> {
        self.0
            .find(&Key::new(caller, key)?)
            .await?
            .map(|stored| Some(stored).try_into())
            .transpose()
    }

    /// Like [`look_up`](Self::look_up), but makes an unknown key void, so that no delayed request
    /// runs under it.
    ///
    /// Fails with `KEY_TOO_OLD` if a key first sent at `first_sent` may have expired since, under the
    /// retention of any engine on the database.
    pub async fn settle(
        &self,
        caller: &str,
        key: &str,
        first_sent: SystemTime,
    ) -> Result<KeyState, Error> {
        self.find_or_void(Key::new(caller, key)?, first_sent, None).await?.try_into()
    }

    /// `None` if another transaction has the key for as long as a request would wait.
    /// `operations` are those that the key may have been sent to, if that is known.
    pub(crate) async fn find_or_void(
        &self,
        key: Key,
        first_sent: SystemTime,
        operations: Option<&[&str]>,
    ) -> Result<Option<Stored>, Error> {
        let Self(core) = self;
        let void = Arc::new(Definition::new(&core.settings, "", |_| Outcome::default()));
        let writes = [Write::new(key, void, Bytes::new(), Vec::new())];
        // The caller's clock may be ahead of the database's.
        let allowance = (core.settings.retention / 10).min(Duration::from_secs(3600));
        let earliest = first_sent.checked_sub(allowance).unwrap_or(UNIX_EPOCH);
        let make_void = |slot: Slot, _| async move {
            let mut claim = slot.claim()?;
            if expiry::may_have_expired(
                claim.transaction().await?,
                core.schema(),
                earliest,
                core.settings.retention,
                operations,
            )
            .await?
            {
                return Err(KEY_TOO_OLD.because(
                    "this key is unknown, but it was first sent so long ago that it may have expired",
                ));
            }
            Ok(vec![Ok(Outcome { code: Code::FailedPrecondition as i16, ..Outcome::default() })])
        };

        let deadline = Instant::now() + core.settings.wait;
        loop {
            let transaction = core.begin(|| core.settings.lock_timeout).await?;
            match sequence::run(core, transaction, &writes, make_void)
                .await
                .map(|mut all| all.remove(0))
            {
                Ok(Attempt::Recorded(_)) => return Ok(Some(Stored::Void)),
                Ok(Attempt::Found(stored)) => return Ok(Some(stored)),
                Ok(Attempt::Failed(error)) | Err(error) if error.0.conflict.is_none() => {
                    return Err(error);
                }
                _ if Instant::now() >= deadline => return Ok(None),
                _ => sleep(POLL).await,
            }
        }
    }
}
