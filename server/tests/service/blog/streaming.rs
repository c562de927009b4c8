//! StreamPosts.

use super::*;

#[tokio::test]
async fn a_stream_gives_the_whole_listing_and_resumes_after_any_batch() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let api = server.api();
    assert_eq!(stream(&api, StreamPostsRequest::default()).await.unwrap(), []);
    insert_tied(&deployment, 2500, 1).await;

    let batches = stream(&api, StreamPostsRequest::default()).await.unwrap();

    assert_eq!(slugs(&batches).len(), 2500);
    assert_eq!(slugs(&batches), list(&api, None, 1000).await.unwrap());
    for (index, batch) in batches.iter().enumerate() {
        let request =
            StreamPostsRequest { resume_token: batch.resume_token.clone(), ..Default::default() };
        assert_eq!(slugs(&stream(&api, request).await.unwrap()), slugs(&batches[index + 1..]));
    }
    let drafts = filter(None, PostState::Draft);
    let request = StreamPostsRequest {
        filter: drafts,
        resume_token: batches[0].resume_token.clone(),
        ..Default::default()
    };
    assert_eq!(stream(&api, request).await.field(), "resume_token");
}

#[tokio::test]
async fn more_stalled_readers_than_connections_block_nobody() {
    let deployment = Deployment::new().await;
    let server = deployment.serve_with(&["--pool-size", "2"]).await;
    // Far more than the windows and buffers between the server and a reader can hold.
    insert_tied(&deployment, 300, 100_000).await;
    let everything = StreamPostsRequest { view: PostView::Full.into(), ..Default::default() };
    let mut stalled = Vec::new();
    for _ in 0..8 {
        stalled.push(server.api().blog().stream_posts(everything.clone()).await.unwrap());
    }

    let api = server.api();
    api.create(published("meanwhile")).await;
    assert_eq!(slugs(&stream(&api, everything).await.unwrap()).len(), 301);

    let (mut woken, mut count) = (stalled.remove(0).into_inner(), 0);
    while let Some(batch) = woken.message().await.unwrap() {
        count += batch.posts.len();
    }
    assert_eq!(count, 300);
}

#[tokio::test]
async fn a_stream_goes_on_after_a_post_that_is_longer_than_its_pages() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let api = server.api();
    for slug in ["a", "b", "c"] {
        let (summary, content) = ("s".repeat(8 << 10), "c".repeat(1 << 20));
        api.create(Post { summary, content, ..published(slug) }).await;
    }
    let everything = StreamPostsRequest { view: PostView::Full.into(), ..Default::default() };
    assert_eq!(slugs(&stream(&api, everything).await.unwrap()), ["c", "b", "a"]);
}
