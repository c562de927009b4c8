//! CreatePost, GetPost and RecordView.

use std::collections::HashSet;

use futures_util::future::join_all;
use prost_types::{ListValue, Struct, Value, value::Kind};

use super::*;

fn extra(kind: Option<Kind>) -> Option<Struct> {
    Some(Struct { fields: [("key".to_owned(), Value { kind })].into() })
}

#[tokio::test]
async fn a_post_reads_back_as_it_was_answered() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let api = server.api();
    let sent = Post {
        title: "مرحبا بالعالم".into(),
        summary: "'); DROP TABLE posts; --".into(),
        content: "é".repeat(512 * 1024),
        author_id: "ada".into(),
        byline: "Ada, Countess".into(),
        tags: vec!["a,b".into(), "\"{}\\".into(), "NULL".into()],
        published: true,
        featured: true,
        source: "a/b.md".into(),
        extra: extra(Some(Kind::NumberValue(0.1))),
        publish_time: Some(Timestamp { seconds: -1, nanos: 123_456_789 }),
        id: "ignored".into(),
        view_count: 7,
        ..Default::default()
    };

    let post = api.create(sent.clone()).await;

    assert_eq!((&*post.slug, post.view_count, &post.tags), ("مرحبا-بالعالم", 0, &sent.tags));
    assert_eq!(post.publish_time, Some(Timestamp { seconds: -1, nanos: 123_456_000 }));
    assert!(get(&api, &post.slug, false).await.unwrap() == post);
    let by_id = GetPostRequest { by: Some(By::Id(post.id.clone())), include_hidden: false };
    assert!(api.blog().get_post(by_id).await.unwrap().into_inner() == post);
    let again = api.blog().create_post(CreatePostRequest { post: Some(sent) }).await;
    assert_eq!(again.reason(), "SLUG_TAKEN");
}

#[tokio::test]
async fn an_invalid_post_is_refused_by_field() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let post = || published("a");
    let nest = |kind| Kind::ListValue(ListValue { values: vec![Value { kind: Some(kind) }] });
    let deep = Some((0..30).fold(Kind::BoolValue(true), |kind, _| nest(kind)));

    for (field, post) in [
        ("post.title", Post { title: " ".into(), ..post() }),
        ("post.title", Post { title: "x".repeat(1025), ..post() }),
        ("post.slug", Post { slug: "a\nb".into(), ..post() }),
        ("post.slug", Post { slug: String::new(), title: "?!".into(), ..post() }),
        ("post.summary", Post { summary: "x".repeat(8193), ..post() }),
        ("post.content", Post { content: "x".repeat((1 << 20) + 1), ..post() }),
        ("post.content", Post { content: "a\0".into(), ..post() }),
        ("post.tags", Post { tags: vec!["t".into(); 51], ..post() }),
        ("post.tags[1]", Post { tags: vec!["t".into(), String::new()], ..post() }),
        ("post.extra", Post { extra: extra(Some(Kind::StringValue("x".repeat(65536)))), ..post() }),
        ("post.extra", Post { extra: extra(Some(Kind::NumberValue(f64::NAN))), ..post() }),
        ("post.extra", Post { extra: extra(None), ..post() }),
        ("post.extra", Post { extra: extra(deep), ..post() }),
        ("post.publish_time", Post { publish_time: at(i64::MAX), ..post() }),
    ] {
        let answer = server.api().blog().create_post(CreatePostRequest { post: Some(post) }).await;
        assert_eq!(answer.field(), field);
    }
    assert_eq!(get(&server.api(), "a\0", false).await.field(), "slug");
}

#[tokio::test]
async fn a_request_that_does_not_decode_is_the_callers_fault() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;

    for method in ["BlogService/CreatePost", "BlogService/GetPost"] {
        let answer = server.api().raw(method, &[("idempotency-key", "k")], &[0x0a, 0x7f]).await;
        assert_eq!(answer.status().reason(), "MALFORMED_REQUEST");
    }
}

#[tokio::test]
async fn a_view_counts_once_for_its_key_and_leaves_the_etag_alone() {
    let deployment = Deployment::new().await;
    let (first, second) = (deployment.serve().await, deployment.serve().await);
    let (post, clients) =
        (first.api().create(published("hot")).await, [first.client(), second.client()]);

    let view = async |n: usize| {
        let view = clients[n % 2].record_view(RecordViewRequest { post_id: post.id.clone() });
        view.key(format!("view-{}", n / 2)).await.unwrap().view_count
    };
    let counts: HashSet<_> = join_all((0..300).map(view)).await.into_iter().collect();

    assert_eq!(counts, (1..=150).collect());
    assert_eq!(get(&first.api(), "hot", false).await.unwrap(), Post { view_count: 150, ..post });
}

#[tokio::test]
async fn reads_that_share_queries_each_see_what_was_written_before_them() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let api = server.api();
    let hot = api.create(published("hot")).await;

    let write_then_read = async |n| {
        let own = api.create(Post { publish_time: at(n), ..published(&format!("own-{n}")) }).await;
        for _ in 0..5 {
            let view = api.blog().record_view(RecordViewRequest { post_id: hot.id.clone() }).await;
            let count = view.unwrap().get_ref().view_count;
            let front = ListPostsRequest { page_size: 1, ..Default::default() };
            assert!(
                api.blog().list_posts(front).await.unwrap().get_ref().posts[0].view_count >= count
            );
            assert!(get(&api, "hot", false).await.unwrap().view_count >= count);
            assert_eq!(get(&api, &own.slug, false).await.unwrap(), own);
        }
    };
    join_all((0..30).map(write_then_read)).await;
}
