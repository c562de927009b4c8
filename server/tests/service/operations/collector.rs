//! An OTLP collector that takes gRPC and HTTP on one port.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
};

use axum::{Router, routing::post};
use bytes::Bytes;
use opentelemetry_proto::tonic::{
    collector::{
        metrics::v1::{
            ExportMetricsServiceRequest, ExportMetricsServiceResponse,
            metrics_service_server::{MetricsService, MetricsServiceServer},
        },
        trace::v1::{
            ExportTraceServiceRequest, ExportTraceServiceResponse,
            trace_service_server::{TraceService, TraceServiceServer},
        },
    },
    common::v1::{KeyValue, any_value::Value},
    metrics::v1::ResourceMetrics,
    trace::v1::Span,
};
use prost::Message;
use tokio_util::task::AbortOnDropHandle;
use tonic::{
    Request, Response, Result,
    service::Routes,
    transport::{self, Identity, ServerTlsConfig, server::TcpIncoming},
};

use super::certificate::Certificate;
use crate::harness::{Deployment, Server, eventually};

pub struct Collector {
    pub url: String,
    inbox: Inbox,
    _serving: AbortOnDropHandle<Result<(), transport::Error>>,
}

#[derive(Clone, Default)]
struct Inbox {
    spans: Arc<Mutex<Vec<Span>>>,
    metrics: Arc<Mutex<Vec<ResourceMetrics>>>,
}

impl Collector {
    pub fn start(certificate: Option<&Certificate>) -> Self {
        let inbox = Inbox::default();
        let (traces, metrics) = (inbox.clone(), inbox.clone());
        let traces = async move |body: Bytes| traces.keep_spans(Message::decode(body).unwrap());
        let metrics = async move |body: Bytes| metrics.keep_metrics(Message::decode(body).unwrap());
        let http =
            Router::new().route("/v1/traces", post(traces)).route("/v1/metrics", post(metrics));
        let routes = Routes::from(http)
            .add_service(TraceServiceServer::new(inbox.clone()))
            .add_service(MetricsServiceServer::new(inbox.clone()));

        let incoming = TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let scheme = if certificate.is_some() { "https" } else { "http" };
        let url = format!("{scheme}://{}", incoming.local_addr().unwrap());
        let mut server = transport::Server::builder().accept_http1(true);
        if let Some(Certificate { chain, key, .. }) = certificate {
            let tls = ServerTlsConfig::new().identity(Identity::from_pem(chain, key));
            server = server.tls_config(tls).unwrap();
        }
        let serving = tokio::spawn(server.add_routes(routes).serve_with_incoming(incoming));
        Self { url, inbox, _serving: AbortOnDropHandle::new(serving) }
    }

    /// Starts a server that sends its spans here promptly, and logs all it can.
    pub async fn serve(&self, deployment: &Deployment, flags: &[&str]) -> Server {
        let variables = [
            ("OTEL_EXPORTER_OTLP_ENDPOINT", self.url.as_str()),
            ("OTEL_BSP_SCHEDULE_DELAY", "20"),
            ("RUST_LOG", "trace"),
        ];
        deployment.serve_with_env(flags, &variables).await
    }

    pub fn spans(&self) -> Vec<Span> {
        self.inbox.spans.lock().unwrap().clone()
    }

    pub fn metrics(&self) -> Vec<ResourceMetrics> {
        self.inbox.metrics.lock().unwrap().clone()
    }

    /// Waits for a span of this name that `fits`.
    pub async fn span(&self, name: &str, fits: impl Fn(&Span) -> bool) -> Span {
        let find = || self.spans().into_iter().find(|span| span.name == name && fits(span));
        eventually(&format!("the span {name} arrives"), async || find().is_some()).await;
        find().unwrap()
    }

    pub async fn child(&self, parent: &Span, name: &str) -> Span {
        let is_child =
            |span: &Span| span.parent_span_id == parent.span_id && span.trace_id == parent.trace_id;
        self.span(name, is_child).await
    }
}

/// The attributes that are strings.
pub fn texts(attributes: &[KeyValue]) -> HashMap<&str, &str> {
    let texts = attributes.iter().filter_map(|pair| match pair.value.as_ref()?.value.as_ref()? {
        Value::StringValue(text) => Some((pair.key.as_str(), text.as_str())),
        _ => None,
    });
    texts.collect()
}

pub const CALLER_SPAN: &str = "00f067aa0ba902b7";

/// The id of a caller's trace. Each digit gives another.
pub fn trace_id(digit: char) -> String {
    digit.to_string().repeat(32)
}

pub fn traced<T>(digit: char, message: T) -> Request<T> {
    let mut request = Request::new(message);
    let traceparent = format!("00-{}-{CALLER_SPAN}-01", trace_id(digit));
    request.metadata_mut().insert("traceparent", traceparent.parse().unwrap());
    request
}

pub fn in_trace(digit: char) -> impl Fn(&Span) -> bool {
    move |span| hex::encode(&span.trace_id) == trace_id(digit)
}

pub fn links_to(target: &Span) -> impl Fn(&Span) -> bool {
    |span| span.links.iter().any(|link| link.span_id == target.span_id)
}

impl Inbox {
    fn keep_spans(&self, request: ExportTraceServiceRequest) {
        let scopes = request.resource_spans.into_iter().flat_map(|resource| resource.scope_spans);
        self.spans.lock().unwrap().extend(scopes.flat_map(|scope| scope.spans));
    }

    fn keep_metrics(&self, request: ExportMetricsServiceRequest) {
        self.metrics.lock().unwrap().extend(request.resource_metrics);
    }
}

#[tonic::async_trait]
impl TraceService for Inbox {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>> {
        self.keep_spans(request.into_inner());
        Ok(Response::new(Default::default()))
    }
}

#[tonic::async_trait]
impl MetricsService for Inbox {
    async fn export(
        &self,
        request: Request<ExportMetricsServiceRequest>,
    ) -> Result<Response<ExportMetricsServiceResponse>> {
        self.keep_metrics(request.into_inner());
        Ok(Response::new(Default::default()))
    }
}
