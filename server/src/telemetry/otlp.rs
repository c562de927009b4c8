//! Export over OTLP, configured by the standard `OTEL_*` variables.

use std::env;

use anyhow::{Context, bail};
use opentelemetry::KeyValue;
use opentelemetry_otlp::{MetricExporter, SpanExporter, WithTonicConfig};
use opentelemetry_sdk::{
    Resource,
    metrics::SdkMeterProvider,
    resource::{EnvResourceDetector, TelemetryResourceDetector},
    trace::SdkTracerProvider,
};
use tonic::transport::ClientTlsConfig;
use uuid::Uuid;

use super::pool_waits;

pub fn tracer_provider(resource: &Resource) -> anyhow::Result<Option<SdkTracerProvider>> {
    if !is_wanted("TRACES")? {
        return Ok(None);
    }
    let exporter = match grpc_tls("TRACES") {
        Some(tls) => SpanExporter::builder().with_tonic().with_tls_config(tls).build(),
        None => SpanExporter::builder().build(),
    };
    let exporter = exporter.context("could not set up OTLP for traces")?;
    let provider = SdkTracerProvider::builder().with_resource(resource.clone());
    Ok(Some(provider.with_batch_exporter(exporter).build()))
}

/// `None` if neither a collector nor Prometheus wants metrics.
pub fn meter_provider(
    resource: &Resource,
    registry: Option<&prometheus::Registry>,
) -> anyhow::Result<Option<SdkMeterProvider>> {
    let pushes = is_wanted("METRICS")?;
    let mut provider =
        SdkMeterProvider::builder().with_resource(resource.clone()).with_view(pool_waits::view);
    if pushes {
        let exporter = match grpc_tls("METRICS") {
            Some(tls) => MetricExporter::builder().with_tonic().with_tls_config(tls).build(),
            None => MetricExporter::builder().build(),
        };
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
        None => Ok(setting(signal, "ENDPOINT").is_some()),
    }
}

/// Left to itself, the gRPC exporter trusts no certificate at all.
fn grpc_tls(signal: &str) -> Option<ClientTlsConfig> {
    let is_grpc = setting(signal, "PROTOCOL")?.eq_ignore_ascii_case("grpc");
    let is_plain = setting(signal, "ENDPOINT")?.starts_with("http://");
    (is_grpc && !is_plain).then(|| ClientTlsConfig::new().with_enabled_roots())
}

/// Later sources win. Without an instance id, replicas would overwrite each other's metrics.
pub fn resource() -> Resource {
    let name = variable("OTEL_SERVICE_NAME").map(|name| KeyValue::new("service.name", name));
    Resource::builder_empty()
        .with_service_name("onceward")
        .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")))
        .with_attribute(KeyValue::new("service.instance.id", Uuid::new_v4().to_string()))
        .with_detector(Box::new(TelemetryResourceDetector))
        .with_detector(Box::new(EnvResourceDetector::new()))
        .with_attributes(name)
        .build()
}

/// An exporter's setting for one signal, or else for all.
fn setting(signal: &str, name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_{signal}_{name}"))
        .or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

/// The specification treats an empty variable as unset.
pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}
