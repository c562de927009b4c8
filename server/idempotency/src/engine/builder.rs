//! Sets an engine up, and refuses a set-up that could not keep the guarantee.

use std::{sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use onceward_support::has_citus;
use sqlx::{PgConnection, PgPool, error::DatabaseError};

use super::{
    core::{Core, Engine},
    expiry,
    settings::{CENTURY, Settings},
};
use crate::{
    clock::Clock,
    error::Error,
    store::{Isolation, Schema},
};

/// Why an engine or a layer could not start.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum SetupError {
    /// The descriptors do not decode.
    #[cfg(feature = "grpc")]
    #[error("the descriptors are not an encoded FileDescriptorSet with all its imports")]
    Descriptors(#[from] prost_reflect::DescriptorError),
    /// The descriptors hold no method for the layer to stand in front of.
    #[error("the descriptors define no method outside the exempt services")]
    NoMethods,
    /// A streaming method is not marked as a read.
    #[error(
        "{0} streams, so it cannot be recorded: mark it `option idempotency_level = \
         NO_SIDE_EFFECTS`, or exempt its service"
    )]
    StreamingWrite(String),
    /// A grouped method is not a write in the descriptors, or was grouped twice.
    #[error("cannot group {0}: name each write once, as /package.Service/Method")]
    NotGroupable(String),
    /// A setting names a method that is not a write in the descriptors.
    #[error("{0} is not a write in the descriptors: name one as /package.Service/Method")]
    NotAWrite(String),
    /// A batch handler's messages are not its method's.
    #[error("the batch handler for {method} serves {found}, but the method is {expected}")]
    WrongTypes {
        /// The method's path.
        method: String,
        /// The method's messages.
        expected: String,
        /// The handler's messages.
        found: String,
    },
    /// A duration is too short or too long to work.
    #[error("the {0} must be between 100 milliseconds and 100 years")]
    Duration(&'static str),
    /// The engine's tables could not be checked or created.
    #[error("could not migrate the schema of the idempotency keys")]
    Database(#[from] sqlx::Error),
}

/// Configures an [`Engine`]. `F` holds the settings of a front end that is built with it.
#[must_use]
pub struct Builder<F = ()> {
    pool: PgPool,
    clock: Clock,
    pub(crate) settings: Settings,
    pub(crate) front_end: F,
}

impl Engine {
    /// Starts to configure an engine that keeps its keys in this database.
    pub fn builder(pool: PgPool) -> Builder {
        Builder::new(pool, ())
    }
}

impl Builder {
    /// Checks the set-up, [migrates](crate::migrate()) the engine's schema and starts key expiry.
    pub async fn build(self) -> Result<Engine, SetupError> {
        Ok(self.start().await?.0)
    }
}

impl<F> Builder<F> {
    pub(crate) fn new(pool: PgPool, front_end: F) -> Self {
        Self { pool, clock: Clock::default(), settings: Settings::default(), front_end }
    }

    pub(crate) async fn start(self) -> Result<(Engine, F), SetupError> {
        let Self { pool, clock, settings, front_end } = self;
        let workable = Duration::from_millis(100)..=CENTURY;
        for (name, duration) in [("retention", settings.retention), ("lease", settings.lease)] {
            if !workable.contains(&duration) {
                return Err(SetupError::Duration(name));
            }
        }
        settings.schema.migrate(&mut *pool.acquire().await?).await?;
        let has_citus = has_citus(&mut *pool.acquire().await?).await?;
        let core = Arc::new(Core::new(pool, settings, has_citus, clock));
        expiry::read_clock(&core).await?;
        core.tasks.spawn(expiry::run(core.clone()));
        Ok((Engine(core), front_end))
    }

    /// The clock that the engine will keep current, for handlers that are made before it.
    pub fn clock(&self) -> Clock {
        self.clock.clone()
    }

    /// The schema for the engine's tables. The default is `onceward_idempotency`.
    pub fn schema(mut self, schema: Schema) -> Self {
        self.settings.schema = schema;
        self
    }

    /// How long a key is kept after it finishes. The default is 7 days. A key keeps the retention
    /// under which it was recorded, whatever other engines on the database are set to.
    pub fn retention(mut self, retention: Duration) -> Self {
        self.settings.retention = retention;
        self
    }

    /// How long a silent worker keeps its key after a checkpoint. The default is 30 seconds.
    pub fn lease(mut self, lease: Duration) -> Self {
        self.settings.lease = lease;
        self
    }

    /// How long a request waits for another copy of itself before it gets `REQUEST_IN_PROGRESS`.
    /// The default is 2 seconds.
    pub fn wait(mut self, wait: Duration) -> Self {
        self.settings.wait = wait.min(CENTURY);
        self
    }

    /// How long one try at a write waits for a lock. The default, and the most, is 5 seconds.
    ///
    /// With less, such as 200 ms, a row that stays locked holds up only the writes that need it.
    /// Those give their connections back and are tried again, with brief waits, until the 5 seconds
    /// have passed. Handlers must then pass on their SQL errors, with `?` or `database_error`.
    pub fn lock_timeout(mut self, lock_timeout: Duration) -> Self {
        let longest = Settings::default().lock_timeout;
        self.settings.lock_timeout = lock_timeout.clamp(Duration::from_millis(1), longest);
        self
    }

    /// The isolation level of handlers' transactions. The default is that of the pool's sessions.
    ///
    /// At any level, a handler that passes on a serialization failure or a deadlock is run again,
    /// for up to 5 seconds, and so is one whose commit meets either.
    pub fn isolation(mut self, level: Isolation) -> Self {
        self.settings.isolation = Some(level);
        self
    }

    /// Names the outside systems that this replica talks to, such as a payment provider's account.
    /// A checkpoint is resumed only by a replica in the realm that made it.
    pub fn realm(mut self, realm: impl Into<String>) -> Self {
        self.settings.realm = realm.into();
        self
    }

    /// Names operations that talk to none of the [realm](Self::realm)'s systems. A replica in any
    /// realm resumes their checkpoints.
    pub fn in_any_realm(mut self, operations: &[&str]) -> Self {
        self.settings.in_any_realm.extend(operations.iter().map(|&name| name.into()));
        self
    }

    /// Says that an operation, such as the method `/wallet.v1.Wallet/Send`, used to have another
    /// name. Keys and checkpoints that were stored under that name are then replayed and resumed.
    pub fn renamed(mut self, former: &str, present: &str) -> Self {
        self.settings.renamed.push((former.into(), present.into()));
        self
    }

    /// Calls `hook`, with the caller's name, at the start of each transaction that a handler works
    /// in, those after a checkpoint included. Each group then has one caller.
    ///
    /// A role that the hook sets also records the outcome, so it needs the engine's tables.
    ///
    /// ```
    /// # fn example(pool: sqlx::PgPool) {
    /// // For policies of row-level security that read `app.tenant`.
    /// let builder = onceward_idempotency::Engine::builder(pool).on_begin(|transaction, caller| {
    ///     let set = sqlx::query("SELECT set_config('app.tenant', $1, true)").bind(caller);
    ///     Box::pin(async { set.execute(transaction).await.map(drop) })
    /// });
    /// # }
    /// ```
    pub fn on_begin<H>(mut self, hook: H) -> Self
    where
        H: for<'a> Fn(&'a mut PgConnection, &'a str) -> BoxFuture<'a, sqlx::Result<()>>,
        H: Send + Sync + 'static,
    {
        self.settings.on_begin = Some(Box::new(hook));
        self
    }

    /// Lets `hook` turn an error of COMMIT, such as that of a deferred constraint, into a refusal,
    /// which is then recorded. It is not asked once an earlier checkpoint has committed.
    ///
    /// ```
    /// # use onceward_idempotency::{Code, Engine, Error};
    /// # fn example(pool: sqlx::PgPool) {
    /// let builder = Engine::builder(pool).on_commit_error(|error| {
    ///     let is_taken = error.constraint() == Some("one_booking_per_seat");
    ///     is_taken.then(|| Error::new(Code::AlreadyExists, "the seat is taken"))
    /// });
    /// # }
    /// ```
    pub fn on_commit_error<E: Into<Error>>(
        mut self,
        hook: impl Fn(&dyn DatabaseError) -> Option<E> + Send + Sync + 'static,
    ) -> Self {
        self.settings.on_commit_error = Box::new(move |error| hook(error).map(E::into));
        self
    }

    /// Calls `hook` after each commit of a handler's work, for example to wake an outbox. It must
    /// return at once.
    pub fn after_commit(mut self, hook: impl Fn() + Send + Sync + 'static) -> Self {
        self.settings.after_commit = Box::new(hook);
        self
    }
}
