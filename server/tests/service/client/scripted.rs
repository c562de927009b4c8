//! What the client sends, seen by a gRPC server that answers each request with an error.

use std::{
    convert::Infallible,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use futures_util::future::join_all;
use http::HeaderMap;
use onceward_client::{Client, Status};
use onceward_idempotency::{Code, Reason};
use opentelemetry::{
    Context, SpanId, TraceFlags, TraceId,
    context::FutureExt,
    trace::{SpanContext, TraceContextExt, TracerProvider},
};
use opentelemetry_sdk::trace::SdkTracerProvider;
use tokio_util::task::AbortOnDropHandle;
use tonic::{
    body::Body,
    transport::{Server, server::TcpIncoming},
};
use tracing::Instrument;
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::layer::SubscriberExt;

use crate::harness::{PATIENCE, basket};

struct Scripted {
    client: Client,
    requests: Arc<Mutex<Vec<(Instant, HeaderMap)>>>,
    _serving: AbortOnDropHandle<Result<(), tonic::transport::Error>>,
}

impl Scripted {
    /// `answer` is told how many requests came before.
    fn start(answer: fn(usize) -> Status) -> Self {
        let incoming = TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap();
        let url = format!("http://{}", incoming.local_addr().unwrap());
        let requests = Arc::new(Mutex::new(Vec::new()));
        let seen = requests.clone();
        let service = tower::service_fn(move |request: http::Request<Body>| {
            let mut seen = seen.lock().unwrap();
            let response = answer(seen.len()).into_http::<Body>();
            seen.push((Instant::now(), request.headers().clone()));
            std::future::ready(Ok::<_, Infallible>(response))
        });
        let serving = tokio::spawn(Server::builder().serve_with_incoming(service, incoming));
        let client = Client::builder(url).token("token").deadline(PATIENCE).build().unwrap();
        Self { client, requests, _serving: AbortOnDropHandle::new(serving) }
    }

    fn sent(&self, name: &str) -> Vec<Option<String>> {
        let text = |value: &http::HeaderValue| value.to_str().unwrap().to_owned();
        self.requests.lock().unwrap().iter().map(|(_, sent)| sent.get(name).map(text)).collect()
    }
}

const PUSHBACK: Duration = Duration::from_millis(200);

fn overloaded() -> Status {
    Reason(Code::Unavailable, "OVERLOADED").because("later").retry_after(PUSHBACK).into()
}

fn invalid() -> Status {
    Reason(Code::InvalidArgument, "INVALID_FIELD").because("no").into()
}

#[tokio::test]
async fn a_retry_heeds_pushback_keeps_its_key_and_announces_itself() {
    let server = Scripted::start(|earlier| if earlier < 2 { overloaded() } else { invalid() });
    let error = server.client.create_order(basket(&[])).await.unwrap_err();
    assert_eq!((error.reason(), error.outcome_unknown()), (Some("INVALID_FIELD"), false));

    assert_eq!(server.sent("idempotency-key"), vec![error.key().map(str::to_owned); 3]);
    let announced = server.sent("grpc-previous-rpc-attempts");
    assert_eq!(announced, [None, Some("1".to_owned()), Some("2".to_owned())]);
    let requests = server.requests.lock().unwrap();
    assert!(requests.windows(2).all(|pair| pair[1].0 - pair[0].0 >= PUSHBACK));
}

#[tokio::test]
async fn a_failing_server_sees_few_retries_however_many_calls_wait() {
    let server = Scripted::start(|_| Status::unavailable("down"));
    let client = server.client.with_deadline(Duration::from_secs(2));
    let errors = join_all((0..300).map(|_| client.create_order(basket(&[])).into_future())).await;
    assert!(errors.iter().all(Result::is_err));
    let retries = server.sent("grpc-previous-rpc-attempts").into_iter().flatten().count();
    assert!(retries < 150, "{retries} retries");
}

#[tokio::test]
async fn a_payment_that_needs_the_customer_returns_at_once_and_is_not_final() {
    let server = Scripted::start(|_| {
        Reason(Code::FailedPrecondition, "PAYMENT_ACTION_REQUIRED").because("3-D Secure").into()
    });
    let error = server.client.pay_order(Default::default()).await.unwrap_err();
    assert!(error.outcome_unknown());
    assert_eq!(server.sent("idempotency-key"), [error.key().map(str::to_owned)]);
}

#[tokio::test]
async fn the_current_opentelemetry_context_is_sent() {
    let server = Scripted::start(|_| invalid());
    let order = || server.client.create_order(basket(&[])).into_future();
    let state = "vendor=1".parse().unwrap();
    let span =
        SpanContext::new(TraceId::from(0xab), SpanId::from(0xcd), TraceFlags::SAMPLED, true, state);
    order().await.unwrap_err();
    order().with_context(Context::new().with_remote_span_context(span)).await.unwrap_err();

    let parent = "00-000000000000000000000000000000ab-00000000000000cd-01";
    assert_eq!(server.sent("traceparent"), [None, Some(parent.to_owned())]);
    assert_eq!(server.sent("tracestate"), [None, Some("vendor=1".to_owned())]);
}

#[tokio::test]
async fn the_current_tracing_span_is_sent() {
    for activates_context in [true, false] {
        let layer = tracing_opentelemetry::layer()
            .with_tracer(SdkTracerProvider::builder().build().tracer("test"))
            .with_context_activation(activates_context);
        let _tracing = tracing::subscriber::set_default(tracing_subscriber::registry().with(layer));
        let server = Scripted::start(|_| invalid());
        let span = tracing::info_span!("checkout");
        let ids = span.context().span().span_context().clone();
        server.client.get_order(Default::default()).instrument(span).await.unwrap_err();

        let parent = format!("00-{}-{}-01", ids.trace_id(), ids.span_id());
        assert_eq!(server.sent("traceparent"), [Some(parent)]);
    }
}
