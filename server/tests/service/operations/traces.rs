//! Traces over real OTLP.

use nix::sys::signal::Signal;
use onceward_api::v1::*;
use opentelemetry_proto::tonic::trace::v1::{Span, span::SpanKind, status::StatusCode};
use tokio::net::TcpListener;
use tonic_health::pb::health_check_response::ServingStatus;

use super::{
    LongStream,
    certificate::Certificate,
    collector::{CALLER_SPAN, Collector, in_trace, links_to, texts, traced},
    scrape::Scraper,
    until_health,
};
use crate::harness::*;

const PROTOCOLS: [&str; 2] = ["grpc", "http/protobuf"];

fn is_error(span: &Span) -> bool {
    span.status.as_ref().is_some_and(|status| status.code() == StatusCode::Error)
}

#[tokio::test]
async fn a_callers_trace_continues_through_claim_handler_and_sql_and_a_delivery_links_to_it() {
    let (deployment, collector) = (Deployment::new().await, Collector::start(None));
    let receiver = Receiver::start().await;
    let server = collector.serve(&deployment, &receiver.flags()).await;
    let post =
        Some(Post { title: "Edited".into(), ..server.api().create(published("hello")).await });
    server
        .api()
        .blog()
        .update_post(traced('1', UpdatePostRequest { post, update_mask: None }))
        .await
        .unwrap();

    let method = "onceward.v1.BlogService/UpdatePost";
    let call = collector.span(method, in_trace('1')).await;
    assert_eq!(hex::encode(&call.parent_span_id), CALLER_SPAN);
    assert_eq!(call.kind(), SpanKind::Server);
    let expected =
        [("rpc.system.name", "grpc"), ("rpc.method", method), ("rpc.response.status_code", "OK")];
    assert_eq!(texts(&call.attributes), expected.into());

    for step in ["claim keys", "record an outcome and COMMIT"] {
        collector.child(&call, step).await;
    }
    let handler = collector.child(&call, "handler").await;
    let update = collector.child(&handler, "update a post").await;
    assert_eq!(update.kind(), SpanKind::Client);
    assert_eq!(texts(&update.attributes)["db.system.name"], "postgresql");
    collector.span("delivery", links_to(&handler)).await;

    server.api().blog().list_posts(traced('2', ListPostsRequest::default())).await.unwrap();
    let read = collector.span("onceward.v1.BlogService/ListPosts", in_trace('2')).await;
    collector.child(&read, "list posts").await;
}

#[tokio::test]
async fn a_group_and_each_of_its_members_link_to_each_other() {
    let (deployment, collector) = (Deployment::new().await, Collector::start(None));
    let server = collector.serve(&deployment, &[]).await;
    let api = server.api();
    api.stock("tea", 100, 10).await;
    let digits = ['1', '2', '3', '4', '5', '6'];
    let order = async |digit| api.shop().create_order(traced(digit, basket(&[("tea", 1)]))).await;
    futures_util::future::try_join_all(digits.map(order)).await.unwrap();

    for digit in digits {
        let call = collector.span("onceward.v1.OrderService/CreateOrder", in_trace(digit)).await;
        let group = collector.span("group", links_to(&call)).await;
        assert!(links_to(&group)(&call));
        collector.child(&group, "handler").await;
        collector.child(&group, "claim keys and write").await;
    }
}

#[tokio::test]
async fn a_status_is_recorded_from_headers_or_trailers_and_only_a_servers_fault_is_an_error() {
    let (deployment, collector) = (Deployment::new().await, Collector::start(None));
    let server = collector.serve(&deployment, &["--drain-delay", "1h"]).await;
    let missing = GetProductRequest { sku: "none".into() };
    server.api().shop().get_product(missing).await.unwrap_err();
    let refused = collector.span("onceward.v1.OrderService/GetProduct", |_| true).await;
    assert_eq!(texts(&refused.attributes)["rpc.response.status_code"], "NOT_FOUND");
    assert!(!is_error(&refused));

    let stream = LongStream::open(&deployment, &server.api()).await;
    server.signal(Signal::SIGTERM);
    until_health(&server, ServingStatus::NotServing).await;
    assert_eq!(stream.failure().await.reason(), "SHUTTING_DOWN");
    let ended = collector.span("onceward.v1.BlogService/StreamPosts", |_| true).await;
    let attributes = texts(&ended.attributes);
    assert_eq!(attributes["rpc.response.status_code"], "UNAVAILABLE");
    assert_eq!(attributes["error.type"], "UNAVAILABLE");
    assert_eq!(attributes["onceward.reason"], "SHUTTING_DOWN");
    assert!(is_error(&ended));
}

#[tokio::test]
async fn sigterm_flushes_spans_and_metrics_over_either_protocol_with_or_without_tls() {
    let (deployment, certificate) = (Deployment::new().await, Certificate::new());
    let mut instances = std::collections::HashSet::new();
    for (protocol, tls) in PROTOCOLS.into_iter().flat_map(|p| [(p, None), (p, Some(&certificate))])
    {
        let collector = Collector::start(tls);
        let variables = [
            ("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url.as_str()),
            ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol),
            ("OTEL_BSP_SCHEDULE_DELAY", "3600000"),
            ("OTEL_METRIC_EXPORT_INTERVAL", "3600000"),
            ("OTEL_RESOURCE_ATTRIBUTES", "service.name=shop"),
            ("OTEL_EXPORTER_OTLP_CERTIFICATE", &certificate.path("authority")),
        ];
        let mut server = deployment.serve_with_env(&[], &variables).await;
        server.api().blog().list_posts(ListPostsRequest::default()).await.unwrap();
        assert!(collector.spans().is_empty());
        assert!(server.stop().await.success());

        let case = format!("{protocol} to {}", collector.url);
        assert!(collector.spans().iter().any(|span| span.name.ends_with("/ListPosts")), "{case}");
        let exported = collector.metrics().pop().expect(&case);
        let mut metrics = exported.scope_metrics.iter().flat_map(|scope| &scope.metrics);
        assert!(metrics.any(|metric| metric.name == "rpc.server.call.duration"), "{case}");
        let resource = texts(&exported.resource.as_ref().unwrap().attributes);
        assert_eq!(resource["service.name"], "shop");
        assert!(instances.insert(resource["service.instance.id"].to_owned()));
    }
}

#[tokio::test]
async fn a_collector_that_never_answers_fails_no_call_and_does_not_prevent_exit() {
    let deployment = Deployment::new().await;
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    let run = async |protocol: &str| {
        let variables = [
            ("OTEL_EXPORTER_OTLP_ENDPOINT", url.as_str()),
            ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol),
            ("OTEL_EXPORTER_OTLP_TIMEOUT", "3600000"),
            ("OTEL_BSP_MAX_QUEUE_SIZE", "8"),
        ];
        let mut server = deployment.serve_with_env(&[], &variables).await;
        for number in 0..20 {
            server.api().create(published(&format!("{}-{number}", &protocol[..4]))).await;
        }
        assert!(server.stop().await.success());
        assert!(!server.log().contains("panicked"));
    };
    futures_util::future::join_all(PROTOCOLS.map(run)).await;
}

#[tokio::test]
async fn exporters_are_a_list_in_any_case_and_an_unknown_one_is_only_logged() {
    let (deployment, collector) = (Deployment::new().await, Collector::start(None));
    let variables = [
        ("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url.as_str()),
        ("OTEL_TRACES_EXPORTER", "zipkin"),
        ("OTEL_METRICS_EXPORTER", "OTLP, prometheus"),
        ("OTEL_EXPORTER_PROMETHEUS_PORT", "0"),
    ];
    let mut server = deployment.serve_with_env(&[], &variables).await;
    server.api().blog().list_posts(ListPostsRequest::default()).await.unwrap();
    let metrics = Scraper::of(&mut server).await;
    metrics.until("rpc_server_call_duration_seconds_count", &["ListPosts"], 1.0).await;
    assert!(server.stop().await.success());
    assert!(!collector.metrics().is_empty() && collector.spans().is_empty());
    assert!(server.log().contains("has zipkin, which is ignored"));
}
