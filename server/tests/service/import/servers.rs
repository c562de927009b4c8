//! Which server a command talks to, and with which token.

use std::{io::ErrorKind, net::TcpListener};

use onceward::auth::Scope;

use super::Blog;
use crate::harness::{Server, run};

#[tokio::test]
async fn the_local_token_goes_to_the_local_server_and_to_no_other() {
    let blog = Blog::new().await;
    blog.post("site/tea.md", "title: Tea");
    let import = async |flags: &[&str]| {
        let mut command = blog.command(&[&["import", "site"], flags].concat());
        run(command.env_remove("ONCEWARD_SERVER").env_remove("ONCEWARD_TOKEN")).await
    };
    assert!(import(&[]).await.failure().contains("start `onceward serve`"));

    let mut local =
        Server::start(&["--data-dir", blog.path("data").to_str().unwrap()], &[], "").await;
    import(&[]).await.success();
    import(&["--server", &local.url]).await.success();
    assert!(import(&["--server", &blog.server.url]).await.failure().contains("needs --token"));

    local.kill().await;
    let heir = TcpListener::bind(local.address).unwrap();
    assert!(import(&[]).await.failure().contains("start `onceward serve`"));
    assert!(import(&["--server", &local.url]).await.failure().contains("needs --token"));
    heir.set_nonblocking(true).unwrap();
    assert_eq!(heir.accept().unwrap_err().kind(), ErrorKind::WouldBlock);

    drop(heir);
    local.restart().await;
    import(&[]).await.success();
    local.stop().await;
    assert!(import(&[]).await.failure().contains("start `onceward serve`"));
}

#[tokio::test]
async fn a_token_that_will_not_do_stops_the_run_with_one_error() {
    let blog = Blog::new().await;
    for number in 0..50 {
        blog.post(&format!("site/{number}.md"), "");
    }
    let reader = blog.deployment.add_client("reader", &[Scope::BlogRead]).await;
    for (token, cause) in [("wrong", "UNAUTHENTICATED"), (&reader, "PERMISSION_DENIED")] {
        for command in ["import", "export"] {
            let said = blog.run(&[command, "site", "--token", token]).await.failure();
            assert_eq!(said.matches(cause).count(), 1, "{said}");
        }
    }
}
