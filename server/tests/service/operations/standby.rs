//! Reads on a real streaming standby.

use futures_util::TryStreamExt;
use onceward::auth::Scope;
use onceward_api::v1::{get_post_request::By, *};
use onceward_postgres::testing::Cluster;
use sqlx::{Connection, Executor, PgConnection};

use crate::harness::*;

const IN_USE: &str = "public listings use the standby";

async fn listed(api: &Api) -> usize {
    api.blog().list_posts(ListPostsRequest::default()).await.unwrap().get_ref().posts.len()
}

async fn serve(deployment: &Deployment, standby: &str, max_lag: &str) -> Server {
    deployment.serve_with(&["--read-database-url", standby, "--max-standby-lag", max_lag]).await
}

/// With replay paused, a read shows where it ran: only the primary has what is written afterwards.
#[tokio::test]
async fn only_public_listings_use_the_standby_and_only_while_it_is_up_and_close_behind() {
    let primary = Cluster::new().await;
    let deployment = Deployment::on(primary.url()).await;
    let standby = primary.standby().await;
    let (tolerant, strict) = tokio::join!(
        serve(&deployment, standby.url(), "1h"),
        serve(&deployment, standby.url(), "500ms"),
    );
    for server in [&tolerant, &strict] {
        eventually("the standby is used", async || server.log().contains(IN_USE)).await;
    }
    let mut control = PgConnection::connect(standby.url()).await.unwrap();
    control.execute("SELECT pg_wal_replay_pause()").await.unwrap();
    let is_paused = "SELECT pg_get_wal_replay_pause_state() = 'paused'";
    eventually("replay is paused", async || {
        sqlx::query_scalar(is_paused).fetch_one(&mut control).await.unwrap()
    })
    .await;

    let token = deployment.add_client("site", &[Scope::BlogRead, Scope::OrdersRead]).await;
    let (editor, reader) = (tolerant.api(), Api::new(&tolerant.url, &token));
    let post = editor.create(published("fresh")).await;
    editor.stock("tea", 100, 1).await;
    let order = editor.place(&[("tea", 1)]).await;

    assert_eq!(listed(&reader).await, 0);
    let stream = reader.blog().stream_posts(StreamPostsRequest::default()).await.unwrap();
    assert_eq!(stream.into_inner().try_collect::<Vec<_>>().await.unwrap(), []);
    assert_eq!(listed(&editor).await, 1);
    let by_id = GetPostRequest { by: Some(By::Id(post.id)), ..Default::default() };
    reader.blog().get_post(by_id).await.unwrap();
    let orders = reader.shop().list_orders(ListOrdersRequest::default()).await.unwrap();
    assert_eq!(orders.into_inner().orders, [order]);
    assert_eq!(reader.levels("tea").await, (0, 1));

    let demanding = Api::new(&strict.url, &token);
    eventually("lag sends listings to the primary", async || listed(&demanding).await == 1).await;
    assert_eq!(listed(&reader).await, 0);

    standby.crash().await;
    assert_eq!(listed(&reader).await, 1);
    eventually("the loss is noticed", async || {
        let log = tolerant.log();
        log.rfind("listings use the primary") > log.rfind(IN_USE)
    })
    .await;
    standby.start().await;
    eventually("it is used again", async || tolerant.log().matches(IN_USE).count() > 1).await;
    assert_eq!(listed(&reader).await, 1);
}

#[tokio::test]
async fn a_read_database_that_is_no_standby_is_not_used() {
    let (deployment, unrelated) = tokio::join!(Deployment::new(), Deployment::new());
    let server = serve(&deployment, &unrelated.url, "1h").await;
    eventually("it says so", async || server.log().contains("is no standby")).await;
    server.api().create(published("ours")).await;
    let token = deployment.add_client("site", &[Scope::BlogRead]).await;
    assert_eq!(listed(&Api::new(&server.url, &token)).await, 1);
}
