//! A primary that crashes, turns read-only, fills up, ends sessions, is replaced or vanishes.

use std::net::SocketAddr;

use onceward_api::v1::AdjustStockRequest;
use onceward_postgres::testing::Cluster;
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;
use tonic::Code;
use tonic_health::pb::health_check_response::ServingStatus::{NotServing, Serving};

use super::until_health;
use crate::harness::*;

fn address(cluster: &Cluster) -> SocketAddr {
    ([127, 0, 0, 1], cluster.port()).into()
}

/// Starts a server that reaches `cluster` at another address.
async fn serve_via(deployment: &Deployment, via: SocketAddr, flags: &[&str]) -> Server {
    let mut url = url::Url::parse(&deployment.url).unwrap();
    url.set_port(Some(via.port())).unwrap();
    deployment.serve_with_env(flags, &[("DATABASE_URL", url.as_str())]).await
}

/// The message shows that the call was refused without waiting for a connection.
async fn assert_writes_fail_fast(server: &Server, cause: &str) {
    until_health(server, NotServing).await;
    let refusal = server.api().shop().create_order(basket(&[("tea", 1)])).await.unwrap_err();
    assert_eq!((refusal.code(), &*refusal.reason()), (Code::Unavailable, "DATABASE_UNAVAILABLE"));
    assert!(refusal.message().contains(cause), "{refusal:?}");
    assert!(refusal.metadata().contains_key("grpc-retry-pushback-ms"));
}

#[tokio::test]
async fn health_and_calls_follow_a_primary_that_crashes_and_one_that_turns_read_only() {
    let cluster = Cluster::new().await;
    let deployment = Deployment::on(cluster.url()).await;
    let server = deployment.serve().await;
    let api = server.api();
    api.stock("tea", 100, 10).await;

    cluster.crash().await;
    assert_writes_fail_fast(&server, "is down").await;
    eventually("it is logged", async || server.log().contains("the database is down")).await;
    cluster.start().await;
    until_health(&server, Serving).await;
    // With no retry: none of the broken connections is handed out.
    api.place(&[("tea", 1)]).await;

    let set_read_only = async |value| {
        deployment
            .execute(&format!("ALTER SYSTEM SET default_transaction_read_only = {value}"))
            .await;
        deployment.execute("SELECT pg_reload_conf()").await;
    };
    set_read_only(true).await;
    assert_writes_fail_fast(&server, "is read-only").await;
    assert_eq!(api.levels("tea").await, (9, 1));
    set_read_only(false).await;
    until_health(&server, Serving).await;
    api.place(&[("tea", 1)]).await;
}

/// Triggers stand in for the disk. They fail whatever would make the database grow.
#[tokio::test]
async fn a_full_disk_turns_health_off_until_there_is_room_and_is_logged_once() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let api = server.api();
    api.stock("tea", 100, 10).await;
    deployment
        .execute(
            "CREATE FUNCTION full_row() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
             CREATE FUNCTION full_ddl() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
             CREATE TRIGGER full_row BEFORE INSERT ON onceward.orders EXECUTE FUNCTION full_row();
             CREATE EVENT TRIGGER full_ddl ON ddl_command_end WHEN TAG IN ('CREATE TABLE AS')
             EXECUTE FUNCTION full_ddl()",
        )
        .await;
    for _ in 0..20 {
        let refusal = api.shop().create_order(basket(&[("tea", 1)])).await;
        assert_eq!(refusal.reason(), "DATABASE_UNAVAILABLE");
    }
    assert_writes_fail_fast(&server, "out of disk space").await;
    assert_eq!(api.levels("tea").await, (10, 0));

    deployment.execute("DROP FUNCTION full_row, full_ddl CASCADE").await;
    until_health(&server, Serving).await;
    api.place(&[("tea", 1)]).await;
    assert_eq!(server.log().matches("out of disk space").count(), 1);
    assert_eq!(deployment.count("pg_tables WHERE tablename LIKE 'disk_probe%'").await, 0);
}

#[tokio::test]
async fn health_is_off_while_commits_wait_for_a_missing_synchronous_standby() {
    let cluster = Cluster::new().await;
    let deployment = Deployment::on(cluster.url()).await;
    let server = deployment.serve().await;
    let api = server.api();
    api.stock("tea", 100, 10).await;
    let require_standbys = async |names| {
        deployment
            .execute(&format!("ALTER SYSTEM SET synchronous_standby_names = '{names}'"))
            .await;
        deployment.execute("SELECT pg_reload_conf()").await;
    };
    require_standbys("missing").await;
    let writes = async {
        loop {
            api.shop().create_order(basket(&[("tea", 1)])).await.ok();
        }
    };
    tokio::select! {
        () = writes => {}
        () = assert_writes_fail_fast(&server, "synchronous standby") => {}
    }
    api.levels("tea").await;
    require_standbys("").await;
    until_health(&server, Serving).await;
}

#[tokio::test]
async fn sessions_that_are_ended_while_idle_fail_no_call_and_cut_no_other() {
    let cluster = Cluster::new().await;
    let deployment = Deployment::on(cluster.url()).await;
    let impatient = format!("{}?options=-c%20idle_session_timeout%3D100", cluster.url());
    let server = deployment.serve_with_env(&[], &[("DATABASE_URL", &impatient)]).await;
    let api = server.api();
    api.stock("tea", 100, 10).await;
    let ours = "pg_stat_activity WHERE application_name = 'onceward'";
    let idle = format!("{ours} AND state = 'idle' AND state_change < now() - interval '150 ms'");
    eventually("a session outlives the timeout", async || deployment.count(&idle).await > 0).await;

    let lock = deployment.hold("SELECT FROM onceward.products FOR UPDATE").await;
    let mut shop = api.shop();
    let restock = shop.adjust_stock(AdjustStockRequest {
        sku: "tea".into(),
        delta: 1,
        expected_available: None,
    });
    let (restocked, ()) = tokio::join!(restock, async {
        deployment.until_blocked(1).await;
        let probe = format!("{ours} AND query LIKE '%SyncRep%'");
        deployment.execute(&format!("SELECT pg_terminate_backend(pid, 60000) FROM {probe}")).await;
        eventually("the probe reconnects", async || deployment.count(&probe).await == 1).await;
        lock.rollback().await.unwrap();
    });
    restocked.unwrap();

    for _ in 0..5 {
        let end_idle = format!("(SELECT pg_terminate_backend(pid, 60000) FROM {idle}) AS ended");
        eventually("a session is ended", async || deployment.count(&end_idle).await > 0).await;
        for _ in 0..5 {
            assert_eq!(api.levels("tea").await, (11, 0));
        }
    }
    assert!(!server.log().contains("is down"));
}

#[tokio::test]
async fn a_promotion_behind_one_address_is_followed_and_old_keys_still_replay() {
    let primary = Cluster::new().await;
    let deployment = Deployment::on(primary.url()).await;
    let standby = primary.standby().await;
    deployment.execute("ALTER SYSTEM SET synchronous_standby_names = 'standby'").await;
    deployment.execute("SELECT pg_reload_conf()").await;
    let synchronous = "pg_stat_replication WHERE sync_state = 'sync'";
    eventually("the standby is synchronous", async || deployment.count(synchronous).await == 1)
        .await;
    let proxy = Proxy::to(address(&primary)).await;
    let server = serve_via(&deployment, proxy.address, &[]).await;
    server.api().stock("tea", 100, 10).await;
    let client = server.client();
    let order = async |key| client.create_order(basket(&[("tea", 1)])).key(key).await.unwrap();
    let before = order("before").await;

    primary.crash().await;
    proxy.retarget(address(&standby));
    eventually("the standby is found", async || server.log().contains("is read-only")).await;
    assert_writes_fail_fast(&server, "is read-only").await;
    let (during, ()) = tokio::join!(order("during"), standby.promote());
    assert!(!during.replayed);
    let again = order("before").await;
    assert!(again.replayed && again.id == before.id);
    assert_eq!(server.api().levels("tea").await, (8, 2));
}

#[tokio::test]
async fn connections_to_a_host_that_vanished_hold_neither_the_pool_nor_a_key() {
    let cluster = Cluster::new().await;
    let deployment = Deployment::on(cluster.url()).await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (via, target) = (listener.local_addr().unwrap(), address(&cluster));
    let vanish = watch::Sender::new(());
    let vanished = vanish.clone();
    let _relaying = AbortOnDropHandle::new(tokio::spawn(async move {
        let mut relays = JoinSet::new();
        while let Ok((client, _)) = listener.accept().await {
            relays.spawn(relay(client, target, vanished.subscribe()));
        }
    }));
    let server = serve_via(&deployment, via, &["--pool-size", "1"]).await;
    server.api().stock("tea", 100, 10).await;

    vanish.send_replace(());
    server.client().create_order(basket(&[("tea", 1)])).await.unwrap();
    assert_eq!(deployment.count("onceward.orders").await, 1);
}

/// Once the host has vanished, the client's side stays open and hears nothing more.
async fn relay(mut client: TcpStream, target: SocketAddr, mut vanished: watch::Receiver<()>) {
    let mut server = TcpStream::connect(target).await.unwrap();
    tokio::select! {
        biased;
        _ = vanished.changed() => drop(server),
        _ = copy_bidirectional(&mut client, &mut server) => return,
    }
    std::future::pending().await
}

#[tokio::test]
async fn a_url_with_several_hosts_is_refused_without_showing_its_password() {
    for hosts in ["127.0.0.1:1,127.0.0.1:2", "127.0.0.1,127.0.0.1"] {
        let url = format!("postgres://app:hunter2@{hosts}/shop");
        let said = run(command().args(["client", "list", "--database-url", &url])).await.failure();
        assert!(said.contains("with one host") && !said.contains("hunter2"), "{said}");
    }
}
