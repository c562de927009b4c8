//! The front end for plain code: a queue consumer, a webhook receiver, a nightly job.

use std::{
    marker::PhantomData,
    sync::{Arc, OnceLock},
};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use onceward_support::lock;
use prost::Message;

use super::{
    attempt::{Handler, recovery_entries},
    claim::{Claim, Slot},
    core::Engine,
    execute::execute_or_replay,
    fingerprint::Fingerprint,
    write::{Definition, Ending, Write},
};
use crate::{
    error::{Code, Error, Finality},
    key::Key,
    reasons::internal,
    store::keys::Outcome,
};

/// The answer to a write of plain code.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Reply<T> {
    /// What the work returned.
    pub value: T,
    /// Whether it was recorded earlier, so that this call did no work.
    pub replayed: bool,
}

impl Engine {
    /// Runs `work` once for this caller and key, however often and wherever this is called.
    ///
    /// - `caller` owns the key, such as the name of the queue. `key` names the action, such as a
    ///   message's id, in 1 to 255 printable ASCII characters.
    /// - A repeat must have the same `operation` and `request`, or gets `IDEMPOTENCY_KEY_REUSED`.
    /// - The value is recorded as a protobuf message. `()`, `bool`, numbers, `String` and `Vec<u8>`
    ///   are such messages already.
    /// - If an error [is final](Error::is_final), every repeat gets it. If it [is
    ///   transient](Error::is_transient), call again. Any other needs a person, and its
    ///   [source](std::error::Error::source) has the cause.
    ///
    /// A clone of `work` runs after a serialization failure. It is undone if this future is dropped.
    /// Work that needs a [checkpoint](Claim::checkpoint) must be an [`operation`](Self::operation).
    ///
    /// ```
    /// # use onceward_idempotency::{Engine, Error};
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # let database = onceward_postgres::testing::TestDatabase::new().await;
    /// # let pool = sqlx::PgPool::connect(database.url()).await?;
    /// # sqlx::query("CREATE TABLE invoices (id serial, text text)").execute(&pool).await?;
    /// let engine = Engine::builder(pool).build().await?;
    /// let (id, text) = ("message-17", "Two mugs");
    /// for delivery in 1..=2 {
    ///     let reply = engine.once("billing", id, "add-invoice", text, async |claim| {
    ///         let insert = sqlx::query_scalar("INSERT INTO invoices (text) VALUES ($1) RETURNING id");
    ///         let invoice: i32 = insert.bind(text).fetch_one(claim.transaction().await?).await?;
    ///         Ok(invoice)
    ///     });
    ///     let reply = reply.await?;
    ///     assert_eq!((reply.value, reply.replayed), (1, delivery == 2));
    /// }
    /// # Ok(()) }
    /// ```
    pub async fn once<T: Message + Default>(
        &self,
        caller: &str,
        key: &str,
        operation: &str,
        request: impl AsRef<[u8]>,
        work: impl AsyncFnOnce(&mut Claim) -> Result<T, Error> + Clone,
    ) -> Result<Reply<T>, Error> {
        let remedy = "make it with Engine::operation instead of Engine::once";
        let mistake =
            lock(&self.0.mistakes).get(operation).map_or_else(OnceLock::new, |&known| known.into());
        let definition = Arc::new(Definition {
            lacks_recovery: Some(remedy),
            mistake,
            ..self.define(operation)
        });
        let request = Bytes::copy_from_slice(request.as_ref());
        let reply = self
            .execute(caller, key, definition.clone(), request, Closure(work, PhantomData))
            .await;
        if let Some(mistake) = definition.mistake.get() {
            lock(&self.0.mistakes).insert(operation.to_owned(), mistake);
        }
        reply
    }

    /// Like [`once`](Self::once), for work that [checkpoints](Claim::checkpoint). If the process
    /// dies after one, any replica that has made the operation resumes it with the stored request.
    ///
    /// ```
    /// # use onceward_idempotency::{Engine, Error};
    /// # #[derive(Clone)] struct Mailer;
    /// # impl Mailer { async fn send(&self, _key: &str, _text: &[u8]) -> Result<(), Error> { Ok(()) } }
    /// # async fn example(engine: Engine, mailer: Mailer) -> Result<(), Error> {
    /// let send_report = engine.operation("send-report", async move |mut claim, report| {
    ///     claim.checkpoint(&()).await?;
    ///     mailer.send(&claim.derive_key("mail")?, &report).await
    /// });
    /// send_report.once("nightly", "2027-01-04", "All is well").await?;
    /// # Ok(()) }
    /// ```
    ///
    /// # Panics
    ///
    /// If this engine has an operation of that name already.
    pub fn operation<T, F>(
        &self,
        name: &str,
        work: impl FnOnce(Claim, Bytes) -> F + Clone + Send + Sync + 'static,
    ) -> Operation<T>
    where
        T: Message + Default + 'static,
        F: Future<Output = Result<T, Error>> + Send + 'static,
    {
        assert!(!self.0.recovery.has(name), "the engine has an operation named {name} already");
        let work: Arc<Work> = Arc::new(move |slot: Slot, request| {
            let working = slot.claim().map(|claim| work.clone()(claim, request));
            Box::pin(async { Ok(Outcome::success(working?.await?.encode_to_vec())) })
        });
        let (definition, resume) = (Arc::new(self.define(name)), work.clone());
        self.0.recovery.register(recovery_entries(&self.0, &definition, move |slot, request| {
            resume(slot, request)
        }));
        Operation { engine: self.clone(), definition, work, value: PhantomData }
    }

    fn define(&self, name: &str) -> Definition {
        // The empty name is that of void keys.
        Definition::new(
            &self.0.settings,
            if name.is_empty() { "unnamed" } else { name },
            StoredRefusal::record,
        )
    }

    async fn execute<T: Message + Default>(
        &self,
        caller: &str,
        key: &str,
        operation: Arc<Definition>,
        request: Bytes,
        handler: impl Handler,
    ) -> Result<Reply<T>, Error> {
        let key = Key::new(caller, key)?;
        let fingerprints =
            operation.names().map(|name| Fingerprint::of_bytes(name, &request)).collect();
        let write = Write::new(key, operation, request, fingerprints);
        let answer = execute_or_replay(&self.0, &write, &handler).await;
        let (replayed, outcome) = (answer.is_replay(), answer.result?);
        let damaged = |_| internal("a recorded answer does not decode as this type");
        match outcome.code {
            0 => Ok(Reply { value: T::decode(outcome.body).map_err(damaged)?, replayed }),
            code => Err(StoredRefusal::decode(outcome.body).map_err(damaged)?.into_error(code)),
        }
    }
}

/// Cloned for each run. With `AsyncFn` instead, a closure that borrows could not be spawned.
struct Closure<W, T>(W, PhantomData<fn() -> T>);

impl<T: Message, W: AsyncFnOnce(&mut Claim) -> Result<T, Error> + Clone> Handler for Closure<W, T> {
    async fn call(&self, slot: Slot) -> Ending {
        let mut claim = slot.claim()?;
        Ok(Outcome::success(self.0.clone()(&mut claim).await?.encode_to_vec()))
    }
}

type Work = dyn Fn(Slot, Bytes) -> BoxFuture<'static, Ending> + Send + Sync;

/// Work that recovery can resume, made by [`Engine::operation`]. Clones share everything.
#[derive(Clone)]
pub struct Operation<T> {
    engine: Engine,
    definition: Arc<Definition>,
    work: Arc<Work>,
    value: PhantomData<fn() -> T>,
}

impl<T: Message + Default> Operation<T> {
    /// Runs the work once for this caller and key, as [`Engine::once`] does.
    pub async fn once(
        &self,
        caller: &str,
        key: &str,
        request: impl AsRef<[u8]>,
    ) -> Result<Reply<T>, Error> {
        let request = Bytes::copy_from_slice(request.as_ref());
        let handler = Registered(self.work.clone(), request.clone());
        self.engine.execute(caller, key, self.definition.clone(), request, handler).await
    }
}

struct Registered(Arc<Work>, Bytes);

impl Handler for Registered {
    async fn call(&self, slot: Slot) -> Ending {
        self.0(slot, self.1.clone()).await
    }
}

/// The stored form of a refusal.
#[derive(Message)]
struct StoredRefusal {
    #[prost(string, tag = "1")]
    reason: String,
    #[prost(string, tag = "2")]
    message: String,
    #[prost(btree_map = "string, string", tag = "3")]
    metadata: std::collections::BTreeMap<String, String>,
}

impl StoredRefusal {
    fn record(Error(error): Error) -> Outcome {
        let (reason, metadata) = (error.reason.into(), error.metadata.into_iter().collect());
        let body = Self { reason, message: error.message, metadata }.encode_to_vec();
        Outcome { code: error.code as i16, ..Outcome::success(body) }
    }

    fn into_error(self, code: i16) -> Error {
        let mut error = Error::new(Code::numbered(code.into()), self.message);
        (error.0.reason, error.0.metadata) =
            (self.reason.into(), self.metadata.into_iter().collect());
        error.marked(Finality::Recorded)
    }
}
