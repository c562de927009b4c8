//! Export over OTLP, configured by the standard `OTEL_*` variables.

use std::env;

use anyhow::{Context, bail};
use opentelemetry::KeyValue;
use opentelemetry_otlp::{MetricExporter, SpanExporter};
use opentelemetry_sdk::{Resource, metrics::SdkMeterProvider, trace::SdkTracerProvider};

pub fn tracer_provider() -> anyhow::Result<Option<SdkTracerProvider>> {
    if !is_wanted("TRACES")? {
        return Ok(None);
    }
    let exporter = SpanExporter::builder().build().context("could not set up OTLP for traces")?;
    let provider = SdkTracerProvider::builder().with_resource(resource());
    Ok(Some(provider.with_batch_exporter(exporter).build()))
}

/// `None` if neither a collector nor Prometheus wants metrics.
pub fn meter_provider(
    registry: Option<&prometheus::Registry>,
) -> anyhow::Result<Option<SdkMeterProvider>> {
    let pushes = is_wanted("METRICS")?;
    let mut provider = SdkMeterProvider::builder().with_resource(resource());
    if pushes {
        let exporter = MetricExporter::builder().build();
        provider =
            provider.with_periodic_exporter(exporter.context("could not set up OTLP for metrics")?);
    }
    if let Some(registry) = registry {
        let exporter = opentelemetry_prometheus::exporter().scope_info_enabled(false);
        provider = provider.with_reader(exporter.with_registry(registry.clone()).build()?);
    }
    Ok((pushes || registry.is_some()).then(|| provider.build()))
}

/// A signal is off unless it has an endpoint, or its exporter is named.
fn is_wanted(signal: &str) -> anyhow::Result<bool> {
    if variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
        return Ok(false);
    }
    match variable(&format!("OTEL_{signal}_EXPORTER")).as_deref() {
        Some("otlp") => Ok(true),
        Some("none") => Ok(false),
        Some(other) => {
            bail!("OTEL_{signal}_EXPORTER is {other}, but only otlp and none are supported")
        }
        None => Ok(variable("OTEL_EXPORTER_OTLP_ENDPOINT")
            .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{signal}_ENDPOINT")))
            .is_some()),
    }
}

fn resource() -> Resource {
    let named = variable("OTEL_SERVICE_NAME").is_some()
        || variable("OTEL_RESOURCE_ATTRIBUTES").is_some_and(|all| all.contains("service.name="));
    let version = KeyValue::new("service.version", env!("CARGO_PKG_VERSION"));
    let resource = Resource::builder().with_attribute(version);
    if named { resource.build() } else { resource.with_service_name("onceward").build() }
}

/// The specification treats an empty variable as unset.
fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}
