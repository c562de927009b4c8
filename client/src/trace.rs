//! The caller's trace context, as W3C headers.

use opentelemetry::{Context, TraceFlags, trace::TraceContextExt};
use tonic::metadata::MetadataMap;
use tracing_opentelemetry::OpenTelemetrySpanExt;

/// Writes the headers itself, because OpenTelemetry's global propagator sends nothing until an
/// application sets one, and may then send baggage that was not meant for this server.
pub(crate) fn inject(metadata: &mut MetadataMap) {
    let context = Some(Context::current())
        .filter(|context| context.span().span_context().is_valid())
        .unwrap_or_else(|| tracing::Span::current().context());
    let span = context.span();
    let span = span.span_context();
    if !span.is_valid() {
        return;
    }
    let flags = span.trace_flags() & TraceFlags::SAMPLED;
    let parent = format!("00-{}-{}-{flags:02x}", span.trace_id(), span.span_id());
    for (name, value) in [("traceparent", parent), ("tracestate", span.trace_state().header())] {
        if let (false, Ok(value)) = (value.is_empty(), value.parse()) {
            metadata.insert(name, value);
        }
    }
}
