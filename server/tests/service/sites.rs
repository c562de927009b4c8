//! Several sites in one database.

use std::fs;

use onceward_api::v1::*;
use onceward_postgres::testing::TestDatabase;
use tonic::Code;

use crate::{
    harness::*,
    payments::till::{QUICK_RECOVERY, Till},
};

async fn site(url: &str, name: &str) -> Deployment {
    Deployment::of_site(url, name.parse().unwrap()).await
}

#[tokio::test]
async fn sites_share_no_post_key_or_token() {
    let unnamed = Deployment::new().await;
    // Their schemas would be the default site's, or each other's, if names were merely appended.
    let named = [site(&unnamed.url, "sandbox").await, site(&unnamed.url, "sandbox_sandbox").await];
    let sites = [&unnamed, &named[0], &named[1]];

    let mut ids = Vec::new();
    for (position, site) in sites.iter().enumerate() {
        let server = site.serve().await;
        let request = CreatePostRequest { post: Some(published("same-slug")) };
        let created = server.client().create_post(request).key("same-key").await.unwrap();
        assert!(!created.replayed);

        let mut blog = server.api().blog();
        for id in &ids {
            let by = Some(get_post_request::By::Id(String::clone(id)));
            let request = GetPostRequest { by, ..Default::default() };
            assert_eq!(blog.get_post(request).await.unwrap_err().code(), Code::NotFound);
        }
        let stranger = Api::new(&server.url, &sites[(position + 1) % sites.len()].token);
        let refusal = stranger.blog().list_posts(ListPostsRequest::default()).await.unwrap_err();
        assert_eq!(refusal.code(), Code::Unauthenticated);
        ids.push(created.id.clone());
    }
    for site in sites {
        assert_eq!(site.count("onceward.posts").await, 1);
        assert_eq!(site.count("onceward_idempotency.keys").await, 1);
    }
}

#[tokio::test]
async fn a_site_sells_and_is_looked_after_in_a_database_without_the_default_site() {
    let database = TestDatabase::new().await;
    let till = Till::on(site(database.url(), "my-shop").await, &QUICK_RECOVERY).await;
    till.paid_order().await;
    till.api.blog().create_post(CreatePostRequest { post: Some(published("a")) }).await.unwrap();

    let site = &till.deployment;
    for command in [["migrate", "status"], ["key", "list"], ["outbox", "list"], ["client", "list"]]
    {
        let output = site.run(&command).await;
        assert!(output.stderr.contains("the site my-shop of the database"), "{output:?}");
        output.success();
    }
    assert!(site.run(&["doctor"]).await.success().contains("posts_by_time"));
    assert_eq!(site.count("pg_namespace WHERE nspname ~ '^once.*(d|y|x)$'").await, 0);
}

#[tokio::test]
async fn a_mistyped_site_is_refused_and_reaches_no_other() {
    let deployment = Deployment::new().await;
    let as_site = async |name, command: &[&str]| {
        deployment.run(&[command, &["--site", name]].concat()).await.failure()
    };
    let long = "a".repeat(41);
    for name in ["", "Shop", "a b", "../a", "a\"; DROP SCHEMA onceward; --", &long] {
        assert!(as_site(name, &["migrate"]).await.contains("a site's name has"), "{name}");
    }
    assert!(as_site("absent", &["client", "list"]).await.contains("no Onceward tables"));
    assert!(as_site("absent", &["doctor"]).await.contains("does not have the site absent"));
}

#[tokio::test]
async fn the_doctor_calls_no_index_of_another_site_unused() {
    let deployment = Deployment::new().await;
    site(&deployment.url, "other").await;
    deployment.run(&["doctor", "--unused-after", "0s"]).await.success();
}

#[tokio::test]
async fn each_local_site_has_its_own_token_and_address() {
    let (folder, posts) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    fs::write(posts.path().join("a.md"), "---\ntitle: A\ndate: 2020-01-01\n---\nText").unwrap();
    let dir = folder.path().to_str().unwrap();
    let mut unnamed = Server::start(&["--data-dir", dir], &[], "").await;
    let mut named = Server::start(&["--data-dir", dir, "--site", "news"], &[], "").await;

    let flags = ["--data-dir", dir, "--site", "news"];
    run(command().arg("import").arg(posts.path()).args(flags)).await.success();

    for (server, token, posts) in [(&unnamed, "token", 0), (&named, "sites/news/token", 1)] {
        let token = fs::read_to_string(folder.path().join(token)).unwrap();
        let mut blog = Api::new(&server.url, token.trim()).blog();
        let page = blog.list_posts(ListPostsRequest::default()).await.unwrap().into_inner();
        assert_eq!(page.posts.len(), posts);
    }
    named.stop().await;
    unnamed.stop().await;
}
