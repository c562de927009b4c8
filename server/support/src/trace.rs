//! Carries a trace through the database, to work that runs later.

use std::collections::HashMap;

use opentelemetry::{global::get_text_map_propagator, trace::TraceContextExt};
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

const TRACEPARENT: &str = "traceparent";

/// The W3C `traceparent` of the current span, if it is being traced.
pub fn current() -> Option<String> {
    let span = Span::current();
    if span.is_disabled() {
        return None;
    }
    let mut carrier = HashMap::new();
    get_text_map_propagator(|propagator| propagator.inject_context(&span.context(), &mut carrier));
    carrier.remove(TRACEPARENT)
}

/// Links `span` to the span that [`current`] described.
pub fn link(span: &Span, traceparent: Option<&str>) {
    if let Some(traceparent) = traceparent {
        let carrier = HashMap::from([(TRACEPARENT.to_owned(), traceparent.to_owned())]);
        let origin = get_text_map_propagator(|propagator| propagator.extract(&carrier));
        span.add_link(origin.span().span_context().clone());
    }
}

/// A span for one database operation, by the semantic conventions. `summary` names it in a few
/// words; the SQL itself is never recorded.
pub fn database(summary: &'static str) -> Span {
    tracing::debug_span!(
        "database",
        otel.name = summary,
        otel.kind = "client",
        db.system.name = "postgresql",
        db.query.summary = summary,
    )
}
