//! TLS on the listener and to PostgreSQL.

use onceward_api::v1::*;
use onceward_client::Client;
use onceward_postgres::testing::Cluster;

use super::certificate::Certificate;
use crate::harness::*;

async fn serve(deployment: &Deployment, certificate: &Certificate) -> Server {
    let (chain, key) = (certificate.path("chain"), certificate.path("key"));
    deployment.serve_with(&["--tls-cert", &chain, "--tls-key", &key]).await
}

#[tokio::test]
async fn the_listener_serves_only_clients_that_speak_tls_and_trust_it() {
    let (deployment, certificate) = (Deployment::new().await, Certificate::new());
    let server = serve(&deployment, &certificate).await;
    let create = async |trusted: &Certificate| {
        let client = Client::builder(&server.url).token(&deployment.token).deadline(PATIENCE);
        let client = client.ca_certificate(&trusted.authority).build().unwrap();
        client.create_post(CreatePostRequest { post: Some(published("private")) }).await
    };
    assert!(!create(&Certificate::new()).await.unwrap_err().outcome_unknown());
    let plain = Api::new(&format!("http://{}", server.address), &deployment.token);
    plain.blog().list_posts(ListPostsRequest::default()).await.unwrap_err();
    assert_eq!(create(&certificate).await.unwrap().slug, "private");
}

#[tokio::test]
async fn handshakes_and_long_answers_get_through_a_busy_listener() {
    let (deployment, certificate) = (Deployment::new().await, Certificate::new());
    let server = serve(&deployment, &certificate).await;
    let content = "x".repeat(300_000);
    let publish = async |number: usize| {
        let client = Client::builder(&server.url).token(&deployment.token).deadline(PATIENCE);
        let client = client.ca_certificate(&certificate.authority).build().unwrap();
        let post = Post { content: content.clone(), ..published(&format!("post-{number}")) };
        let created = client.create_post(CreatePostRequest { post: Some(post) }).await.unwrap();
        assert!(created.content == content && !created.replayed);
    };
    let held = deployment.hold("LOCK onceward.posts IN SHARE MODE").await;
    tokio::join!(publish(0), async {
        deployment.until_blocked(1).await;
        tokio::join!(futures_util::future::join_all((1..8).map(publish)), held.rollback())
            .1
            .unwrap();
    });
}

#[tokio::test]
async fn import_reaches_a_tls_listener_only_with_its_authority() {
    let (deployment, certificate) = (Deployment::new().await, Certificate::new());
    let server = serve(&deployment, &certificate).await;
    let posts = tempfile::tempdir().unwrap();
    std::fs::write(posts.path().join("hello.md"), "---\ntitle: Hello\n---\nPrivately.\n").unwrap();
    let import = async |trusted: &Certificate| {
        let to = ["--server", &server.url, "--token", &deployment.token];
        let trust = ["--tls-ca", &trusted.path("authority")];
        run(command().arg("import").arg(posts.path()).args(to).args(trust)).await
    };
    assert!(import(&Certificate::new()).await.failure().contains("certificate"));
    assert_eq!(deployment.count("onceward.posts").await, 0);
    import(&certificate).await.success();
    assert_eq!(deployment.count("onceward.posts").await, 1);
}

#[tokio::test]
async fn a_key_that_is_not_the_certificates_stops_start_up() {
    let (deployment, ours, other) =
        (Deployment::new().await, Certificate::new(), Certificate::new());
    let (chain, key) = (ours.path("chain"), other.path("key"));
    let flags = ["serve", "--listen", "127.0.0.1:0", "--tls-cert", &chain, "--tls-key", &key];
    assert!(deployment.run(&flags).await.failure().contains("not a usable pair"));
}

#[tokio::test]
async fn plaintext_off_loopback_takes_a_flag_and_the_local_database_is_never_served_there() {
    let deployment = Deployment::new().await;
    let open = ["serve", "--listen", "0.0.0.0:0"];
    assert!(deployment.run(&open).await.failure().contains("--allow-plaintext"));

    let dir = tempfile::tempdir().unwrap();
    let local =
        run(command().args(open).arg("--allow-plaintext").arg("--data-dir").arg(dir.path())).await;
    assert!(local.failure().contains("loopback only"));

    let server = deployment.serve_with(&[open[1], open[2], "--allow-plaintext"]).await;
    let loopback = format!("http://127.0.0.1:{}", server.address.port());
    Api::new(&loopback, &deployment.token).create(published("meshed")).await;
}

#[tokio::test]
async fn postgres_is_reached_over_tls_and_a_named_authority_is_always_checked() {
    let (certificate, other) = (Certificate::new(), Certificate::new());
    let files = [("server.crt", certificate.chain.as_str()), ("server.key", &certificate.key)];
    let cluster = Cluster::with_files(&files, &[("ssl", "on")]).await;
    let deployment = Deployment::on(cluster.url()).await;
    let url = |mode, trusted: &Certificate| {
        format!("{}?sslmode={mode}&sslrootcert={}", cluster.url(), trusted.path("authority"))
    };

    let verified = url("verify-full", &certificate);
    let server = deployment.serve_with_env(&[], &[("DATABASE_URL", &verified)]).await;
    server.api().create(published("private")).await;
    let ours = "pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'onceward'";
    assert!(deployment.count(&format!("{ours} AND ssl")).await > 0);
    assert_eq!(deployment.count(&format!("{ours} AND NOT ssl")).await, 0);

    let list =
        async |url: String| deployment.run(&["client", "list", "--database-url", &url]).await;
    for mode in ["verify-full", "require"] {
        list(url(mode, &certificate)).await.success();
        assert!(list(url(mode, &other)).await.failure().contains("certificate"), "{mode}");
    }
    let with_system = async |mode, trusted: &Certificate| {
        let url = format!("{}?sslrootcert=system{mode}", cluster.url());
        let mut list = command();
        list.env("SSL_CERT_FILE", trusted.path("authority")).env_remove("SSL_CERT_DIR");
        run(list.args(["client", "list", "--database-url", &url])).await
    };
    with_system("", &certificate).await.success();
    assert!(with_system("", &other).await.failure().contains("certificate"));
    assert!(with_system("&sslmode=require", &certificate).await.failure().contains("verify-full"));
    let mistyped = list(format!("{}?ssl_mode=hunter2", cluster.url())).await.stderr;
    assert!(mistyped.contains("ssl_mode") && !mistyped.contains("hunter2"), "{mistyped}");
}
