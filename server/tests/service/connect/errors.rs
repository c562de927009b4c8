//! What an error tells a caller over HTTP.

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD as BASE64};
use http::Method;
use onceward::auth::Scope;
use prost::Message;
use serde_json::json;
use tonic_types::pb::ErrorInfo;

use super::*;

#[tokio::test]
async fn a_refusal_shows_its_reason_and_metadata_and_is_final() {
    let site = Site::new().await;
    site.server.api().stock("tea", 450, 1).await;
    let order = json!({"customerId": "ada", "lines": [{"sku": "tea", "quantity": 2}]});

    let refused = send(site.json("OrderService/CreateOrder", "1", &order)).await;
    refused.assert_fails(400, "OUT_OF_STOCK");
    let error = refused.json();
    assert_eq!(error["code"], "failed_precondition");
    assert_eq!(error["metadata"], json!({"sku": "tea", "available": "1", "requested": "2"}));
    assert_eq!((&error["final"], &error["recorded"]), (&json!(true), &json!(true)));
    assert_eq!(refused.header("idempotency-outcome"), Some("recorded"));
    assert_eq!((refused.header("retry-after"), refused.header("grpc-status")), (None, None));

    let detail = &error["details"][0];
    let info = BASE64.decode(detail["value"].as_str().unwrap()).unwrap();
    assert_eq!(detail["type"], "google.rpc.ErrorInfo");
    assert_eq!(ErrorInfo::decode(&*info).unwrap().reason, "OUT_OF_STOCK");

    let again = send(site.json("OrderService/CreateOrder", "1", &order)).await;
    assert_eq!((again.json(), again.header("idempotent-replayed")), (error, Some("true")));
    let key = send(site.json("KeyService/GetKey", "", &json!({"key": "1"}))).await.json();
    assert_eq!(key["status"]["details"][0]["reason"], "OUT_OF_STOCK");
}

#[tokio::test]
async fn an_error_that_is_not_final_says_when_to_retry() {
    let site = Site::with(&["--sandbox-payments"]).await;
    let api = site.server.api();
    api.stock("tea", 450, 1).await;
    let order = api.place(&[("tea", 1)]).await;
    let pay = json!({"orderId": order.id, "paymentMethod": "pm_card_authenticationRequired"});
    let challenged = send(site.json("OrderService/PayOrder", "1", &pay)).await;
    challenged.assert_fails(400, "PAYMENT_ACTION_REQUIRED");

    let _lock = site.deployment.hold("LOCK onceward.products").await;
    let read = site.json("OrderService/GetProduct", "", &json!({"sku": "tea"}));
    let late = send(read.header("connect-timeout-ms", "100")).await;
    late.assert_fails(504, "DEADLINE_EXCEEDED");

    for reply in [challenged, late] {
        let error = reply.json();
        assert_eq!((&error["final"], &error["recorded"]), (&json!(false), &json!(false)));
        assert_eq!(reply.header("retry-after"), Some("1"));
    }
}

#[tokio::test]
async fn a_mistyped_field_is_named_and_leaves_the_key_unused() {
    let site = Site::new().await;
    let create = |post| send(site.json("BlogService/CreatePost", "1", &json!({"post": post})));
    let reply = create(json!({"title": "Tea", "publishd": true})).await;
    reply.assert_fails(400, "INVALID_FIELD");
    let error = reply.json();
    assert_eq!(error["field"], "post.publishd");
    assert_eq!((&error["final"], &error["recorded"]), (&json!(true), &json!(false)));
    assert_eq!(create(json!({"title": "Tea"})).await.status, 200);
}

#[tokio::test]
async fn the_token_and_the_scope_are_checked_before_the_message_is_read() {
    let site = Site::new().await;
    let reader = site.deployment.add_client("reader", &[Scope::BlogRead]).await;
    let create = || site.anonymous(Method::POST, "BlogService/CreatePost").json("no message");

    let unknown = send(create()).await;
    unknown.assert_fails(401, "UNAUTHENTICATED");
    assert_eq!(unknown.header("www-authenticate"), Some("Bearer"));
    send(site.anonymous(Method::GET, "BlogService/ListPosts"))
        .await
        .assert_fails(401, "UNAUTHENTICATED");
    send(create().bearer_auth(reader)).await.assert_fails(403, "PERMISSION_DENIED");
}

#[tokio::test]
async fn a_request_outside_the_protocol_is_told_what_is_wrong_and_does_nothing() {
    let site = Site::new().await;
    let create = |content_type| {
        let request = site.post("BlogService/CreatePost", content_type);
        request.header("idempotency-key", "1").body(r#"{"post": {"title": "Tea"}}"#)
    };
    let get = |method| site.request(Method::GET, method);
    for (request, status, advice) in [
        (create("application/x-www-form-urlencoded"), 415, "application/json"),
        (create("application/connect+json"), 415, "application/json"),
        (create("application/grpc"), 505, "HTTP/2"),
        (create("application/proto"), 400, "not a valid onceward.v1.CreatePostRequest"),
        (create("application/json").body("{"), 400, "not valid JSON"),
        (create("application/json").header("connect-protocol-version", "2"), 400, "must be 1"),
        (create("application/json").header("content-encoding", "br"), 501, "only gzip"),
        (create("application/json").header("content-encoding", "gzip"), 400, "not valid gzip"),
        (site.post("BlogService/CreatePost", "application/json"), 400, "idempotency-key"),
        (site.post("BlogService/StreamPosts", "application/json"), 415, "connect+json"),
        (site.post("BlogService/Publish", "application/json"), 404, "no such method"),
        (get("BlogService/CreatePost"), 405, "only POST"),
        (get("KeyService/SettleKey"), 405, "only POST"),
        (get("BlogService/ListPosts?encoding=xml"), 415, "application/json"),
        (get("BlogService/ListPosts?base64=1&message=!"), 400, "base64"),
        (site.request(Method::OPTIONS, "BlogService/ListPosts"), 405, "GET, POST"),
    ] {
        let reply = send(request.header("origin", "https://example.com")).await;
        assert_eq!(reply.status, status, "{reply:?}");
        assert!(reply.json()["message"].as_str().unwrap().contains(advice), "{reply:?}");
        assert_eq!(reply.header("access-control-allow-origin"), None);
    }
    assert_eq!(site.deployment.count("onceward_idempotency.keys").await, 0);
}
