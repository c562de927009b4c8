//! Handlers that serve many requests with one set-based operation.

use prost::{Message, Name};
use sqlx::PgConnection;
use tonic::{Request, Response, Status};

use crate::{
    claim::Claim,
    error::{database_error, internal},
};

/// One response or refusal for each input, or an error that rolls all of them back.
pub type BatchResult<T> = sqlx::Result<Vec<Result<T, Status>>>;

/// The logic of a grouped method, registered with [`Builder::group`](crate::Builder::group).
///
/// Requests that are already waiting share one claim statement, one call of [`run`](Self::run) and
/// one commit. If `run` fails or panics, the group rolls back and each member goes through the
/// method's tonic handler instead, so one request never fails another. That handler is one line:
/// [`run_alone`](Self::run_alone).
///
/// A group does not pass through the services inside the layer, and cannot checkpoint.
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
    /// The method's response.
    type Response: Name + Message;

    /// Checks a request without the database.
    fn parse(&self, caller: &str, request: Self::Request) -> Result<Self::Input, Status>;

    /// Serves one or more inputs as if they ran one after another, and answers them in order.
    ///
    /// - Write nothing for an input that gets an error.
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
    ) -> impl Future<Output = Result<Response<Self::Response>, Status>> + Send {
        async move {
            let mut claim = Claim::take(&mut request)?;
            let input = self.parse(claim.caller(), request.into_inner())?;
            let results = self.run(claim.transaction().await?, vec![input]).await;
            match <[_; 1]>::try_from(results.map_err(database_error)?) {
                Ok([result]) => result.map(Response::new),
                Err(_) => Err(internal("a batch handler must give one result for each input")),
            }
        }
    }
}
