//! Logs on standard error.

use std::io::{self, IsTerminal};

use opentelemetry::{Context, trace::TraceContextExt};
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::{
    EnvFilter, Layer,
    filter::{FilterExt, Targets, dynamic_filter_fn},
    fmt::{self, FmtContext, FormatEvent, FormatFields, format::Writer},
    registry::LookupSpan,
};

use super::otlp::variable;

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum LogFormat {
    /// For people
    Text,
    /// One JSON object a line
    Json,
}

pub fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(format: LogFormat) -> impl Layer<S> {
    let wanted = variable(EnvFilter::DEFAULT_ENV).unwrap_or_else(|| "warn,onceward=info".into());
    // Whatever RUST_LOG says, libraries stay quiet: they would log SQL, headers, URLs and mail.
    let allowed = Targets::new()
        .with_default(Level::WARN)
        .with_target("sqlx", Level::ERROR)
        .with_target("onceward", Level::TRACE);
    // Spans belong to traces. A line names its trace instead.
    // The filter must be dynamic. sqlx sometimes asks whether a level is enabled and then logs
    // nothing. That answer stays in a thread-local, and a static filter applies it to the next line.
    let events =
        dynamic_filter_fn(|callsite, _| callsite.is_event()).with_max_level_hint(Level::TRACE);
    let lines = Lines { format, in_colour: io::stderr().is_terminal() };
    let layer = fmt::layer().with_writer(io::stderr).event_format(lines);
    layer.with_filter(EnvFilter::new(wanted).and(allowed).and(events))
}

/// The library's formats, with the current trace's id at the end.
struct Lines {
    format: LogFormat,
    in_colour: bool,
}

impl<S, N> FormatEvent<S, N> for Lines
where
    S: Subscriber + for<'a> LookupSpan<'a>,
    N: for<'a> FormatFields<'a> + 'static,
{
    fn format_event(
        &self,
        context: &FmtContext<'_, S, N>,
        mut out: Writer<'_>,
        event: &Event<'_>,
    ) -> std::fmt::Result {
        let mut line = String::new();
        let (usual, buffer) = (fmt::format().with_target(false), Writer::new(&mut line));
        match self.format {
            LogFormat::Text => usual.with_ansi(self.in_colour).format_event(context, buffer, event),
            LogFormat::Json => {
                usual.json().flatten_event(true).format_event(context, buffer, event)
            }
        }?;
        let (line, span) = (line.trim_end(), Context::current().span().span_context().clone());
        let id = span.trace_id();
        match self.format {
            _ if !span.is_valid() => writeln!(out, "{line}"),
            LogFormat::Text => writeln!(out, "{line} trace_id={id}"),
            LogFormat::Json => {
                writeln!(out, r#"{},"trace_id":"{id}"}}"#, line.strip_suffix('}').unwrap_or(line))
            }
        }
    }
}
