//! What a site's pages ask of a large blog, and what indexing costs CreatePost.

use std::time::Instant;

use onceward_api::v1::{post_filter::By, *};
use prost_types::Timestamp;

use crate::{
    harness::{Api, eventually},
    load::{self, Run},
    report::{self, median, rates, ratio, spread},
    stage::{Stage, post_id},
    work::new_post,
};

const SAMPLES: usize = 15;

pub async fn reads(stage: &Stage) {
    fill(stage).await;
    let (server, posts) = (stage.deployment.serve().await, stage.options.posts);
    let api = server.api();
    report::header(&[&format!("Among {posts} posts"), "Median ms"]);

    for (name, query, results) in [
        ("a rare word", "rare77", 10),
        ("a word in every post", "common", 20),
        ("two common words that never meet", "north south", 0),
        ("a word in one post of twenty", "spare", 20),
        ("a word in the oldest tenth", "old", 20),
        ("a phrase in half of the posts", "\"common north\"", 20),
        ("a phrase in none, of words that half of them have", "\"north common\"", 0),
    ] {
        let request = SearchPostsRequest { query: query.into(), ..Default::default() };
        time(&format!("SearchPosts, {name}"), async || {
            let page = api.blog().search_posts(request.clone()).await.unwrap();
            assert_eq!(page.get_ref().results.len(), results);
        })
        .await;
    }
    for by in [PostGrouping::Tag, PostGrouping::Author, PostGrouping::Month] {
        let request = CountPostsRequest { by: by.into(), page_size: 1000, ..Default::default() };
        time(&format!("CountPosts by {by:?}, up to 1,000"), async || {
            let page = api.blog().count_posts(request.clone()).await.unwrap();
            assert!(!page.get_ref().counts.is_empty());
        })
        .await;
    }

    let day = |day: i64| Some(Timestamp { seconds: 1_420_070_400 + day * 86_400, nanos: 0 });
    let week = PostFilter { start_time: day(7), end_time: day(14), ..Default::default() };
    let author = PostFilter { by: Some(By::AuthorId("author-7".into())), ..Default::default() };
    let (newest, oldest, middle) = (PostOrder::Newest, PostOrder::Oldest, &*post_id(posts / 2));
    for (name, filter, order, after, page_size) in [
        ("the first page", None, newest, "", 20),
        ("one early week", Some(week), newest, "", 20),
        ("one author, oldest first", Some(author), oldest, "", 20),
        ("a post's neighbour", None, oldest, middle, 1),
    ] {
        let (order, after_post_id) = (order.into(), after.into());
        let request =
            ListPostsRequest { filter, order, after_post_id, page_size, ..Default::default() };
        time(&format!("ListPosts, {name}"), async || {
            let page = api.blog().list_posts(request.clone()).await.unwrap();
            assert!(!page.get_ref().posts.is_empty());
        })
        .await;
    }
    stage.clear_posts().await;
}

async fn time(name: &str, call: impl AsyncFn()) {
    let mut times = Vec::new();
    for _ in 0..SAMPLES {
        times.push(load::milliseconds(call()).await);
    }
    report::row(&[name.to_owned(), format!("{:.1}", median(times))]);
}

async fn fill(stage: &Stage) {
    stage.clear_posts().await;
    let posts = include_str!("site.sql").replace("$1", &stage.options.posts.to_string());
    let sql = format!(
        "ALTER TABLE onceward.posts DISABLE TRIGGER USER; {posts};
         ALTER TABLE onceward.posts ENABLE TRIGGER USER;
         UPDATE onceward.post_indexer SET backfill_after = NULL"
    );
    for sql in [&sql, "VACUUM ANALYZE", "CHECKPOINT"] {
        stage.deployment.execute(sql).await;
    }
}

/// Holding the indexer's lock pauses it.
pub async fn indexing(stage: &Stage) {
    let server = stage.deployment.serve().await;
    report::header(&[
        "CreatePost",
        "Callers",
        "Indexing /s",
        "Paused /s",
        "Ratio",
        "Seconds to catch up",
    ]);
    for (content_bytes, callers) in [(2048, 1), (2048, 16), (2048, 64), (100, 64)] {
        let apis = load::connections(&server.url, &stage.deployment.token, callers);
        let create = async |api: &Api| drop(api.create(new_post(content_bytes)).await);
        let run = async || -> Run { load::drive(&apis, callers, stage.options.run, create).await };
        let (mut indexing, mut paused, mut lags) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..stage.options.rounds {
            stage.reset().await;
            let pause = stage.deployment.hold("SELECT FROM onceward.post_indexer FOR UPDATE").await;
            paused.push(run().await);
            pause.rollback().await.unwrap();
            stage.clear_posts().await;

            stage.reset().await;
            indexing.push(run().await);
            let (end, waiting) =
                (Instant::now(), "(SELECT FROM onceward.post_index_queue LIMIT 1) q");
            eventually("all is indexed", async || stage.deployment.count(waiting).await == 0).await;
            lags.push(end.elapsed().as_secs_f64());
            stage.clear_posts().await;
        }
        let (indexing, paused) = (rates(&indexing), rates(&paused));
        report::row(&[
            format!("{content_bytes} bytes"),
            callers.to_string(),
            spread(&indexing),
            spread(&paused),
            ratio(&indexing, &paused),
            format!("{:.1}", median(lags)),
        ]);
    }
}
