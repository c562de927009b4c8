//! The tower layer and service: from an HTTP request to a write, and from its answer to a response.

use std::{
    collections::HashMap,
    convert::Infallible,
    error::Error as _,
    sync::{Arc, Mutex},
    task::{Context, Poll},
};

use axum::{
    Router,
    body::{Body, to_bytes},
    extract::{MatchedPath, NestedPath, Request},
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::request::Parts;
use http_body_util::LengthLimitError;
use onceward_support::lock;
use prost::Message;
use tower::{Layer, Service, ServiceExt, util::BoxCloneSyncService};

use super::{
    request::{self, StoredRequest},
    response,
};
use crate::{
    engine::{
        Definition, Ending, Engine, Handler, Slot, Write, execute_or_replay, finish_if_dropped,
        recovery_entries,
    },
    error::Error,
    headers,
    reasons::{MALFORMED, TOO_LARGE},
};

type Inner = BoxCloneSyncService<Request, Response, Infallible>;
type Identify = dyn Fn(&Parts) -> Result<String, Box<Response>> + Send + Sync;

/// Makes each write of the routes inside it take effect once. See the [module](super).
///
/// [`protect`](Self::protect) applies it to a router and starts recovery. It is also a plain
/// [`Layer`], for routes that never checkpoint.
#[derive(Clone)]
#[must_use]
pub struct IdempotencyLayer {
    engine: Engine,
    name: Arc<str>,
    identify: Arc<Identify>,
    max_body_bytes: usize,
    optional_keys: Vec<String>,
    without_claim: Vec<String>,
    has_recovery: bool,
    /// By method and route, made as each is first called.
    operations: Arc<Mutex<HashMap<String, Arc<Definition>>>>,
}

impl IdempotencyLayer {
    /// A layer whose keys and checkpoints are stored under `name`, which must stay the same across
    /// releases and differ between the services on one database.
    ///
    /// `caller` authenticates a write and says who sent it. An error from it is the request's answer.
    /// Keys belong to that name, so it must stay the same through a change of credentials and never
    /// be reused.
    pub fn new<R: IntoResponse>(
        engine: &Engine,
        name: &str,
        caller: impl Fn(&Parts) -> Result<String, R> + Send + Sync + 'static,
    ) -> Self {
        Self {
            engine: engine.clone(),
            name: format!("HTTP {name}").into(),
            identify: Arc::new(move |head| {
                caller(head).map_err(|error| error.into_response().into())
            }),
            max_body_bytes: 4 << 20,
            optional_keys: Vec::new(),
            without_claim: Vec::new(),
            has_recovery: false,
            operations: Arc::default(),
        }
    }

    /// The largest body of a write, and of its response. The default is 4 MiB. axum's extractors
    /// have a limit of their own, `DefaultBodyLimit`.
    pub fn max_body_bytes(mut self, bytes: usize) -> Self {
        self.max_body_bytes = bytes;
        self
    }

    /// Accepts writes to a route, such as `/orders/{id}` with any prefix that it is nested under,
    /// that have no key, while its callers are being moved over. Each such request is a new write.
    pub fn optional_key(mut self, route: &str) -> Self {
        self.optional_keys.push(route.into());
        self
    }

    /// Lets a route succeed without taking its claim. Its answer is recorded, but whatever else it
    /// does may be repeated after a crash.
    pub fn without_claim(mut self, route: &str) -> Self {
        self.without_claim.push(route.into());
        self
    }

    /// Puts the layer around every route of `router`, and has recovery resume their checkpoints.
    /// Give the router its state first, and add authentication afterwards: a recovered request has its
    /// method, path, query, body and content type, and no other header. A handler must not need one
    /// once it has a checkpoint.
    ///
    /// # Panics
    ///
    /// If the engine already protects a router under this layer's name.
    pub fn protect(self, router: Router) -> Router {
        let (core, limit) = (&self.engine.0, self.max_body_bytes);
        assert!(
            !core.recovery.has(&self.name),
            "the engine has a router named {} already",
            self.name
        );
        let inner = Inner::new(router.clone());
        let resume = move |slot, stored| {
            let inner = inner.clone();
            async move { call(inner, StoredRequest::restore(stored)?, slot, limit).await }
        };
        let operation = Definition::new(&core.settings, &self.name, response::record_refusal);
        core.recovery.register(recovery_entries(core, &Arc::new(operation), resume));
        router.layer(Self { has_recovery: true, operations: Arc::default(), ..self })
    }

    /// Without a router in front, all of a service's paths count as one route.
    fn operation(&self, head: &Parts, route: &str) -> Arc<Definition> {
        let define = |label: &String| {
            // Recovery calls the protected router, and so skips any that it is nested in.
            let prefix = head.extensions.get().map_or("", NestedPath::as_str);
            let remedy = "apply the layer with IdempotencyLayer::protect, to a router that has all of the route's path parameters";
            Arc::new(Definition {
                label: label.as_str().into(),
                must_take_claim: !self.without_claim.iter().any(|named| named == route),
                lacks_recovery: (!self.has_recovery || prefix.contains('{')).then_some(remedy),
                ..Definition::new(&self.engine.0.settings, &self.name, response::record_refusal)
            })
        };
        // Callers choose the method and the path, so only known ones may make an entry.
        let method =
            ["POST", "PUT", "PATCH", "DELETE"].into_iter().find(|&known| head.method == known);
        let label = format!("{} {route}", method.unwrap_or("*"));
        lock(&self.operations).entry(label).or_insert_with_key(define).clone()
    }

    async fn write(
        &self,
        caller: String,
        inner: Inner,
        head: Parts,
        body: Body,
    ) -> Result<Response, Error> {
        let named =
            |path: &&str| self.optional_keys.iter().chain(&self.without_claim).any(|n| n == path);
        let matched = head.extensions.get().map(MatchedPath::as_str);
        let route = matched.or(Some(head.uri.path()).filter(named)).unwrap_or("*");
        let key = headers::key(
            caller,
            &head.headers,
            self.optional_keys.iter().any(|named| named == route),
        )?;
        let operation = self.operation(&head, route);

        let limit = self.max_body_bytes;
        let body = to_bytes(body, limit).await.map_err(|error| match error.source() {
            Some(cause) if cause.is::<LengthLimitError>() => {
                TOO_LARGE.because(format!("a request may have at most {limit} bytes"))
            }
            _ => MALFORMED.because("the request ends before its body does"),
        })?;
        let fingerprints =
            operation.names().map(|name| request::fingerprint(name, &head, &body)).collect();
        let stored = StoredRequest::new(&head, body.clone()).encode_to_vec().into();
        let write = Write::new(key, operation, stored, fingerprints);

        let (core, executed, handler) =
            (self.engine.0.clone(), write.clone(), Call { inner, head, body, limit });
        let execution = async move { execute_or_replay(&core, &executed, &handler).await };
        Ok(response::present(finish_if_dropped(write, Box::pin(execution)).await))
    }
}

impl<S> Layer<S> for IdempotencyLayer
where
    S: Service<Request, Response: IntoResponse, Error = Infallible, Future: Send>,
    S: Clone + Send + Sync + 'static,
{
    type Service = Idempotency;

    fn layer(&self, inner: S) -> Idempotency {
        let inner = Inner::new(inner.map_response(IntoResponse::into_response));
        Idempotency { layer: Arc::new(self.clone()), inner }
    }
}

/// The service that [`IdempotencyLayer`] builds.
#[derive(Clone)]
pub struct Idempotency {
    layer: Arc<IdempotencyLayer>,
    inner: Inner,
}

impl<B> Service<Request<B>> for Idempotency
where
    B: http_body::Body<Data = Bytes, Error: Into<axum::BoxError>> + Send + 'static,
{
    type Response = Response;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Response, Infallible>>;

    /// Always ready: the inner service is waited for only by the requests that reach it.
    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, request: Request<B>) -> Self::Future {
        let (Self { layer, inner }, request) = (self.clone(), request.map(Body::new));
        if request.method().is_safe() {
            return Box::pin(inner.oneshot(request));
        }
        Box::pin(async move {
            let (head, body) = request.into_parts();
            Ok(match (layer.identify)(&head) {
                Ok(caller) => layer.write(caller, inner, head, body).await.into_response(),
                Err(refusal) => *refusal,
            })
        })
    }
}

struct Call {
    inner: Inner,
    head: Parts,
    body: Bytes,
    limit: usize,
}

impl Handler for Call {
    async fn call(&self, slot: Slot) -> Ending {
        let request = Request::from_parts(self.head.clone(), self.body.clone().into());
        call(self.inner.clone(), request, slot, self.limit).await
    }
}

async fn call(inner: Inner, mut request: Request, slot: Slot, limit: usize) -> Ending {
    request.extensions_mut().insert(slot);
    let Ok(response) = inner.oneshot(request).await;
    response::read(response, limit).await
}
