//! Unary calls that succeed.

use base64::{Engine, prelude::BASE64_URL_SAFE as BASE64};
use http::Method;
use http_body_util::{BodyExt, Full};
use onceward_api::v1::{get_post_request::By, *};
use prost::Message;
use serde_json::{Value, json};
use tonic::body::Body;
use tower::ServiceExt;

use super::*;
use crate::operations::certificate::Certificate;

#[tokio::test]
async fn a_key_replays_from_json_to_grpc_and_the_other_way_round() {
    let site = Site::new().await;
    let api = site.server.api();
    api.stock("tea", 450, 10).await;
    let mut request = basket(&[("tea", 2)]);
    request.metadata = [("a".into(), String::new()), ("b".into(), "2".into())].into();
    let json = json!({
        "metadata": {"b": "2", "a": ""},
        "email": "",
        "lines": [{"quantity": "2", "sku": "tea"}],
        "customer_id": "ada",
    });

    let first = send(site.json("OrderService/CreateOrder", "json-first", &json)).await;
    assert_eq!((first.status, first.header("idempotent-replayed")), (200, None));
    assert_eq!(first.json()["total"], json!({"currencyCode": "USD", "minorUnits": "900"}));
    let again = api.shop().create_order(keyed("json-first", request.clone())).await.unwrap();
    assert!(again.metadata().contains_key("idempotent-replayed"));
    assert_eq!(first.json()["id"], again.get_ref().id);

    let first = api.shop().create_order(keyed("grpc-first", request)).await.unwrap();
    let again = send(site.json("OrderService/CreateOrder", "grpc-first", &json)).await;
    assert_eq!(again.header("idempotent-replayed"), Some("true"));
    assert_eq!(again.json()["id"], first.get_ref().id);
    assert_eq!(api.levels("tea").await, (6, 4));
}

#[tokio::test]
async fn a_post_is_written_changed_and_deleted_in_json() {
    let site = Site::new().await;
    let extra = json!({"weight": 3, "series": {"parts": ["a", null, true, 0.5]}});
    let post = json!({"title": "\"Tea\" \u{1}\u{1f375}", "slug": "tea", "extra": extra});
    let created = send(site.json("BlogService/UpsertPost", "1", &json!({"post": post}))).await;
    assert_eq!(created.header("onceward-change"), Some("created"));
    assert_eq!((&created.json()["title"], &created.json()["extra"]), (&post["title"], &extra));

    let id = &created.json()["id"];
    let update = json!({"post": {"id": id, "authorId": "ada"}, "updateMask": "authorId,extra"});
    let updated = send(site.json("BlogService/UpdatePost", "2", &update)).await.json();
    assert_eq!((&updated["authorId"], &updated["extra"]), (&json!("ada"), &Value::Null));

    let key = send(site.json("KeyService/GetKey", "", &json!({"key": "2"}))).await.json();
    assert_eq!(key["response"]["authorId"], "ada");
    let deleted = send(site.json("BlogService/DeletePost", "3", &json!({"id": id}))).await;
    assert_eq!((deleted.status, deleted.json()), (200, json!({})));
}

#[tokio::test]
async fn a_read_gives_the_same_post_in_every_encoding() {
    let site = Site::new().await;
    let post = site.server.api().create(published("tea")).await;
    let get =
        |query: &[(&str, &str)]| site.request(Method::GET, "BlogService/GetPost").query(query);
    let post_as = |content_type| site.post("BlogService/GetPost", content_type);

    let json = r#"{"slug": "tea"}"#;
    let zipped = BASE64.encode(gzip(json.as_bytes()));
    for request in [
        post_as("Application/JSON; charset=utf-8").body(json),
        post_as("application/json").header("content-encoding", "gzip").body(gzip(json.as_bytes())),
        get(&[("message", json)]),
        get(&[("connect", "v1"), ("encoding", "json"), ("message", json), ("other", "")]),
        get(&[
            ("base64", "1"),
            ("compression", "gzip"),
            ("encoding", "json"),
            ("message", &zipped),
        ]),
    ] {
        assert_eq!(send(request).await.json()["id"], post.id);
    }

    let binary = GetPostRequest { by: Some(By::Slug("tea".into())), ..Default::default() };
    let binary = binary.encode_to_vec();
    for request in [
        get(&[("encoding", "proto"), ("base64", "1"), ("message", &BASE64.encode(&binary))]),
        post_as("application/proto").header("content-encoding", "identity").body(binary),
    ] {
        let reply = send(request).await;
        assert_eq!(reply.header("content-type"), Some("application/proto"));
        assert_eq!(Post::decode(reply.body).unwrap(), post);
    }

    for empty in [
        site.request(Method::GET, "BlogService/ListPosts"),
        site.post("BlogService/ListPosts", "application/json").header("content-encoding", "gzip"),
    ] {
        assert_eq!(send(empty).await.json()["posts"][0]["id"], post.id);
    }
}

#[tokio::test]
async fn json_is_served_over_http2_and_grpc_web_is_not_taken_for_grpc() {
    let site = Site::new().await;
    let call = async |content_type| {
        let request = http::Request::post("/onceward.v1.BlogService/CreatePost")
            .header("content-type", content_type)
            .header("authorization", format!("Bearer {}", site.deployment.token))
            .header("idempotency-key", "tea")
            .body(Body::new(Full::from(r#"{"post": {"title": "Tea"}}"#)));
        site.server.api().channel.oneshot(request.unwrap()).await.unwrap()
    };
    assert_eq!(call("application/grpc-web").await.status(), 415);
    let body = call("application/json").await.into_body().collect().await.unwrap();
    assert!(body.trailers().is_none());
    assert_eq!(serde_json::from_slice::<Value>(&body.to_bytes()).unwrap()["slug"], "tea");
}

#[tokio::test]
async fn http1_is_served_over_tls() {
    let certificate = Certificate::new();
    let (chain, key) = (certificate.path("chain"), certificate.path("key"));
    let mut site = Site::with(&["--tls-cert", &chain, "--tls-key", &key]).await;
    let authority = reqwest::Certificate::from_pem(certificate.authority.as_bytes()).unwrap();
    site.client = Client::builder().no_proxy().tls_certs_only([authority]).build().unwrap();

    let post = json!({"title": "Long", "content": "x".repeat(300_000)});
    let created = send(site.json("BlogService/CreatePost", "1", &json!({"post": post}))).await;
    assert_eq!(created.json()["content"], post["content"]);
}

#[tokio::test]
async fn calls_are_measured_as_they_are_over_grpc() {
    let mut site = Site::with(&["--metrics-listen", "127.0.0.1:0"]).await;
    let metrics = site.server.printed("Metrics on ").await;
    send(site.json("BlogService/ListPosts", "", &json!({}))).await;
    send(site.json("BlogService/GetPost", "", &json!({"slug": "none"}))).await;

    let text = site.client.get(metrics).send().await.unwrap().text().await.unwrap();
    for (method, label) in [("/ListPosts", "code=\"OK\""), ("/GetPost", "reason=\"NOT_FOUND\"")] {
        let mut counts = text.lines().filter(|line| line.contains("call_duration_seconds_count"));
        let count = counts.find(|line| line.contains(method) && line.contains(label));
        assert!(count.is_some_and(|line| line.ends_with(" 1")), "{text}");
    }
}
