//! What telemetry shows of a payment.

use onceward_api::v1::*;
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use tokio::net::TcpListener;

use super::{
    collector::{Collector, in_trace, links_to, texts, traced},
    scrape::Scraper,
};
use crate::harness::*;

/// The sandbox leaves a payment by this method unfinished, waiting for 3-D Secure.
const CHALLENGED: &str = "pm_card_authenticationRequired";
const WRITES: &str = "onceward_writes_total";

async fn payment(api: &Api) -> PayOrderRequest {
    api.stock("tea", 100, 10).await;
    PayOrderRequest {
        order_id: api.place(&[("tea", 1)]).await.id,
        payment_method: CHALLENGED.into(),
        ..Default::default()
    }
}

#[tokio::test]
async fn a_trace_reaches_the_provider_and_a_recovery_links_to_it_and_neither_shows_the_card() {
    let (deployment, collector) = (Deployment::new().await, Collector::start(None));
    let server = collector.serve(&deployment, &["--sandbox-payments"]).await;
    let api = server.api();
    let challenge = api.shop().pay_order(traced('1', payment(&api).await)).await;
    assert_eq!(challenge.reason(), "PAYMENT_ACTION_REQUIRED");

    let call = collector.span("onceward.v1.OrderService/PayOrder", in_trace('1')).await;
    let handler = collector.child(&call, "handler").await;
    let provider = collector.child(&handler, "POST").await;
    assert_eq!(provider.kind(), SpanKind::Client);
    assert_eq!(texts(&provider.attributes)["server.address"], "127.0.0.1");

    deployment.execute("UPDATE onceward_idempotency.leases SET due_time = now()").await;
    let recovery = collector.span("recovery", links_to(&handler)).await;
    collector.child(&collector.child(&recovery, "handler").await, "GET").await;

    let said = format!("{}{:?}", server.log(), collector.spans());
    assert!(!said.contains(CHALLENGED) && !said.contains(&challenge.fact("client_secret")));
}

#[tokio::test]
async fn a_payment_that_hangs_shows_as_in_progress_by_its_age_and_when_it_is_taken_over() {
    let deployment = Deployment::new().await;
    let provider = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", provider.local_addr().unwrap());
    let flags = ["--stripe-key", "sk_test_silent", "--stripe-url", &url, "--stripe-timeout", "1h"];
    let (server, metrics) = Scraper::serve(&deployment, &flags).await;
    let api = server.api();
    let request = payment(&api).await;
    let pay = async || api.shop().pay_order(keyed("pay", request.clone())).await;

    let (first, ()) = tokio::join!(pay(), async {
        let _unanswered = provider.accept().await.unwrap();
        assert_eq!(pay().await.reason(), "REQUEST_IN_PROGRESS");
        let age = async || metrics.sum("onceward_claim_oldest_age_seconds", &[]).await;
        eventually("the claim has an age", async || age().await > 0.0).await;
        drop(provider);
    });
    assert_eq!(first.reason(), "PAYMENT_UNSETTLED");
    metrics.until(WRITES, &["/PayOrder", "in_progress"], 1.0).await;

    eventually("a retry takes over", async || pay().await.reason() == "PAYMENT_UNSETTLED").await;
    assert!(metrics.sum(WRITES, &["/PayOrder", "taken_over"]).await >= 1.0);
}
