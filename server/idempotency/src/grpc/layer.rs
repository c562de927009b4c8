//! The tower layer and service, which let reads through and hand writes to [`Routes`].

use std::{
    convert::Infallible,
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;
use http::{Request, Response, StatusCode, header::CONTENT_TYPE};
use tonic::{Status, body::Body};
use tower::{Layer, Service, ServiceExt};

use super::{
    handler::Services,
    routes::{Routes, Shared},
};
use crate::{engine::Engine, reasons::UNKNOWN_METHOD};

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
        Idempotency(Routes::start(self.0.clone(), Services::new(inner)))
    }
}

/// The service that [`IdempotencyLayer`] builds.
#[derive(Clone)]
pub struct Idempotency(Arc<Routes>);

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
                return Box::pin(async move { Ok(routes.respond(&method, request).await) });
            }
        };
        Box::pin(std::future::ready(Ok(response)))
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
