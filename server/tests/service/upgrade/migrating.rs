//! The step from the old tables to the new ones.

use onceward_postgres::testing::Cluster;
use sqlx::{Connection, Executor, PgConnection, PgPool};

use super::*;

async fn onceward(url: &str, arguments: &[&str]) -> Output {
    run(command().env("DATABASE_URL", url).args(arguments)).await
}

async fn until(pool: &PgPool, condition: &'static str) {
    eventually(condition, async || sqlx::query_scalar(condition).fetch_one(pool).await.unwrap())
        .await;
}

#[tokio::test]
async fn a_command_asks_for_the_migration_but_a_backup_needs_none() {
    let (old, new) = (recording::database().await, TestDatabase::new().await);
    for command in ["client", "key", "outbox"] {
        let error = onceward(old.url(), &[command, "list"]).await.failure();
        assert!(error.contains("`onceward migrate` upgrades"), "{error}");
    }

    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("backup").display().to_string();
    onceward(old.url(), &["backup", &file]).await.success();
    onceward(new.url(), &["restore", &file]).await.success();

    assert!(onceward(new.url(), &["key", "list"]).await.success().contains("unsent-refund"));
}

#[tokio::test]
async fn no_statistics_hold_what_an_erasure_removes() {
    let database = recording::database().await;
    let pool = PgPool::connect(database.url()).await.unwrap();
    let sampled = async || -> i64 {
        let sql = "SELECT count(*) FROM pg_stats
                   WHERE tablename = 'orders_by_email'
                      OR tablename IN ('orders', 'outbox', 'keys', 'leases') AND attname IN (
                          'customer_id', 'email', 'metadata', 'shipping_address', 'resource',
                          'body', 'request', 'progress')";
        pool.execute("ANALYZE").await.unwrap();
        sqlx::query_scalar(sql).fetch_one(&pool).await.unwrap()
    };
    assert_eq!(sampled().await, 7);

    onceward(database.url(), &["migrate"]).await.success();

    assert_eq!(sampled().await, 0);
}

#[tokio::test]
async fn a_long_autovacuum_is_interrupted() {
    let slowest = [("autovacuum_vacuum_cost_limit", "1"), ("autovacuum_vacuum_cost_delay", "100")];
    let cluster =
        Cluster::with_settings(&[&slowest[..], &[("autovacuum_naptime", "1")]].concat()).await;
    recording::load(cluster.url()).await;
    let pool = PgPool::connect(cluster.url()).await.unwrap();
    let mut filler = PgConnection::connect(cluster.url()).await.unwrap();
    // Each of these tables then takes a worker over five minutes.
    let fill = "
        INSERT INTO onceward_idempotency.keys (caller, key, body)
        SELECT 'filler', n, repeat('x', 1500)::bytea FROM generate_series(1, 10000) AS n;
        INSERT INTO onceward.posts (id, is_published, slug, title)
        SELECT gen_random_uuid(), false, n, repeat('x', 1500) FROM generate_series(1, 10000) AS n";
    filler.execute(fill).await.unwrap();
    filler.close().await.unwrap();
    let vacuums = r"SELECT count(*) = 2 FROM pg_stat_activity
                    WHERE query ~ '^autovacuum: .*\.(keys|posts)$'";
    until(&pool, vacuums).await;

    onceward(cluster.url(), &["migrate"]).await.success();
}

#[tokio::test]
async fn posts_are_written_while_their_tags_are_scanned() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let api = server.api();
    let post = api.create(Post { tags: vec!["cafe\u{301}".into()], ..published("old") }).await;
    deployment.execute("DELETE FROM onceward.migrations WHERE name = 'normalized_tags'").await;
    let edit = deployment.hold("UPDATE onceward.posts SET tags = '{tea}'").await;

    let meanwhile = async {
        deployment.until_blocked(1).await;
        api.create(published("new")).await;
        edit.commit().await.unwrap();
    };
    tokio::join!(deployment.run(&["migrate"]), meanwhile).0.success();

    let entries = format!("onceward.post_tags WHERE post_id = '{}'", post.id);
    assert_eq!(deployment.count(&entries).await, 1, "the tag that the edit removed is not back");
}

#[tokio::test]
async fn an_old_server_resumes_only_the_requests_that_no_newer_one_has_had() {
    let upgraded = Upgraded::serve(&[]).await;
    let deployment = &upgraded.deployment;
    let take_over = async |key: &str| {
        let sql = "UPDATE onceward_idempotency.leases SET attempt = attempt + 1 WHERE key = $1";
        sqlx::query(sql).bind(key).execute(&deployment.pool).await.map(|done| done.rows_affected())
    };
    assert_eq!(take_over("challenge").await.unwrap(), 1);

    let server = deployment.serve_with(&["--sandbox-payments"]).await;
    let order_id = server.api().place(&[("mug", 1)]).await.id;
    let payment_method = "pm_card_authenticationRequired".into();
    let payment = keyed("new", PayOrderRequest { order_id, payment_method, ..Default::default() });
    assert_eq!(server.api().shop().pay_order(payment).await.reason(), "PAYMENT_ACTION_REQUIRED");
    let resumed = "SELECT attempt > 2 FROM onceward_idempotency.leases WHERE key = 'challenge'";
    until(&deployment.pool, resumed).await;

    for key in ["new", "challenge"] {
        let error = take_over(key).await.unwrap_err().to_string();
        assert!(error.contains("upgrade_this_server"), "{error}");
    }
}
