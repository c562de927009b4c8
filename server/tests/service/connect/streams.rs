//! StreamPosts, whose messages and status are framed in the body.

use bytes::Buf;
use onceward_api::v1::StreamPostsResponse;
use prost::Message;
use serde_json::json;

use super::*;
use crate::operations::LongStream;

fn stream(site: &Site, codec: &str, message: &[u8]) -> RequestBuilder {
    let content_type = format!("application/connect+{codec}");
    site.post("BlogService/StreamPosts", &content_type).body(frame_message(message))
}

/// The messages, and the JSON that ends the stream.
fn split(mut body: Bytes) -> (Vec<Bytes>, Value) {
    let mut messages = Vec::new();
    loop {
        let (flags, length) = (body.get_u8(), body.get_u32());
        let message = body.split_to(length as usize);
        if flags != 0 {
            assert_eq!((flags, body.len()), (2, 0));
            return (messages, serde_json::from_slice(&message).unwrap());
        }
        messages.push(message);
    }
}

#[tokio::test]
async fn every_post_is_streamed_in_json_and_in_binary() {
    let site = Site::new().await;
    let posts = "INSERT INTO onceward.posts (id, slug, title, is_published, publish_time)
                 SELECT gen_random_uuid(), n::text, 'Short', true, now() FROM generate_series(1, 1500) AS n";
    site.deployment.execute(posts).await;

    let reply = send(stream(&site, "json", b"{}")).await;
    assert_eq!(reply.header("content-type"), Some("application/connect+json"));
    let (messages, end) = split(reply.body);
    let count = |json: &Bytes| {
        serde_json::from_slice::<Value>(json).unwrap()["posts"].as_array().unwrap().len()
    };
    assert_eq!((Vec::from_iter(messages.iter().map(count)), end), (vec![1000, 500], json!({})));

    let (messages, end) = split(send(stream(&site, "proto", b"")).await.body);
    let count = |message| StreamPostsResponse::decode(message).unwrap().posts.len();
    assert_eq!((messages.into_iter().map(count).sum(), end), (1500_usize, json!({})));
}

#[tokio::test]
async fn an_error_ends_the_stream_whether_it_comes_first_or_later() {
    let site = Site::new().await;
    let reply = send(stream(&site, "json", br#"{"veiw": 2}"#)).await;
    let (messages, end) = split(reply.body);
    assert_eq!((reply.status, messages.len(), &end["error"]["field"]), (200, 0, &json!("veiw")));

    LongStream::insert_posts(&site.deployment).await;
    let mut response = stream(&site, "proto", b"\x10\x02").send().await.unwrap();
    site.deployment.run(&["client", "revoke", "test"]).await.success();
    eventually("the token is refused", async || {
        send(site.json("BlogService/ListPosts", "", &json!({}))).await.status == 401
    })
    .await;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.unwrap() {
        body.extend_from_slice(&chunk);
    }
    let (messages, end) = split(body.into());
    assert!(!messages.is_empty());
    assert_eq!(end["error"]["code"], "unauthenticated");
}
