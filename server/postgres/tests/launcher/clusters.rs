use std::fs;
use std::net::TcpStream;
use std::path::Path;

use onceward_postgres::testing::Cluster;

use crate::holder::query;
use crate::home::{Home, assert_says, eventually, is_gone, postmaster};

async fn ask(cluster: &Cluster, sql: &str) -> String {
    query(cluster.url(), sql).await.unwrap()
}

#[tokio::test]
async fn it_keeps_its_address_and_commits_through_a_stop_and_a_crash() {
    let cluster = Cluster::with_settings(&[("myapp.note", "it's a \\ and\na line")]).await;
    assert_eq!(ask(&cluster, "SHOW myapp.note").await, "it's a \\ and\na line");
    let is_listening = || TcpStream::connect(("127.0.0.1", cluster.port())).is_ok();

    // An unlogged table is emptied by crash recovery, and by nothing else.
    ask(&cluster, "CREATE TABLE logged AS SELECT 1; CREATE UNLOGGED TABLE unlogged AS SELECT 1")
        .await;
    let rows = "SELECT (SELECT count(*) FROM logged) || ' ' || (SELECT count(*) FROM unlogged)";
    cluster.stop().await;
    assert!(!is_listening());
    cluster.start().await;
    assert_eq!(ask(&cluster, rows).await, "1 1");
    cluster.crash().await;
    assert!(!is_listening());
    cluster.start().await;
    assert_eq!(ask(&cluster, rows).await, "1 0");

    let guess = format!("postgres://postgres:guess@127.0.0.1:{}/postgres", cluster.port());
    assert_says(&query(&guess, "SELECT 1").await.unwrap_err().to_string(), &["password"]);
}

#[tokio::test]
async fn a_synchronous_standby_takes_over_with_every_commit() {
    let primary = Cluster::with_settings(&[("synchronous_standby_names", "standby")]).await;
    let standby = primary.standby().await;
    let replication = "SELECT application_name || ' ' || sync_state FROM pg_stat_replication";
    assert_eq!(ask(&primary, replication).await, "standby sync");
    ask(&primary, "CREATE TABLE numbers AS SELECT 1 AS n").await;

    primary.crash().await;
    standby.promote().await;
    assert_eq!(
        ask(&standby, "INSERT INTO numbers VALUES (2); SELECT sum(n) FROM numbers").await,
        "3"
    );
}

#[tokio::test]
async fn it_serves_tls_with_the_files_it_is_given() {
    let identity = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let (certificate, key) = (identity.cert.pem(), identity.signing_key.serialize_pem());
    let files = [("server.crt", &*certificate), ("server.key", &*key)];
    let cluster = Cluster::with_files(&files, &[("ssl", "on")]).await;
    let url = format!("{}?sslmode=require", cluster.url());
    let ssl = query(&url, "SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()").await;
    assert_eq!(ssl.unwrap(), "t");

    cluster.write_file("note", "first");
    cluster.write_file("note", "second");
    assert_eq!(ask(&cluster, "SELECT pg_read_file('note')").await, "second");
}

#[test]
fn it_is_removed_on_drop_or_else_when_the_next_is_made() {
    for home in Home::of_each_user() {
        let hold = || {
            let mut holder = home.hold("cluster");
            let pid = postmaster(Path::new(&holder.query("SHOW data_directory")));
            (holder, pid)
        };
        let (killed, abandoned) = hold();
        killed.kill();
        let (holder, dropped) = hold();
        drop(holder);

        eventually(|| is_gone(abandoned) && is_gone(dropped));
        let left =
            fs::read_dir(home.test_workspace()).unwrap().map(|entry| entry.unwrap().file_name());
        assert_eq!(left.collect::<Vec<_>>(), ["clusters.lock"]);
    }
}
