//! Handlers that serve many requests with one set-based operation.

use prost::{Message, Name};
use sqlx::PgConnection;
use tonic::{Request, Response, Status, metadata::MetadataMap};

use super::{handler::Claim, status::database_error};
use crate::{reasons::internal, store::Writes};

/// One response or refusal for each input, or an error that rolls all of them back.
pub type BatchResult<T> = sqlx::Result<Vec<Result<T, Status>>>;

/// The logic of a grouped method, registered with [`Builder::group`](crate::Builder#method.group).
///
/// Requests that are already waiting share one claim statement, one call of [`run`](Self::run) and
/// one commit. If `run` fails or panics, the group rolls back and each member goes through the
/// method's tonic handler instead, so one request never fails another. That handler is one line:
/// [`run_alone`](Self::run_alone).
///
/// A group cannot checkpoint. To make one a single statement, see [`PreparedHandler`].
///
/// ```
/// use onceward_idempotency::{BatchHandler, BatchResult};
/// use tonic::{Request, Response, Status};
///
/// /// Adds a comment, for `rpc Add(StringValue) returns (Empty)`.
/// struct AddComment;
///
/// impl BatchHandler for AddComment {
///     type Request = String;
///     type Input = (String, String);
///     type Response = ();
///
///     fn parse(&self, caller: &str, text: String) -> Result<Self::Input, Status> {
///         if text.is_empty() {
///             return Err(Status::invalid_argument("a comment needs text"));
///         }
///         Ok((caller.to_owned(), text))
///     }
///
///     async fn run(
///         &self,
///         transaction: &mut sqlx::PgConnection,
///         comments: Vec<Self::Input>,
///     ) -> BatchResult<()> {
///         let (authors, texts): (Vec<_>, Vec<_>) = comments.into_iter().unzip();
///         sqlx::query("INSERT INTO comments (author, text) SELECT * FROM unnest($1, $2)")
///             .bind(&authors)
///             .bind(&texts)
///             .execute(transaction)
///             .await?;
///         Ok(vec![Ok(()); texts.len()])
///     }
/// }
///
/// // The method's tonic handler.
/// async fn add(request: Request<String>) -> Result<Response<()>, Status> {
///     AddComment.run_alone(request).await
/// }
/// ```
pub trait BatchHandler: Send + Sync + 'static {
    /// The method's request. Generate it with `enable_type_names()`, so that the layer can check
    /// it against the method at start-up.
    type Request: Name + Default;
    /// A request that has been checked.
    type Input: Send + 'static;
    /// The method's response, which may come [with metadata](WithMetadata).
    type Response: BatchResponse;

    /// Checks a request without the database.
    fn parse(&self, caller: &str, request: Self::Request) -> Result<Self::Input, Status>;

    /// Names the rows that an input will lock. With a short [lock
    /// timeout](crate::engine::Builder::lock_timeout), inputs that need a row that stays locked are
    /// then kept out of groups, and the others go on at full speed.
    fn rows(&self, _input: &Self::Input) -> Vec<String> {
        Vec::new()
    }

    /// Serves one or more inputs as if they ran one after another, and answers them in order.
    ///
    /// - Write nothing for an input that gets a refusal. Any other error undoes the whole group,
    ///   and the rest of it runs again.
    /// - Sum the changes to each row first: `UPDATE ... FROM` applies only one of several.
    /// - Lock rows in one order, with `ORDER BY ... FOR NO KEY UPDATE`.
    fn run(
        &self,
        transaction: &mut PgConnection,
        inputs: Vec<Self::Input>,
    ) -> impl Future<Output = BatchResult<Self::Response>> + Send;

    /// Serves one request in its own [`Claim`].
    fn run_alone(
        &self,
        mut request: Request<Self::Request>,
    ) -> impl Future<Output = Result<Response<<Self::Response as BatchResponse>::Message>, Status>> + Send
    {
        async move {
            let mut claim = Claim::take(&mut request)?;
            let input = self.parse(claim.caller(), request.into_inner())?;
            let results = self.run(claim.transaction().await?, vec![input]).await;
            match <[_; 1]>::try_from(results.map_err(database_error)?) {
                Ok([result]) => result.map(BatchResponse::into_response),
                Err(_) => {
                    Err(internal("a batch handler must give one result for each input").into())
                }
            }
        }
    }
}

/// A grouped method that can compute its responses before it writes, registered with
/// [`Builder::group_prepared`](crate::Builder#method.group_prepared).
///
/// A whole group is then one statement and one round trip: it claims the keys with their responses,
/// and then runs the [`Writes`]. Each assumption that the responses rest on must be a guard of those
/// writes. If a guard fails, nothing is written, and the group goes to [`run`](BatchHandler::run).
///
/// ```
/// use onceward_idempotency::{BatchHandler, BatchResult, Prepared, PreparedHandler, Writes};
///
/// /// Adds a comment, for `rpc Add(StringValue) returns (Empty)`.
/// struct AddComment;
///
/// fn insert(texts: &[&String]) -> Writes {
///     let mut writes = Writes::default();
///     writes.add("INSERT INTO comments (text) SELECT unnest(texts) FROM input").bind("texts", texts);
///     writes
/// }
///
/// impl PreparedHandler for AddComment {
///     async fn prepare(&self, texts: &[&String]) -> sqlx::Result<Prepared<()>> {
///         Ok(Prepared { responses: vec![Some(()); texts.len()], writes: insert(texts) })
///     }
/// }
///
/// impl BatchHandler for AddComment {
///     type Request = String;
///     type Input = String;
///     type Response = ();
///
///     fn parse(&self, _caller: &str, text: String) -> Result<String, tonic::Status> {
///         Ok(text)
///     }
///
///     async fn run(&self, transaction: &mut sqlx::PgConnection, texts: Vec<String>) -> BatchResult<()> {
///         insert(&Vec::from_iter(&texts)).run(transaction, "add comments").await?;
///         Ok(vec![Ok(()); texts.len()])
///     }
/// }
/// ```
pub trait PreparedHandler: BatchHandler {
    /// Computes what [`run`](BatchHandler::run) would do, from the inputs and from what it reads or
    /// remembers. It must change nothing: no key is claimed yet, and it may be called again.
    ///
    /// Take times from the engine's [`Clock`](crate::Clock).
    fn prepare(
        &self,
        inputs: &[&Self::Input],
    ) -> impl Future<Output = sqlx::Result<Prepared<Self::Response>>> + Send;
}

/// What a group will answer and write if its guards hold.
pub struct Prepared<T> {
    /// One entry for each input. An input with `None`, such as one that looks as if it will be
    /// refused, has no part in `writes`, and goes to [`run`](BatchHandler::run).
    pub responses: Vec<Option<T>>,
    /// The writes of all the responses.
    pub writes: Writes,
}

/// A batch handler's response: a message, or one [with metadata](WithMetadata).
pub trait BatchResponse {
    /// The method's response message.
    type Message: Name + Message;

    /// The response as a tonic handler would return it.
    fn into_response(self) -> Response<Self::Message>;
}

impl<M: Name + Message> BatchResponse for M {
    type Message = M;

    fn into_response(self) -> Response<M> {
        Response::new(self)
    }
}

/// A response message and its headers.
pub struct WithMetadata<M>(pub M, pub MetadataMap);

impl<M: Name + Message> BatchResponse for WithMetadata<M> {
    type Message = M;

    fn into_response(self) -> Response<M> {
        Response::from_parts(self.1, self.0, Default::default())
    }
}
