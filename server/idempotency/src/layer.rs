//! The tower layer and service, and the state that they share.

use std::{
    collections::HashMap,
    convert::Infallible,
    sync::Arc,
    task::{Context, Poll},
    time::Instant,
};

use futures_util::future::BoxFuture;
use http::{Request, Response, request::Parts};
use onceward_support::{ConnectionCache, trace};
use prost_reflect::MessageDescriptor;
use sqlx::{PgPool, PgTransaction};
use tokio_util::{sync::CancellationToken, task::TaskTracker};
use tonic::{Status, body::Body};
use tower::{Layer, Service, ServiceExt, util::BoxCloneSyncService};
use tracing::Instrument;

use crate::{
    builder::Settings,
    error::UNKNOWN_METHOD,
    group::Group,
    metrics::{Fate, Metrics},
    outcome, recovery, store,
    twins::Twins,
    write,
};

/// The services inside the layer.
pub(crate) type Handler = BoxCloneSyncService<Request<Body>, Response<Body>, Infallible>;
pub(crate) type Identify = Box<dyn Fn(&Parts) -> Result<String, Status> + Send + Sync>;

pub(crate) struct Core {
    pub pool: PgPool,
    pub shelf: ConnectionCache,
    pub settings: Settings,
    pub identify: Identify,
    /// By path. `None` is a read.
    pub methods: HashMap<String, Option<WriteMethod>>,
    pub twins: Twins,
    pub tasks: TaskTracker,
    pub stop: CancellationToken,
    pub metrics: Metrics,
}

pub(crate) struct WriteMethod {
    pub path: Arc<str>,
    pub schema: MessageDescriptor,
    pub group: Option<Group>,
}

impl Core {
    /// Measures a wait for a connection.
    pub async fn await_connection<C>(&self, connection: impl Future<Output = C>) -> C {
        let start = Instant::now();
        let connection = connection.await;
        self.metrics.pool_wait(start.elapsed());
        connection
    }

    pub async fn begin(&self) -> sqlx::Result<PgTransaction<'static>> {
        let connection = self.await_connection(self.pool.acquire()).await?;
        PgTransaction::begin(connection, Some(sqlx::SqlStr::from_static(store::BEGIN))).await
    }

    /// Commits a handler's work.
    pub async fn commit(&self, transaction: PgTransaction<'_>) -> sqlx::Result<()> {
        transaction.commit().instrument(trace::database("COMMIT")).await?;
        (self.settings.after_commit)();
        Ok(())
    }

    fn is_exempt(&self, path: &str) -> bool {
        let service = path.split('/').nth(1).unwrap_or_default();
        self.settings.exempt.iter().any(|exempt| exempt == service)
    }
}

/// Makes each write of the services inside it take effect once. See the [crate] documentation.
///
/// Put it around all of a server's routes, and inside authentication: a replay and a group never
/// reach what is inside it. Applying it starts the recovery worker for those routes.
#[derive(Clone)]
pub struct IdempotencyLayer {
    pub(crate) core: Arc<Core>,
}

impl IdempotencyLayer {
    /// Stops expiry and recovery, and waits for the work in flight, including that of callers who
    /// have hung up. Call it once the server has stopped taking requests.
    pub async fn shutdown(&self) {
        self.core.stop.cancel();
        self.core.tasks.close();
        self.core.tasks.wait().await;
    }
}

impl<S> Layer<S> for IdempotencyLayer
where
    S: Service<Request<Body>, Response = Response<Body>, Error = Infallible>,
    S: Clone + Send + Sync + 'static,
    S::Future: Send,
{
    type Service = Idempotency;

    fn layer(&self, inner: S) -> Idempotency {
        let handler = Handler::new(inner);
        self.core.tasks.spawn(recovery::run(self.core.clone(), handler.clone()));
        Idempotency { core: self.core.clone(), handler: Arc::new(handler) }
    }
}

/// The service that [`IdempotencyLayer`] builds.
#[derive(Clone)]
pub struct Idempotency {
    core: Arc<Core>,
    handler: Arc<Handler>,
}

impl Service<Request<Body>> for Idempotency {
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response<Body>, Infallible>>;

    /// Always ready: the inner service is waited for only by the requests that reach it.
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        let path = request.uri().path();
        let passes = match self.core.methods.get(path) {
            Some(method) => method.is_none(),
            None => self.core.is_exempt(path),
        };
        if passes {
            return Box::pin(Handler::clone(&self.handler).oneshot(request));
        }
        let Self { core, handler } = self.clone();
        Box::pin(async move {
            // A method that the descriptors lack may be a write, so it never runs unprotected.
            let Some(Some(method)) = core.methods.get(request.uri().path()) else {
                let problem = "the method is not in the descriptors of the idempotency layer";
                return Ok(Status::from(UNKNOWN_METHOD.because(problem)).into_http());
            };
            let answer = write::serve(&core, &handler, method, request).await;
            let (fate, outcome) = answer.unwrap_or_else(|status| (Fate::Rejected, Err(status)));
            core.metrics.count(&method.path, fate);
            Ok(outcome::into_http(outcome, fate == Fate::Replayed))
        })
    }
}
