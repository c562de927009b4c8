//! Export over OTLP, configured by the standard `OTEL_*` variables.

use std::{env, fs, thread, time::Duration};

use anyhow::{Context, anyhow};
use opentelemetry::KeyValue;
use opentelemetry_otlp::{
    MetricExporter, OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT, SpanExporter, WithHttpConfig,
    WithTonicConfig,
};
use opentelemetry_sdk::{
    Resource,
    metrics::SdkMeterProvider,
    resource::{EnvResourceDetector, TelemetryResourceDetector},
    trace::SdkTracerProvider,
};
use tonic::transport::{Certificate, ClientTlsConfig};
use uuid::Uuid;

pub fn tracer_provider(resource: &Resource) -> anyhow::Result<Option<SdkTracerProvider>> {
    if !is_wanted("TRACES") {
        return Ok(None);
    }
    let exporter = match transport("TRACES")? {
        Transport::GrpcTls(tls) => {
            SpanExporter::builder().with_tonic().with_tls_config(tls).build()
        }
        Transport::Http(client) => {
            SpanExporter::builder().with_http().with_http_client(client).build()
        }
        Transport::Default => SpanExporter::builder().build(),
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
    let pushes = is_wanted("METRICS");
    let mut provider = SdkMeterProvider::builder().with_resource(resource.clone());
    if pushes {
        let exporter = match transport("METRICS")? {
            Transport::GrpcTls(tls) => {
                MetricExporter::builder().with_tonic().with_tls_config(tls).build()
            }
            Transport::Http(client) => {
                MetricExporter::builder().with_http().with_http_client(client).build()
            }
            Transport::Default => MetricExporter::builder().build(),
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

/// Where the variables ask for Prometheus to be served, if they do.
pub fn prometheus_address() -> anyhow::Result<Option<(String, u16)>> {
    if !exporters("METRICS").iter().any(|name| name == "prometheus") {
        return Ok(None);
    }
    let host = variable("OTEL_EXPORTER_PROMETHEUS_HOST").unwrap_or_else(|| "localhost".into());
    let port = variable("OTEL_EXPORTER_PROMETHEUS_PORT").map_or(Ok(9464), |port| port.parse());
    Ok(Some((host, port.context("OTEL_EXPORTER_PROMETHEUS_PORT is not a port")?)))
}

/// The specification has an unknown value logged and ignored.
pub fn log_unknown_exporters() {
    for (signal, known) in
        [("TRACES", &["none", "otlp"][..]), ("METRICS", &["none", "otlp", "prometheus"])]
    {
        for name in exporters(signal).iter().filter(|name| !known.contains(&name.as_str())) {
            tracing::warn!(
                "OTEL_{signal}_EXPORTER has {name}, which is ignored; it takes {}",
                known.join(", ")
            );
        }
    }
}

fn is_wanted(signal: &str) -> bool {
    exporters(signal).iter().any(|name| name == "otlp")
}

/// In lower case. Unless they are named, a signal is exported only if it has an endpoint.
fn exporters(signal: &str) -> Vec<String> {
    if variable("OTEL_SDK_DISABLED").is_some_and(|value| value.eq_ignore_ascii_case("true")) {
        return Vec::new();
    }
    match variable(&format!("OTEL_{signal}_EXPORTER")) {
        Some(names) => names.split(',').map(|name| name.trim().to_lowercase()).collect(),
        None => setting(signal, "ENDPOINT").map(|_| "otlp".into()).into_iter().collect(),
    }
}

enum Transport {
    Default,
    GrpcTls(ClientTlsConfig),
    Http(reqwest::blocking::Client),
}

/// Left to themselves the exporters ignore `CERTIFICATE`, and that of gRPC trusts no authority.
fn transport(signal: &str) -> anyhow::Result<Transport> {
    if setting(signal, "ENDPOINT").is_none_or(|endpoint| endpoint.starts_with("http://")) {
        return Ok(Transport::Default);
    }
    let is_grpc = setting(signal, "PROTOCOL").is_some_and(|name| name.eq_ignore_ascii_case("grpc"));
    let read = |path| fs::read(&path).with_context(|| format!("could not read {path}"));
    let tls = ClientTlsConfig::new();
    Ok(match (is_grpc, setting(signal, "CERTIFICATE").map(read).transpose()?) {
        (true, None) => Transport::GrpcTls(tls.with_enabled_roots()),
        (true, Some(pem)) => Transport::GrpcTls(tls.ca_certificate(Certificate::from_pem(pem))),
        (false, None) => Transport::Default,
        (false, Some(pem)) => {
            let timeout = setting(signal, "TIMEOUT").and_then(|text| text.parse().ok());
            let client = reqwest::blocking::Client::builder()
                .timeout(timeout.map_or(OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT, Duration::from_millis))
                .tls_certs_only(reqwest::Certificate::from_pem_bundle(&pem)?);
            // A blocking client may not be built on a thread of the runtime.
            let built = thread::spawn(|| client.build()).join();
            Transport::Http(built.map_err(|_| anyhow!("the client for OTLP panicked"))??)
        }
    })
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
