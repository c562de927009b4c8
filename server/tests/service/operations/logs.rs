//! What logs and spans say, and what they never say.

use onceward_api::v1::*;
use serde_json::Value;

use super::collector::{Collector, trace_id, traced};
use crate::harness::*;

const EMAIL: &str = "ada.private@example.com";

/// PostgreSQL's error holds the whole row, and so the address.
async fn fail_in_the_database(deployment: &Deployment, server: &Server) -> String {
    server.api().stock("tea", 100, 10).await;
    deployment.execute("ALTER TABLE onceward.orders ADD CHECK (email = '') NOT VALID").await;
    let order = CreateOrderRequest { email: EMAIL.into(), ..basket(&[("tea", 1)]) };
    assert_eq!(server.api().shop().create_order(traced('7', order)).await.reason(), "INTERNAL");
    let line = || Some(server.log().lines().find(|line| line.contains("query failed"))?.to_owned());
    eventually("the fault is logged", async || line().is_some()).await;
    line().unwrap()
}

#[tokio::test]
async fn a_text_line_ends_with_the_callers_trace_id_even_with_no_collector_and_few_logs() {
    let deployment = Deployment::new().await;
    let server = deployment.serve_with_env(&[], &[("RUST_LOG", "error")]).await;
    let line = fail_in_the_database(&deployment, &server).await;
    assert!(line.contains(" ERROR a query failed: "), "{line}");
    assert!(line.ends_with(&format!(" trace_id={}", trace_id('7'))), "{line}");
}

#[tokio::test]
async fn json_lines_have_trace_ids_and_neither_they_nor_spans_hold_secrets_or_sql() {
    let (deployment, collector) = (Deployment::new().await, Collector::start(None));
    let mut server = collector.serve(&deployment, &["--log-format", "json"]).await;
    let line: Value =
        serde_json::from_str(&fail_in_the_database(&deployment, &server).await).unwrap();
    assert_eq!(line["level"], "ERROR");
    assert_eq!(line["trace_id"], trace_id('7'));

    let stranger = Api::new(&server.url, "onceward_mistyped");
    stranger.blog().list_posts(ListPostsRequest::default()).await.unwrap_err();
    server.stop().await;
    eventually("the last line is read", async || server.log().contains("stopping")).await;

    for line in server.log().lines() {
        serde_json::from_str::<Value>(line).expect(line);
    }
    let said = format!("{}{}{:?}", server.stdout(), server.log(), collector.spans());
    for secret in [&deployment.token, "onceward_mistyped", EMAIL, "INSERT INTO", "SELECT "] {
        assert!(!said.contains(secret), "{secret} is in {said}");
    }
}
