//! The life of a token.

use std::time::Duration;

use onceward_api::v1::*;
use prost::Message;
use sha2::{Digest, Sha256};
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tonic::{Code, Status};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use crate::{
    harness::*,
    operations::{LongStream, upload::held_back},
};

/// No call that starts later than this after a revocation is admitted, however busy the machine.
const REVOKED_WITHIN: Duration = Duration::from_secs(5);

async fn read(api: &Api) -> Status {
    api.raw("BlogService/ListPosts", &[], &[]).await.status()
}

#[tokio::test]
async fn a_new_token_works_at_once_and_only_its_hash_is_stored() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    assert_eq!(read(&server.api()).await.code(), Code::Ok);
    let token = deployment.run(&["client", "add", "site", "--scope", "blog.read"]).await.success();
    let token = token.trim();
    assert_eq!(read(&Api::new(&server.url, token)).await.code(), Code::Ok);

    let hash = hex::encode(Sha256::digest(token));
    let holding = |text| format!("onceward.clients WHERE strpos(clients::text, '{text}') > 0");
    assert_eq!(deployment.count(&holding(&hash[..])).await, 1);
    assert_eq!(deployment.count(&holding(token.trim_start_matches("onceward_"))).await, 0);
    assert_eq!(read(&Api::new(&server.url, &hash)).await.code(), Code::Unauthenticated);
}

#[tokio::test]
async fn rotation_keeps_a_clients_keys_and_a_new_client_of_the_same_name_has_its_own() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    server.api().stock("tea", 100, 10).await;
    let order = async |token: &str| {
        let mut shop = Api::new(&server.url, token.trim()).shop();
        shop.create_order(keyed("once", basket(&[("tea", 1)])))
            .await
            .map(|order| order.into_inner().id)
    };
    let first = order(&deployment.token).await.unwrap();

    let rotated = deployment.run(&["client", "rotate", "test"]).await.success();
    assert_eq!(order(&rotated).await.unwrap(), first);
    assert_eq!(order(&deployment.token).await.reason(), "UNAUTHENTICATED");

    deployment.run(&["client", "revoke", "test"]).await.success();
    let namesake = deployment.run(&["client", "add", "test", "--scope", "all"]).await.success();
    assert_ne!(order(&namesake).await.unwrap(), first);
}

#[tokio::test]
async fn revocation_reaches_busy_and_idle_replicas_a_running_stream_and_a_slow_upload() {
    let deployment = Deployment::new().await;
    let (busy, idle) = tokio::join!(deployment.serve(), deployment.serve());
    assert_eq!(read(&idle.api()).await.code(), Code::Ok);
    let stream = LongStream::open(&deployment, &busy.api()).await;

    let (api, release) = (busy.api(), CancellationToken::new());
    let message = ListPostsRequest { page_size: 1, ..Default::default() }.encode_to_vec();
    let (channel, token) = (api.channel.clone(), deployment.token.clone());
    let upload = held_back(channel, token, "BlogService/ListPosts", message, release.clone());
    let (upload, ()) = tokio::join!(upload, async {
        HealthClient::new(api.channel.clone()).check(HealthCheckRequest::default()).await.unwrap();
        deployment.run(&["client", "revoke", "test"]).await.success();
        let is_refused = async || read(&api).await.code() == Code::Unauthenticated;
        tokio::join!(sleep(REVOKED_WITHIN), eventually("the busy replica refuses", is_refused));
        release.cancel();
    });
    for status in [upload, read(&idle.api()).await, stream.failure().await] {
        assert_eq!(status.reason(), "UNAUTHENTICATED");
    }
}

#[tokio::test]
async fn a_replica_that_cannot_read_the_clients_stops_admitting_them() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let api = server.api();
    assert_eq!(read(&api).await.code(), Code::Ok);

    deployment.execute("ALTER TABLE onceward.clients RENAME TO unreadable").await;
    eventually("the old copy lapses", async || read(&api).await.code() != Code::Ok).await;
    deployment.execute("ALTER TABLE onceward.unreadable RENAME TO clients").await;
    assert_eq!(read(&api).await.code(), Code::Ok);
}

#[tokio::test]
async fn an_old_token_works_until_its_grace_ends_or_a_rotation_has_none() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let works =
        async |token: &str| read(&Api::new(&server.url, token.trim())).await.code() == Code::Ok;
    let rotate = async |flags: &[&str]| {
        let token =
            deployment.run(&[&["client", "rotate", "test"], flags].concat()).await.success();
        // An unknown token makes the server read the table again.
        assert!(works(&token).await);
        token
    };
    let first = &deployment.token;

    let second = rotate(&["--grace", "1h"]).await;
    let third = rotate(&["--grace", "1ms"]).await;
    assert!(works(first).await && !works(&second).await);
    assert!(deployment.run(&["client", "list"]).await.success().contains("old token until"));

    let fourth = rotate(&[]).await;
    assert!(!works(first).await && !works(&third).await);

    rotate(&["--grace", "1h"]).await;
    // This is how 0.1.0 rotates.
    deployment.execute("UPDATE onceward.clients SET token_hash = sha256('by 0.1.0')").await;
    assert!(works("by 0.1.0").await && !works(&fourth).await);
    let last = rotate(&["--grace", "1h"]).await;
    assert!(works("by 0.1.0").await && !works(&fourth).await);

    deployment.run(&["client", "revoke", "test"]).await.success();
    assert!(!works("unknown").await && !works("by 0.1.0").await && !works(&last).await);
}

#[tokio::test]
async fn new_scopes_replace_the_old_ones_and_reach_a_running_stream() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let api = server.api();
    let stream = LongStream::open(&deployment, &api).await;

    deployment.run(&["client", "scopes", "test", "--scope", "orders.read"]).await.success();

    eventually("it takes effect", async || read(&api).await.code() == Code::PermissionDenied).await;
    assert_eq!(stream.failure().await.reason(), "SCOPES_CHANGED");
    api.shop().list_orders(ListOrdersRequest::default()).await.unwrap();
    let mistyped = deployment.run(&["client", "scopes", "tset", "--scope", "all"]).await;
    assert!(mistyped.failure().contains("tset"));
}
