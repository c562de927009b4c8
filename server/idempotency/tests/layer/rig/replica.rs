//! One server: the layer, around a handler that the test gives.

use std::{convert::Infallible, sync::LazyLock};

use bytes::Bytes;
use http_body::Frame;
use http_body_util::BodyExt;
use onceward_idempotency::{BatchHandler, Builder, Claim, IdempotencyLayer};
use sqlx::PgPool;
use tonic::{
    Request, Status,
    body::Body,
    codec::CompressionEncoding::Gzip,
    server::Grpc,
    transport::{Channel, Server, server::TcpIncoming},
};
use tonic_prost::ProstCodec;
use tower::{
    BoxError, Layer, Service, ServiceExt,
    layer::util::Identity,
    service_fn,
    util::{BoxCloneSyncService, MapResponseLayer},
};

use super::{Batch, Call, Database, LONG, Note, Reply};

pub type Handler = BoxCloneSyncService<http::Request<Body>, http::Response<Body>, Infallible>;

static NOTES: LazyLock<Vec<u8>> = LazyLock::new(|| descriptors(include_str!("notes.proto")));

pub fn descriptors(source: &str) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("test.proto"), source).unwrap();
    let mut compiler = protox::Compiler::new([folder.path()]).unwrap();
    compiler.open_file("test.proto").unwrap().encode_file_descriptor_set()
}

/// A layer for `notes.proto` that believes the `caller` header, and whose copies never give up.
pub fn builder(pool: PgPool) -> Builder {
    let caller = |head: &http::request::Parts| match head.headers.get("caller") {
        Some(name) if name == "nobody" => Err(Status::unauthenticated("who is this?")),
        name => Ok(name.map_or("ann", |name| name.to_str().unwrap()).to_owned()),
    };
    IdempotencyLayer::builder(pool, &NOTES, caller).wait(LONG).lease(LONG)
}

pub struct Replica {
    pub layer: IdempotencyLayer,
    channel: Channel,
}

impl Replica {
    /// Serves every method with `handler`.
    pub async fn start<F: Future<Output = Reply> + Send + 'static>(
        builder: Builder,
        handler: impl Fn(Request<Note>) -> F + Clone + Send + Sync + 'static,
    ) -> Self {
        Self::start_inside(builder, Identity::new(), handler).await
    }

    /// A tonic handler cannot set trailers on success, but a layer inside ours can.
    pub async fn start_with_trailer<F: Future<Output = Reply> + Send + 'static>(
        builder: Builder,
        (name, value): (&'static str, &'static str),
        handler: impl Fn(Request<Note>) -> F + Clone + Send + Sync + 'static,
    ) -> Self {
        let add_trailer = move |mut frame: Frame<Bytes>| {
            if let Some(trailers) = frame.trailers_mut() {
                trailers.insert(name, value.parse().unwrap());
            }
            frame
        };
        let inner = MapResponseLayer::new(move |response: http::Response<Body>| {
            response.map(|body| body.map_frame(add_trailer))
        });
        Self::start_inside(builder, inner, handler).await
    }

    /// Puts `inner` between our layer and the handler.
    pub async fn start_inside<F, L, B>(
        builder: Builder,
        inner: L,
        handler: impl Fn(Request<Note>) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Reply> + Send + 'static,
        L: Layer<Handler, Service: Clone + Send + Sync + 'static>,
        L::Service: Service<
                http::Request<Body>,
                Response = http::Response<B>,
                Error = Infallible,
                Future: Send,
            >,
        B: http_body::Body<Data = Bytes, Error: Into<BoxError>> + Send + 'static,
    {
        let service = Handler::new(service_fn(move |request: http::Request<Body>| {
            let handler = service_fn(handler.clone());
            async move {
                Ok(Grpc::new(ProstCodec::default())
                    .send_compressed(Gzip)
                    .unary(handler, request)
                    .await)
            }
        }));
        let service = inner
            .layer(service)
            .map_response(|response: http::Response<B>| response.map(Body::new));
        let layer = builder.build().await.unwrap();
        let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
        let url = format!("http://{}", incoming.local_addr().unwrap());
        let server = Server::builder().layer(layer.clone());
        tokio::spawn(server.serve_with_incoming(service, incoming.with_nodelay(Some(true))));
        Self { layer, channel: Channel::from_shared(url).unwrap().connect().await.unwrap() }
    }

    /// Serves every method with a handler that gets its claim, and a clone of `state`.
    pub async fn claiming<S, F>(
        builder: Builder,
        state: &S,
        handler: impl Fn(Claim, S) -> F + Clone + Send + Sync + 'static,
    ) -> Self
    where
        S: Clone + Send + Sync + 'static,
        F: Future<Output = Reply> + Send + 'static,
    {
        let state = state.clone();
        let handler = move |mut request| handler(Claim::take(&mut request).unwrap(), state.clone());
        Self::start(builder, handler).await
    }

    /// Groups the method `Batch`.
    pub async fn grouping(builder: Builder, batch: &Batch) -> Self {
        Self::of_batch(builder.group("/test.Notes/Batch", batch.clone()), batch).await
    }

    /// Serves every method with the batch handler, one request at a time unless it is grouped.
    pub async fn of_batch(builder: Builder, batch: &Batch) -> Self {
        let batch = batch.clone();
        Self::start(builder, move |request| {
            let batch = batch.clone();
            async move { batch.run_alone(request).await }
        })
        .await
    }

    /// Stops recovery and expiry, so that only requests act. They are still served.
    pub async fn without_background_work(self) -> Self {
        self.layer.shutdown().await;
        self
    }

    /// A call with no metadata and an empty body.
    pub fn call(&self, method: &str) -> Call {
        Call::new(self.channel.clone(), method)
    }

    pub fn write(&self, key: &str, text: &str) -> Call {
        self.call("/test.Notes/Write").header("idempotency-key", key).text(text)
    }

    pub fn batch(&self, key: &str, text: &str) -> Call {
        self.call("/test.Notes/Batch").header("idempotency-key", key).text(text)
    }
}

impl Database {
    pub fn builder(&self) -> Builder {
        builder(self.connect(6))
    }
}
