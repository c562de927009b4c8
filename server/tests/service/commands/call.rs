//! `onceward call`

use std::io::{Seek, Write};

use onceward::rpc::descriptors::DESCRIPTORS;
use serde_json::{Value, json};

use crate::harness::*;

async fn call(url: &str, token: &str, arguments: &[&str], input: &[u8]) -> Output {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input).and_then(|()| file.rewind()).unwrap();
    let mut call = command();
    call.args(["call", "--server", url]).args(arguments).env("ONCEWARD_TOKEN", token);
    run(call.stdin(file)).await
}

fn parsed(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

#[tokio::test]
async fn a_write_is_retried_and_replayed_under_its_key_and_reads_show_it() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let proxy = Proxy::to(server.address).await;
    let call =
        async |arguments: &[&str]| call(&proxy.url(), &deployment.token, arguments, b"").await;
    let post = json!({"post": {"title": "Crème", "content": "Lost once", "published": true}});
    let post = post.to_string();

    proxy.lose_next(Direction::ToClient, "Lost once");
    let first = call(&["CreatePost", &post]).await;
    let key = first.stderr.split_once("Using the key ").unwrap().1.lines().next().unwrap();
    let again = call(&["onceward.v1.BlogService/CreatePost", &post, "--key", key]).await;
    assert!(again.stderr.contains("Replayed"));
    assert_eq!(again.success(), first.stdout);

    let id = &parsed(&first.stdout)["id"];
    let listed = parsed(&call(&["listposts"]).await.success());
    assert_eq!((listed["posts"].as_array().unwrap().len(), &listed["posts"][0]["id"]), (1, id));
    let stored = call(&["GetKey", &json!({"key": key}).to_string()]).await.success();
    assert_eq!(&parsed(&stored)["response"]["id"], id);

    server.api().create(published("second")).await;
    let streamed = call(&["StreamPosts"]).await.success();
    let titles = Vec::from_iter(streamed.lines().map(|line| parsed(line)["title"].clone()));
    assert_eq!(titles, ["About second", "Crème"]);
}

#[tokio::test]
async fn standard_input_is_read_as_windows_saves_it() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let text = "\u{feff}{\r\n\"post\": {\"title\": \"Crème\"}}\r\n";
    let utf16 = Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes));

    for input in [text.as_bytes(), &utf16] {
        let arguments = ["CreatePost", "-", "--key", "one"];
        let post = call(&server.url, &deployment.token, &arguments, input).await.success();
        assert_eq!(parsed(&post)["title"], "Crème");
    }
}

#[tokio::test]
async fn an_error_names_its_cause_and_prints_no_result() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    server.api().stock("mug", 900, 1).await;
    let order = r#"{"customer_id": "ada", "lines": [{"sku": "mug", "quantity": 2}]}"#;

    for (arguments, input, said) in [
        (&["CreateOrder", order][..], &b""[..], &["OUT_OF_STOCK", "\n  sku: mug"][..]),
        (&["ListOrder"], b"", &["ListOrders"]),
        (&["CreatePost", r#"{"post": {"titel": "A"}}"#], b"", &["titel"]),
        (&["ListPosts", r#"{"pageSize": "many"}"#], b"", &["page_size"]),
        (&["ListPosts", "{} {}"], b"", &["not valid JSON"]),
        (&["CreatePost", "post.json"], b"", &["- < FILE"]),
        (&["CreatePost", "-"], b"", &["JSON object"]),
        (&["CreatePost", "-"], b"{\"post\": {\"title\": \"Cr\xe8me\"}}", &["UTF-8"]),
    ] {
        let output = call(&server.url, &deployment.token, arguments, input).await;
        assert_eq!(output.stdout, "");
        let error = output.failure();
        assert!(said.iter().all(|part| error.contains(part)), "{arguments:?}: {error}");
    }
}

#[test]
fn every_method_has_a_name_of_its_own_and_only_posts_are_streamed() {
    let mut names = std::collections::HashSet::new();
    for method in DESCRIPTORS.services().flat_map(|service| Vec::from_iter(service.methods())) {
        assert!(names.insert(method.name().to_lowercase()));
        assert!(!method.is_client_streaming());
        assert_eq!(method.is_server_streaming(), method.name() == "StreamPosts");
    }
}
