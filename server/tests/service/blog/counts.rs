//! CountPosts.

use super::*;

/// Every count, as `value=count`, read two at a time.
async fn counts(api: &Api, by: PostGrouping) -> String {
    let mut request = CountPostsRequest { by: by.into(), page_size: 2, ..Default::default() };
    let mut all = Vec::new();
    loop {
        let page = api.blog().count_posts(request.clone()).await.unwrap().into_inner();
        all.extend(page.counts.iter().map(|it| format!("{}={}", it.value, it.count)));
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            return all.join(" ");
        }
    }
}

fn post(slug: &str, authors: &[&str], tags: &[&str], seconds: i64) -> Post {
    Post {
        author_id: authors[0].into(),
        coauthor_ids: strings(&authors[1..]),
        tags: strings(tags),
        publish_time: at(seconds),
        ..published(slug)
    }
}

const FEBRUARY: i64 = 31 * 24 * 3600;

#[tokio::test]
async fn counts_are_of_visible_posts_and_never_name_what_only_hidden_ones_have() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let api = server.api();
    api.create(post("a", &["ada", "bob", "ada"], &["café", "cafe\u{301}", "a:b"], 0)).await;
    let second = api.create(post("b", &["cy", "bob", "di"], &["café", "tea"], FEBRUARY - 1)).await;
    let third = api.create(post("c", &[""], &["toast"], FEBRUARY)).await;
    api.create(Post { published: false, ..post("draft", &["eve"], &["secret"], 0) }).await;
    api.create(Post { publish_time: tomorrow(), ..post("later", &["eve"], &["soon"], 0) }).await;
    until_indexed(&deployment).await;
    assert_eq!(counts(&api, PostGrouping::Tag).await, "a:b=1 café=2 tea=1 toast=1");
    assert_eq!(counts(&api, PostGrouping::Author).await, "ada=1 bob=2 cy=1 di=1");
    assert_eq!(counts(&api, PostGrouping::Month).await, "1970-01=2 1970-02=1");

    let pause = pause_indexing(&deployment).await;
    replace(&api, Post { published: false, ..second }).await;
    remove(&api, &third).await;
    assert_eq!(counts(&api, PostGrouping::Tag).await, "a:b=1 café=2");
    assert_eq!(counts(&api, PostGrouping::Author).await, "ada=1 bob=2");

    drop(pause);
    until_indexed(&deployment).await;
    assert_eq!(counts(&api, PostGrouping::Tag).await, "a:b=1 café=1");
    assert_eq!(counts(&api, PostGrouping::Month).await, "1970-01=1");
    assert_eq!(api.blog().count_posts(CountPostsRequest::default()).await.field(), "by");
}

#[tokio::test]
async fn a_scheduled_post_is_counted_once_its_time_has_come() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let api = server.api();
    let publish_time = Some((SystemTime::now() + Duration::from_millis(1500)).into());
    api.create(Post { publish_time, ..post("soon", &["ada"], &[], 0) }).await;

    eventually("it is counted", async || counts(&api, PostGrouping::Author).await == "ada=1").await;
}

#[tokio::test]
async fn two_servers_count_posts_that_are_older_than_the_index_once_each() {
    let deployment = Deployment::new().await;
    insert_tied(&deployment, 1200, 10).await;
    // Those that are left are both queued and reached in the order of their ids.
    deployment.execute("DELETE FROM onceward.post_index_queue WHERE post_id::text < 'c'").await;

    let (server, _other) = tokio::join!(deployment.serve(), deployment.serve());
    until_indexed(&deployment).await;

    assert_eq!(counts(&server.api(), PostGrouping::Month).await, "2020-01=1200");
    assert_eq!(deployment.count("onceward.post_search").await, 1200);
}
