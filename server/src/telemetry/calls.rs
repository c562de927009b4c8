//! The span and the duration of each call, by OpenTelemetry's conventions for gRPC.

use std::time::Instant;

use http::{HeaderMap, Response};
use http_body_util::BodyExt;
use opentelemetry::{
    KeyValue, global,
    metrics::Histogram,
    propagation::Extractor,
    trace::{self, TraceContextExt},
};
use tonic::{Code, Status, body::Body};
use tracing::{Span, field};
use tracing_opentelemetry::OpenTelemetrySpanExt;

use crate::rpc::methods::Method;

/// The SDK's default buckets are for milliseconds.
const SECONDS: [f64; 14] =
    [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0];

const CODE_NAMES: [&str; 17] = [
    "OK",
    "CANCELLED",
    "UNKNOWN",
    "INVALID_ARGUMENT",
    "DEADLINE_EXCEEDED",
    "NOT_FOUND",
    "ALREADY_EXISTS",
    "PERMISSION_DENIED",
    "RESOURCE_EXHAUSTED",
    "FAILED_PRECONDITION",
    "ABORTED",
    "OUT_OF_RANGE",
    "UNIMPLEMENTED",
    "INTERNAL",
    "UNAVAILABLE",
    "DATA_LOSS",
    "UNAUTHENTICATED",
];

pub struct Calls {
    exports_traces: bool,
    duration: Option<Histogram<f64>>,
}

impl Calls {
    pub(super) fn new(exports_traces: bool, has_metrics: bool) -> Self {
        let duration = || {
            let histogram = global::meter("onceward");
            let histogram = histogram.f64_histogram("rpc.server.call.duration").with_unit("s");
            histogram
                .with_description("The duration of calls")
                .with_boundaries(SECONDS.into())
                .build()
        };
        Self { exports_traces, duration: has_metrics.then(duration) }
    }

    pub fn start(&self, method: Option<&'static Method>, headers: &HeaderMap) -> Call {
        // A path that a caller made up must not become a label.
        let method = method.map_or("_OTHER", |method| &method.name);
        // Even with no exporter, a caller's trace id is worth having in the logs.
        let is_traced = self.exports_traces || headers.contains_key("traceparent");
        Call {
            span: if is_traced { span(method, headers) } else { Span::none() },
            duration: self.duration.clone(),
            method,
            start: Instant::now(),
            code: Code::Cancelled,
        }
    }
}

fn span(method: &'static str, headers: &HeaderMap) -> Span {
    let span = tracing::info_span!(parent: None, "call", rpc.method = method, trace_id = field::Empty, otel.kind = "server", otel.name = method);
    let parent =
        global::get_text_map_propagator(|propagator| propagator.extract(&Headers(headers)));
    let context = if span.set_parent(parent.clone()).is_ok() { span.context() } else { parent };
    span.set_attribute("rpc.system.name", "grpc");
    span.record("trace_id", field::display(context.span().span_context().trace_id()));
    span
}

/// A call in flight. It is recorded when dropped, as cancelled if it never got a status.
pub struct Call {
    span: Span,
    duration: Option<Histogram<f64>>,
    method: &'static str,
    start: Instant,
    code: Code,
}

impl Call {
    pub fn span(&self) -> &Span {
        &self.span
    }

    /// Follows the response to its status, in the headers or the trailers, and keeps `held` until
    /// then.
    pub fn finish(
        mut self,
        response: Response<Body>,
        held: Option<impl Send + 'static>,
    ) -> Response<Body> {
        let is_watched = self.duration.is_some() || !self.span.is_none() || held.is_some();
        if self.note_status(response.headers()) || !is_watched {
            return response;
        }
        response.map(|body| {
            Body::new(body.map_frame(move |frame| {
                let _keep = &held;
                if let Some(trailers) = frame.trailers_ref() {
                    self.note_status(trailers);
                }
                frame
            }))
        })
    }

    fn note_status(&mut self, headers: &HeaderMap) -> bool {
        let code = headers.get(Status::GRPC_STATUS).map(|code| Code::from_bytes(code.as_bytes()));
        self.code = code.unwrap_or(self.code);
        code.is_some()
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        use Code::*;
        let code = CODE_NAMES[self.code as usize];
        let is_fault = matches!(
            self.code,
            Unknown | DeadlineExceeded | Unimplemented | Internal | Unavailable | DataLoss
        );
        if !self.span.is_none() {
            self.span.set_attribute("rpc.response.status_code", code);
            if is_fault {
                self.span.set_attribute("error.type", code);
                self.span.set_status(trace::Status::error(code));
            }
        }
        if let Some(duration) = &self.duration {
            let labels = [
                KeyValue::new("rpc.system.name", "grpc"),
                KeyValue::new("rpc.method", self.method),
                KeyValue::new("rpc.response.status_code", code),
                KeyValue::new("error.type", code),
            ];
            duration
                .record(self.start.elapsed().as_secs_f64(), &labels[..3 + usize::from(is_fault)]);
        }
    }
}

struct Headers<'a>(&'a HeaderMap);

impl Extractor for Headers<'_> {
    fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.to_str().ok()
    }

    fn keys(&self) -> Vec<&str> {
        self.0.keys().map(|name| name.as_str()).collect()
    }
}
