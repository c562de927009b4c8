//! The command line, and a server on the local database.

mod backup;
mod call;

use std::{fs, os::unix::fs::PermissionsExt};

use onceward_api::v1::*;
use onceward_postgres::testing::TestDatabase;

use crate::harness::*;

#[tokio::test]
async fn a_local_server_keeps_its_token_posts_and_keys_through_kill_9() {
    let folder = tempfile::tempdir().unwrap();
    let (dir, token_file) = (folder.path().to_str().unwrap(), folder.path().join("token"));
    let local =
        async |arguments: &[&str]| run(command().args(arguments).args(["--data-dir", dir])).await;
    assert!(local(&["client", "list"]).await.failure().contains("onceward serve"));

    let mut server = Server::start(&["--data-dir", dir], &[], "").await;
    assert_eq!(fs::metadata(&token_file).unwrap().permissions().mode() & 0o777, 0o600);
    let url = server.url.clone();
    let publish = async || {
        let token = fs::read_to_string(&token_file).unwrap();
        let client = onceward_client::Client::new(&url, token.trim()).unwrap();
        let post = client.create_post(CreatePostRequest { post: Some(published("a")) }).key("k");
        (post.await.unwrap().replayed, token)
    };
    let (replayed, token) = publish().await;
    assert!(!replayed && !(server.stdout() + &server.log()).contains(token.trim()));

    server.restart().await;
    assert_eq!(publish().await, (true, token));

    let rotated = local(&["client", "rotate", "local"]).await;
    assert!(rotated.stderr.contains("the local database in"));
    assert_eq!(publish().await, (true, rotated.success()));

    fs::remove_file(&token_file).unwrap();
    server.restart().await;
    assert!(publish().await.0, "a lost token is replaced, for the same client");

    assert!(server.stop().await.success());
}

#[tokio::test]
async fn a_local_server_takes_payments_in_its_sandbox_with_no_setting() {
    let folder = tempfile::tempdir().unwrap();
    let mut server = Server::start(&["--data-dir", folder.path().to_str().unwrap()], &[], "").await;
    let api =
        Api::new(&server.url, fs::read_to_string(folder.path().join("token")).unwrap().trim());
    api.stock("mug", 900, 1).await;
    let order_id = api.place(&[("mug", 1)]).await.id;

    let payment_method = "pm_card_visa".into();
    let request = PayOrderRequest { order_id, payment_method, ..Default::default() };
    let order = api.shop().pay_order(request).await.unwrap().into_inner();

    assert_eq!(order.state(), OrderState::Paid);
    server.stop().await;
}

#[tokio::test]
async fn adding_a_client_migrates_and_prints_only_a_token_that_works_at_once() {
    let database = TestDatabase::new().await;
    let onceward = async |arguments: &[&str]| {
        run(command().env("DATABASE_URL", database.url()).args(arguments)).await
    };
    assert!(onceward(&["client", "list"]).await.failure().contains("onceward migrate"));

    let add = ["client", "add", "shop", "--scope", "orders.read", "blog.read"];
    let token = onceward(&add).await.success();

    let server = Server::start(&[], &[("DATABASE_URL", database.url())], token.trim_end()).await;
    server.client().list_orders(ListOrdersRequest::default()).await.unwrap();
    assert!(onceward(&add).await.failure().contains("rotate"));
    assert!(onceward(&["client", "revoke", "shpo"]).await.failure().contains("shpo"));
    let listed = onceward(&["client", "list"]).await.success();
    assert!(listed.contains("orders.read,blog.read") && !listed.contains(token.trim()), "{listed}");
}

#[tokio::test]
async fn a_bad_setting_is_named_and_no_password_is_shown() {
    let nobody_listens = tokio::net::TcpSocket::new_v4().unwrap();
    nobody_listens.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let address = nobody_listens.local_addr().unwrap().to_string();
    let url = format!("postgres://app:hush@{address}/shop");

    for (flags, cause) in [
        (&[][..], &*address),
        (&["--database-url", "mysql://app:hush@localhost/shop"], "postgres://USER"),
        (&["--lease", "soon"], "--lease"),
        (&["--key-retention", "0s"], "more than zero"),
        (&["--webhook-url", "http://localhost/hush"], "--webhook-secret"),
        (&["--webhook-url", "http://localhost", "--webhook-secret", "hush"], "whsec_"),
        (&["--smtp-url", "smtp://app:hush@localhost", "--mail-from", "shop"], "--mail-from"),
    ] {
        let mut serve = command();
        serve.env("DATABASE_URL", &url).args(["serve", "--listen", "127.0.0.1:0"]).args(flags);
        let said = run(&mut serve).await.failure();
        assert!(said.contains(cause) && !said.contains("hush"), "{flags:?}: {said}");
    }
}

#[tokio::test]
async fn help_names_each_flags_variable_but_not_its_value() {
    let help =
        run(command().env("ONCEWARD_WEBHOOK_SECRET", "hush").args(["serve", "--help"])).await;

    let help = help.success();
    assert!(help.contains("ONCEWARD_KEY_RETENTION") && help.contains(" DATABASE_URL"));
    assert!(!help.contains("hush"));
}

#[tokio::test]
async fn the_binary_tells_its_version_and_completes_its_commands() {
    let version = run(command().arg("--version")).await.success();
    assert_eq!(version, format!("onceward {}\n", env!("CARGO_PKG_VERSION")));

    for shell in ["bash", "zsh", "fish"] {
        assert!(
            run(command().args(["completions", shell])).await.success().contains("key-retention")
        );
    }
}
