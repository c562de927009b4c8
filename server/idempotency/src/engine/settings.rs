//! What an engine is set to.

use std::time::Duration;

use futures_util::future::BoxFuture;
use sqlx::{PgConnection, error::DatabaseError};

use crate::{
    error::Error,
    store::{Isolation, Schema},
};

/// As good as for ever, and short enough to add to a time.
pub(super) const CENTURY: Duration = Duration::from_secs(100 * 365 * 24 * 3600);
pub(super) const DEFAULT_RETENTION: Duration = Duration::from_secs(7 * 24 * 3600);
/// How long a write is tried while it conflicts with other transactions.
pub(super) const CONFLICT_BUDGET: Duration = Duration::from_secs(5);

type BeginHook =
    dyn for<'a> Fn(&'a mut PgConnection, &'a str) -> BoxFuture<'a, sqlx::Result<()>> + Send + Sync;
type CommitErrorHook = dyn Fn(&dyn DatabaseError) -> Option<Error> + Send + Sync;

pub(crate) struct Settings {
    pub schema: Schema,
    pub retention: Duration,
    pub lease: Duration,
    pub wait: Duration,
    pub lock_timeout: Duration,
    pub isolation: Option<Isolation>,
    pub realm: String,
    pub in_any_realm: Vec<String>,
    /// Pairs of a former name and the present one.
    pub renamed: Vec<(String, String)>,
    pub on_begin: Option<Box<BeginHook>>,
    pub on_commit_error: Box<CommitErrorHook>,
    pub after_commit: Box<dyn Fn() + Send + Sync>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            schema: Schema::default(),
            retention: DEFAULT_RETENTION,
            lease: Duration::from_secs(30),
            wait: Duration::from_secs(2),
            lock_timeout: CONFLICT_BUDGET,
            isolation: None,
            realm: String::new(),
            in_any_realm: Vec::new(),
            renamed: Vec::new(),
            on_begin: None,
            on_commit_error: Box::new(|_| None),
            after_commit: Box::new(|| {}),
        }
    }
}

impl Settings {
    /// A group gives up on a lock sooner than a lone write, because all its members wait.
    pub fn group_lock_timeout(&self) -> Duration {
        self.lock_timeout.min(Duration::from_millis(500))
    }

    /// Whether a write that times out on a lock has time left for another try.
    pub fn retries_lock_timeouts(&self) -> bool {
        self.lock_timeout < CONFLICT_BUDGET
    }
}
