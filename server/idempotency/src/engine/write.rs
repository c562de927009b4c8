//! An operation, a request for it, and what can come of one try at that request.

use std::{
    iter,
    sync::{Arc, OnceLock, atomic::AtomicBool},
};

use bytes::Bytes;

use super::{
    blocked::BlockedRows, fingerprint::Fingerprint, in_flight::KeyGuard, settings::Settings,
};
use crate::{
    error::Error,
    key::Key,
    store::keys::{Claims, Outcome, Stored},
};

/// An operation, which is one kind of write, as its front end defines it.
pub(crate) struct Definition {
    /// Stored with its keys and leases. Empty for the operation that makes keys void.
    pub name: String,
    pub former_names: Vec<String>,
    /// Names it in logs and metrics.
    pub label: Arc<str>,
    /// Gives a refusal the form in which it is stored.
    pub record_refusal: fn(Error) -> Outcome,
    pub must_take_claim: bool,
    /// If recovery cannot run it, what its author must do before it may checkpoint.
    pub lacks_recovery: Option<&'static str>,
    /// A mistake that its handler was seen to make. It then takes no new keys.
    pub mistake: OnceLock<&'static str>,
    pub blocked: BlockedRows,
}

impl Definition {
    pub fn new(settings: &Settings, name: &str, record_refusal: fn(Error) -> Outcome) -> Self {
        let renamed = settings.renamed.iter().filter(|(_, present)| present == name);
        Self {
            name: name.into(),
            former_names: renamed.map(|(former, _)| former.clone()).collect(),
            label: name.into(),
            record_refusal,
            must_take_claim: true,
            lacks_recovery: None,
            mistake: OnceLock::new(),
            blocked: BlockedRows::new(settings),
        }
    }

    /// The present name, and then the former ones.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        iter::once(&self.name).chain(&self.former_names).map(String::as_str)
    }

    pub fn disable(&self, mistake: &'static str) {
        if self.mistake.set(mistake).is_ok() {
            tracing::error!("{} takes no new keys from now on: its handler {mistake}", self.label);
        }
    }
}

pub(crate) struct Write {
    pub key: Key,
    pub operation: Arc<Definition>,
    /// What a checkpoint stores, and recovery gives back to the front end.
    pub request: Bytes,
    /// One for each of the operation's names. A write that recovery resumes needs none.
    pub fingerprints: Vec<Fingerprint>,
    /// The rows that it will lock, if its handler names them.
    pub(super) rows: OnceLock<Vec<String>>,
    /// Whatever works on the write holds it, so the guard outlasts a caller who hangs up.
    pub(super) guard: OnceLock<KeyGuard>,
    /// Whether its handler may have started, and what it did is not yet recorded or undone.
    pub(super) is_working: AtomicBool,
}

impl Write {
    pub fn new(
        key: Key,
        operation: Arc<Definition>,
        request: Bytes,
        fingerprints: Vec<Fingerprint>,
    ) -> Arc<Self> {
        let (rows, guard, is_working) = Default::default();
        Arc::new(Self { key, operation, request, fingerprints, rows, guard, is_working })
    }

    pub(super) fn fingerprint(&self) -> &[u8] {
        self.fingerprints.first().map_or(&[], Fingerprint::as_bytes)
    }

    pub(super) fn rows(&self) -> &[String] {
        self.rows.get().map_or(&[], Vec::as_slice)
    }

    /// `writes` are of one operation, and not none.
    pub(super) fn claims(writes: &[Arc<Self>]) -> Claims<'_> {
        Claims {
            operation: Some(&*writes[0].operation.name).filter(|name| !name.is_empty()),
            keys: writes.iter().map(|write| &write.key).collect(),
            fingerprints: writes.iter().map(|write| write.fingerprint()).collect(),
        }
    }
}

/// How a handler ends: with an outcome to commit, a refusal, or an error that means "try again".
pub(crate) type Ending = Result<Outcome, Error>;

/// What came of one try at a write.
pub(crate) enum Attempt {
    /// The work ran, and this outcome is committed.
    Recorded(Outcome),
    /// The work has this outcome, but its transaction is gone. A fresh claim must record it.
    Unrecorded(Outcome),
    /// The work ended with an error that is not final.
    Failed(Error),
    /// The key was used before.
    Found(Stored),
    /// Another transaction has the key and has committed nothing, or the key has just expired.
    Busy,
    /// Its group was rolled back because another member failed.
    Undone,
}

impl From<Option<Stored>> for Attempt {
    fn from(stored: Option<Stored>) -> Self {
        stored.map_or(Self::Busy, Self::Found)
    }
}
