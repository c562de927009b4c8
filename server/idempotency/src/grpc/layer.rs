//! The tower layer and service: from a gRPC call to a write, and from its answer to a response.

use std::{
    collections::HashMap,
    convert::Infallible,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{Request, Response, StatusCode, header::CONTENT_TYPE, request::Parts};
use tokio::sync::OnceCell;
use tonic::{Code, Status, body::Body};
use tower::{Layer, Service, ServiceExt};

use super::{
    fingerprint,
    frame::Frame,
    handler::{self, Services},
    method::WriteMethod,
    outcome,
};
use crate::{
    engine::{
        Answer, Ending, Engine, Handler, MetricLabel, Slot, Write, execute_or_replay,
        finish_if_dropped, group::Group, recovery_entries,
    },
    headers,
    reasons::UNKNOWN_METHOD,
};

pub(super) type Identify = Box<dyn Fn(&Parts) -> Result<String, Status> + Send + Sync>;

pub(super) struct Limits {
    pub bytes: usize,
    pub fields: usize,
}

pub(super) struct Shared {
    pub engine: Engine,
    pub identify: Identify,
    pub limits: Limits,
    pub exempt: Vec<String>,
    /// By path. `None` is a read.
    pub methods: HashMap<String, Option<Arc<WriteMethod>>>,
}

/// Makes each write of the services inside it take effect once. See the [crate] documentation.
///
/// Put it around all of a server's routes. Applying it starts recovery for those routes, and sends
/// each of their writes one call that has no message and no metadata, and so reaches no handler.
/// That shows which methods are there, and which have an interceptor that wants credentials. Such
/// an interceptor is asked about every write, since a replay or a group would not pass through it.
#[derive(Clone)]
pub struct IdempotencyLayer(pub(super) Arc<Shared>);

impl IdempotencyLayer {
    /// The engine behind this layer, for an HTTP layer or plain code to share.
    pub fn engine(&self) -> &Engine {
        &self.0.engine
    }

    /// Stops expiry and recovery, and waits for the work in flight, including that of callers who
    /// have hung up. Call it once the server has stopped taking requests.
    pub async fn shutdown(&self) {
        self.0.engine.shutdown().await;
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
        let (layer, services) = (self.0.clone(), Services::new(inner));
        let routes = Arc::new(Routes { layer, services, intercepted: OnceCell::new() });
        let starting = routes.clone();
        self.0.engine.0.tasks.spawn(async move { _ = starting.intercepted().await });
        Idempotency(routes)
    }
}

/// The service that [`IdempotencyLayer`] builds.
#[derive(Clone)]
pub struct Idempotency(Arc<Routes>);

struct Routes {
    layer: Arc<Shared>,
    services: Services,
    /// The writes that something inside the layer turns away if they have no metadata.
    intercepted: OnceCell<Vec<String>>,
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
        let (layer, path) = (&self.0.layer, request.uri().path());
        let is_exempt =
            || layer.exempt.iter().any(|exempt| Some(&**exempt) == path.split('/').nth(1));
        let response = match layer.methods.get(path) {
            Some(None) => return Box::pin(self.0.services.clone().oneshot(request)),
            None if is_exempt() => return Box::pin(self.0.services.clone().oneshot(request)),
            _ if !is_grpc(&request) => unsupported_media_type(),
            // A method that the descriptors lack may be a write, so it never runs unprotected.
            None => {
                let problem = "the method is not in the descriptors of the idempotency layer";
                Status::from(UNKNOWN_METHOD.because(problem)).into_http()
            }
            Some(Some(method)) => {
                let (routes, method) = (self.0.clone(), method.clone());
                return Box::pin(async move {
                    let answer = routes.write(&method, request).await;
                    Ok(answer.map(outcome::into_http).unwrap_or_else(|status| {
                        routes
                            .layer
                            .engine
                            .0
                            .metrics
                            .count(&method.operation.label, MetricLabel::Rejected);
                        status.into_http()
                    }))
                });
            }
        };
        Box::pin(std::future::ready(Ok(response)))
    }
}

impl Routes {
    async fn write(
        self: &Arc<Self>,
        method: &Arc<WriteMethod>,
        request: Request<Body>,
    ) -> Result<Answer, Status> {
        let (Shared { identify, limits, .. }, operation) = (&*self.layer, &method.operation);
        let (head, body) = request.into_parts();
        let caller = identify(&head)?;
        if self.intercepted().await.contains(&operation.name)
            && let Some(status) =
                Box::pin(handler::objection(self.services.clone(), head.clone())).await
        {
            return Err(status);
        }
        let key = headers::key(caller, &head.headers, method.is_key_optional)?;
        let frame = Frame::read(&head.headers, body, limits.bytes, |_| Ok(())).await?;
        let message = frame.message();
        let fingerprint = |name| fingerprint::of(name, &method.schema, &message, limits.fields);
        let fingerprints = operation.names().map(fingerprint).collect::<Result<_, _>>()?;

        let write = Write::new(key, operation.clone(), message, fingerprints);
        let call = Call {
            routes: self.clone(),
            method: method.clone(),
            head,
            frame,
            write: write.clone(),
        };
        let execution =
            async move { execute_or_replay(&call.routes.layer.engine.0, &call.write, &call).await };
        Ok(finish_if_dropped(write, Box::pin(execution)).await)
    }

    /// The first call finds out what is inside the layer, and has recovery resume those methods.
    async fn intercepted(&self) -> &[String] {
        self.intercepted.get_or_init(|| Box::pin(self.examine())).await
    }

    async fn examine(&self) -> Vec<String> {
        let core = &self.layer.engine.0;
        let (mut intercepted, mut resumable) = (Vec::new(), Vec::new());
        for method in self.layer.methods.values().flatten() {
            let (services, head) =
                (self.services.clone(), handler::bare_head(&method.operation.name));
            match handler::objection(services.clone(), head.clone()).await {
                Some(status) if status.code() == Code::Unimplemented => continue,
                Some(_) => intercepted.push(method.operation.name.clone()),
                None => {}
            }
            let resume = move |slot, message: Bytes| {
                handler::call(services.clone(), head.clone(), Frame::new(&message), slot)
            };
            resumable.extend(recovery_entries(core, &method.operation, resume));
        }
        core.recovery.register(resumable);
        intercepted
    }
}

struct Call {
    routes: Arc<Routes>,
    method: Arc<WriteMethod>,
    head: Parts,
    frame: Frame,
    write: Arc<Write>,
}

impl Handler for Call {
    async fn call(&self, slot: Slot) -> Ending {
        handler::call(self.routes.services.clone(), self.head.clone(), self.frame.clone(), slot)
            .await
    }

    fn group(&self) -> Option<&Group> {
        self.method.group.as_ref()
    }

    fn is_retry(&self) -> bool {
        self.head.headers.contains_key("grpc-previous-rpc-attempts")
    }
}

fn is_grpc(request: &Request<Body>) -> bool {
    let content_type = request.headers().get(CONTENT_TYPE).map(|value| value.as_bytes());
    let suffix = content_type.and_then(|value| value.strip_prefix(b"application/grpc"));
    matches!(suffix, Some([] | [b'+' | b';', ..]))
}

/// gRPC's errors have the HTTP status 200, which any other client would take for success.
fn unsupported_media_type() -> Response<Body> {
    let mut response = Response::new(Body::empty());
    *response.status_mut() = StatusCode::UNSUPPORTED_MEDIA_TYPE;
    response
}
