//! The span and the duration of each call, by OpenTelemetry's conventions for gRPC.

use std::time::Instant;

use http::{HeaderMap, Response};
use http_body_util::BodyExt;
use opentelemetry::{KeyValue, global, metrics::Histogram, trace};
use opentelemetry_http::HeaderExtractor;
use tonic::{Code, Status, body::Body};
use tonic_types::StatusExt;
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

use crate::rpc::methods::Method;

/// The SDK's default buckets are for milliseconds.
const SECONDS: [f64; 14] =
    [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0];

/// Stands for a path that a caller made up, which must not become a label.
const UNKNOWN_METHOD: &str = "_OTHER";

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
        let method = method.map_or(UNKNOWN_METHOD, |method| &method.name);
        // Even with no exporter, a caller's trace id is worth having in the logs.
        let is_traced = self.exports_traces || headers.contains_key("traceparent");
        Call {
            span: if is_traced { span(method, headers) } else { Span::none() },
            duration: self.duration.clone(),
            method,
            start: Instant::now(),
            code: Code::Cancelled,
            reason: None,
        }
    }
}

fn span(method: &'static str, headers: &HeaderMap) -> Span {
    let span = tracing::info_span!(
        parent: None,
        "call",
        otel.name = if method == UNKNOWN_METHOD { "grpc" } else { method },
        otel.kind = "server",
        rpc.system.name = "grpc",
        rpc.method = method,
    );
    let parent =
        global::get_text_map_propagator(|propagator| propagator.extract(&HeaderExtractor(headers)));
    span.set_parent(parent).ok();
    span
}

/// A call in flight. It is recorded when dropped, as cancelled if it never got a status.
pub struct Call {
    span: Span,
    duration: Option<Histogram<f64>>,
    method: &'static str,
    start: Instant,
    code: Code,
    /// From the catalogue of errors. It tells overload from an outage, which share a code.
    reason: Option<String>,
}

impl Call {
    pub fn span(&self) -> &Span {
        &self.span
    }

    /// Follows the response to its status, in the headers or the trailers.
    pub fn finish(mut self, response: Response<Body>) -> Response<Body> {
        let is_watched = self.duration.is_some() || !self.span.is_none();
        if !is_watched || self.note_status(response.headers()) {
            return response;
        }
        response.map(|body| {
            Body::new(body.map_frame(move |frame| {
                if let Some(trailers) = frame.trailers_ref() {
                    self.note_status(trailers);
                }
                frame
            }))
        })
    }

    fn note_status(&mut self, headers: &HeaderMap) -> bool {
        let Some(status) = Status::from_header_map(headers) else { return false };
        self.code = status.code();
        self.reason = status.get_details_error_info().map(|info| info.reason);
        true
    }
}

impl Drop for Call {
    fn drop(&mut self) {
        use Code::*;
        if self.span.is_none() && self.duration.is_none() {
            return;
        }
        // A span ends when it was last left, which would otherwise be before the answer was sent.
        let _entered = self.span.enter();
        let code = CODE_NAMES[self.code as usize];
        let mut labels = vec![KeyValue::new("rpc.response.status_code", code)];
        labels.extend(self.reason.take().map(|reason| KeyValue::new("onceward.reason", reason)));
        if let Unknown | DeadlineExceeded | Unimplemented | Internal | Unavailable | DataLoss =
            self.code
        {
            labels.push(KeyValue::new("error.type", code));
            self.span.set_status(trace::Status::error(""));
        }
        for KeyValue { key, value, .. } in &labels {
            self.span.set_attribute(key.clone(), value.clone());
        }
        if let Some(duration) = &self.duration {
            labels.push(KeyValue::new("rpc.system.name", "grpc"));
            labels.push(KeyValue::new("rpc.method", self.method));
            duration.record(self.start.elapsed().as_secs_f64(), &labels);
        }
    }
}
