//! Logs, traces and metrics. Traces and metrics cost nothing until something asks for them.

mod backlogs;
mod calls;
mod logs;
mod otlp;
mod prometheus;

use std::{net::SocketAddr, time::Duration};

use onceward_idempotency::Schema;
use opentelemetry::{
    global,
    trace::{Tracer, TracerProvider, noop::NoopTracer},
};
use opentelemetry_sdk::{
    metrics::SdkMeterProvider, propagation::TraceContextPropagator, trace::SdkTracerProvider,
};
use sqlx::PgPool;
use tokio_util::sync::CancellationToken;
use tracing::{Level, Subscriber};
use tracing_subscriber::{
    Layer, filter::Targets, layer::SubscriberExt, registry::LookupSpan, util::SubscriberInitExt,
};

pub use self::{calls::Calls, logs::LogFormat};

const FLUSH_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Telemetry {
    traces: Option<SdkTracerProvider>,
    metrics: Option<SdkMeterProvider>,
    registry: ::prometheus::Registry,
    prometheus_address: Option<(String, u16)>,
}

/// Sets up logs alone, for a command that is not the server.
pub fn start_logs() {
    tracing_subscriber::registry().with(logs::layer(LogFormat::Text)).init();
}

impl Telemetry {
    pub fn start(format: LogFormat, metrics_listen: Option<SocketAddr>) -> anyhow::Result<Self> {
        let prometheus_address = match metrics_listen {
            Some(address) => Some((address.ip().to_string(), address.port())),
            None => otlp::prometheus_address()?,
        };
        global::set_text_map_propagator(TraceContextPropagator::new());
        let (resource, registry) = (otlp::resource(), ::prometheus::Registry::new());
        let traces = otlp::tracer_provider(&resource)?;
        let metrics =
            otlp::meter_provider(&resource, prometheus_address.as_ref().map(|_| &registry))?;
        if let Some(provider) = &metrics {
            global::set_meter_provider(provider.clone());
        }
        let spans = match &traces {
            Some(provider) => spans(provider.tracer("onceward"), Level::DEBUG).boxed(),
            // This only carries a caller's trace id to the logs, by the one span above debug level.
            None => spans(NoopTracer::new(), Level::INFO).boxed(),
        };
        tracing_subscriber::registry().with(spans).with(logs::layer(format)).init();
        otlp::log_unknown_exporters();
        Ok(Self { traces, metrics, registry, prometheus_address })
    }

    pub fn calls(&self) -> Calls {
        Calls::new(self.traces.is_some(), self.metrics.is_some())
    }

    /// Keeps the gauges of unfinished work up to date until `stop`, if anything reads them.
    pub fn watch_backlogs(
        &self,
        pool: PgPool,
        keys: Schema,
        stop: CancellationToken,
    ) -> impl Future<Output = ()> + use<> {
        let wanted = self.metrics.is_some();
        async move {
            if wanted {
                backlogs::watch(pool, keys, stop).await;
            }
        }
    }

    /// Starts to serve Prometheus in the background if asked to, and returns the URL to scrape.
    pub async fn serve_metrics(&self) -> anyhow::Result<Option<String>> {
        let Some((host, port)) = &self.prometheus_address else { return Ok(None) };
        prometheus::serve(host, *port, self.registry.clone()).await.map(Some)
    }

    /// Exports what is still buffered. A dead collector delays this by 3 seconds at most.
    pub async fn flush(self) {
        // Threads rather than blocking tasks, which the runtime would wait for.
        let (traces, metrics) = (self.traces, self.metrics);
        let (flushing, mut flushed) = tokio::sync::mpsc::channel::<()>(1);
        let also_flushing = flushing.clone();
        std::thread::spawn(move || (traces.map(|provider| provider.shutdown()), flushing));
        std::thread::spawn(move || (metrics.map(|provider| provider.shutdown()), also_flushing));
        tokio::time::timeout(FLUSH_TIMEOUT, flushed.recv()).await.ok();
    }
}

fn spans<S: Subscriber + for<'a> LookupSpan<'a>>(
    tracer: impl Tracer<Span: Send + Sync> + 'static,
    level: Level,
) -> impl Layer<S> {
    tracing_opentelemetry::layer()
        .with_tracer(tracer)
        .with_location(false)
        .with_target(false)
        .with_threads(false)
        .with_tracked_inactivity(false)
        .with_filter(Targets::new().with_target("onceward", level))
}
