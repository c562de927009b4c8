//! DeletePost with `purge`.

use super::*;

/// Its own stem, so that the search index has it too.
const SECRET: &str = "zugzwang";

fn secret_post() -> Post {
    let text = || SECRET.to_owned();
    Post {
        summary: text(),
        author_id: text(),
        coauthor_ids: vec![text() + "2"],
        tags: vec![text()],
        source: text(),
        ..published(SECRET)
    }
}

fn purging(post: &Post) -> DeletePostRequest {
    DeletePostRequest { id: post.id.clone(), etag: String::new(), purge: true }
}

async fn with_events() -> Deployment {
    let deployment = Deployment::new().await;
    onceward::outbox::registry::activate(&deployment.pool, "webhook").await.unwrap();
    deployment
}

/// The tables that have the secret, as text or as bytes.
async fn tables_with_secret(deployment: &Deployment) -> Vec<String> {
    let sql = "SELECT schemaname || '.' || tablename FROM pg_tables WHERE schemaname = ANY($1)";
    let tables: Vec<String> = sqlx::query_scalar(sql)
        .bind(deployment.site.schemas())
        .fetch_all(&deployment.pool)
        .await
        .unwrap();
    let mut found = Vec::new();
    for table in tables {
        let rows = format!("{table} AS t WHERE t::text ~ '{SECRET}|{}'", hex::encode(SECRET));
        if deployment.count(&rows).await > 0 {
            found.push(table);
        }
    }
    found
}

#[tokio::test]
async fn nothing_is_left_of_a_live_or_deleted_post_and_a_late_repeat_does_not_bring_it_back() {
    for is_deleted in [false, true] {
        let deployment = with_events().await;
        let server = deployment.serve().await;
        let api = server.api();
        let create = async |key, post| {
            api.blog().create_post(keyed(key, CreatePostRequest { post: Some(post) })).await
        };
        let post = create("first", secret_post()).await.unwrap().into_inner();
        assert_eq!(create("second", secret_post()).await.reason(), "SLUG_TAKEN");
        let upsert = UpsertPostRequest { post: Some(published(SECRET)), ..Default::default() };
        assert_eq!(api.blog().upsert_post(upsert).await.fact("source"), SECRET);
        replace(&api, Post { slug: "renamed".into(), ..post.clone() }).await;
        let mention = Post { summary: post.id.clone(), published: false, ..published("other") };
        let other = create("other", mention.clone()).await.unwrap().into_inner();
        until_indexed(&deployment).await;
        assert_eq!(tables_with_secret(&deployment).await.len(), 9);
        if is_deleted {
            remove(&api, &post).await;
        }

        let stale = DeletePostRequest { etag: "1".into(), ..purging(&post) };
        assert_eq!(api.blog().delete_post(stale).await.reason(), "ETAG_MISMATCH");
        api.blog().delete_post(purging(&post)).await.unwrap();

        assert_eq!(tables_with_secret(&deployment).await, [""; 0]);
        assert_eq!(
            waiting_events(&deployment, |post| post.etag + &post.slug).await,
            ["post.created 1other", "post.deleted 3"]
        );
        assert_eq!(create("first", secret_post()).await.reason(), "ANSWER_ERASED");
        assert_eq!(create("other", mention).await.unwrap().into_inner(), other);
        assert_eq!(deployment.count("onceward.posts").await, 1);
        let restore = RestorePostRequest { id: post.id.clone(), ..Default::default() };
        assert_eq!(api.blog().restore_post(restore).await.reason(), "NOT_FOUND");
        assert_eq!(api.blog().delete_post(purging(&post)).await.reason(), "NOT_FOUND");
    }
}

#[tokio::test]
async fn a_purge_that_a_crash_interrupts_finishes_by_itself() {
    let deployment = with_events().await;
    let mut server = deployment.serve_with(&["--lease", "1s"]).await;
    let post = server.api().create(secret_post()).await;
    until_indexed(&deployment).await;

    let pause = pause_indexing(&deployment).await;
    let (api, request) = (server.api(), keyed("purge", purging(&post)));
    let call = tokio::spawn(async move { api.blog().delete_post(request).await });
    eventually("the post is gone", async || deployment.count("onceward.posts").await == 0).await;
    server.kill().await;
    call.await.unwrap().unwrap_err();
    drop(pause);
    assert!(!tables_with_secret(&deployment).await.is_empty());

    server.restart().await;
    eventually("nothing is left", async || tables_with_secret(&deployment).await.is_empty()).await;
    server.client().delete_post(purging(&post)).key("purge").await.unwrap();
}

#[tokio::test]
async fn the_copies_of_a_post_that_was_deleted_without_revisions_are_erased_too() {
    let deployment = with_events().await;
    let server = deployment.serve().await;
    let post = server.api().create(secret_post()).await;
    deployment.execute("DELETE FROM onceward.posts; DELETE FROM onceward.post_revisions").await;

    assert_eq!(server.api().blog().delete_post(purging(&post)).await.reason(), "NOT_FOUND");

    assert_eq!(tables_with_secret(&deployment).await, [""; 0]);
}

#[tokio::test]
async fn statistics_hold_no_text_of_posts_not_even_from_before_the_upgrade() {
    let deployment = with_events().await;
    let server = deployment.serve().await;
    for slug in ["one", "two"].map(|name| format!("{SECRET}-{name}")) {
        let post = server.api().create(Post { slug: slug.clone(), ..secret_post() }).await;
        replace(&server.api(), Post { slug: slug + "-renamed", ..post }).await;
    }
    until_indexed(&deployment).await;
    let samples = format!(
        "pg_stats AS t WHERE schemaname = 'onceward' AND t::text ~ '{SECRET}|{}'",
        hex::encode(SECRET)
    );
    let as_before_the_upgrade = "
        ALTER TABLE onceward.posts ALTER slug SET STATISTICS -1, ALTER tags SET STATISTICS -1;
        DELETE FROM onceward.migrations WHERE name = 'post_statistics';
        ANALYZE";
    deployment.execute(as_before_the_upgrade).await;
    assert_eq!(deployment.count(&samples).await, 2);
    let files = "SELECT array_agg(relfilenode::bigint ORDER BY relname) FROM pg_class
                 WHERE relname LIKE 'post%'";
    let files = async || -> Vec<i64> {
        sqlx::query_scalar(files).fetch_one(&deployment.pool).await.unwrap()
    };
    let files_before = files().await;

    deployment.run(&["migrate"]).await.success();
    deployment.execute("ANALYZE").await;

    assert_eq!(deployment.count(&samples).await, 0);
    assert_eq!(files().await, files_before, "no table or index was rewritten");
}
