//! KeyService: after giving up, a caller can learn what became of its write.

use std::time::{Duration, SystemTime};

use futures_util::future::join_all;
use onceward::auth::Scope;
use onceward_api::v1::*;
use tonic::Status;

use crate::harness::*;

async fn get(api: &Api, key: &str) -> Result<Key, Status> {
    Ok(api.keys().get_key(GetKeyRequest { key: key.into() }).await?.into_inner())
}

async fn settle(api: &Api, key: &str, first_sent: SystemTime) -> Result<Key, Status> {
    let request = SettleKeyRequest { key: key.into(), first_sent_time: Some(first_sent.into()) };
    Ok(api.keys().settle_key(request).await?.into_inner())
}

#[tokio::test]
async fn a_finished_key_shows_its_response_or_its_refusal_to_its_owner_alone() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let api = server.api();
    api.stock("mug", 900, 1).await;
    let order = api.shop().create_order(keyed("won", basket(&[("mug", 1)]))).await.unwrap();
    let refusal = api.shop().create_order(keyed("lost", basket(&[("mug", 1)]))).await.unwrap_err();

    let won = get(&api, "won").await.unwrap();
    assert_eq!(
        (won.state(), &*won.method),
        (KeyState::Finished, "/onceward.v1.OrderService/CreateOrder")
    );
    assert_eq!(won.response.as_ref().unwrap().to_msg::<Order>().unwrap(), order.into_inner());
    assert_eq!(settle(&api, "won", SystemTime::now()).await.unwrap(), won);

    let lost = get(&api, "lost").await.unwrap();
    let status = lost.status.unwrap();
    assert_eq!((status.code, &*status.message), (refusal.code().into(), refusal.message()));
    assert_eq!(status.details[0].type_url, "type.googleapis.com/google.rpc.ErrorInfo");
    assert_eq!(lost.response, None);

    let other = Api::new(&server.url, &deployment.add_client("other", &[Scope::All]).await);
    assert_eq!(get(&other, "won").await.reason(), "NOT_FOUND");
}

#[tokio::test]
async fn seeing_a_key_needs_the_scope_of_its_method() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let api = server.api();
    api.blog()
        .create_post(keyed("k", CreatePostRequest { post: Some(published("a")) }))
        .await
        .unwrap();

    deployment.execute("UPDATE onceward.clients SET scopes = '{blog.read}'").await;

    eventually("the scope is missed", async || get(&api, "k").await.is_err()).await;
    assert_eq!(get(&api, "k").await.fact("scope"), "blog.write");
}

#[tokio::test]
async fn a_settled_key_is_void_for_a_delayed_request() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let api = server.api();
    api.stock("mug", 900, 1).await;
    assert_eq!(get(&api, "k").await.reason(), "NOT_FOUND");

    assert_eq!(settle(&api, "k", SystemTime::now()).await.unwrap().state(), KeyState::Void);

    let delayed = api.shop().create_order(keyed("k", basket(&[("mug", 1)]))).await;
    assert_eq!(delayed.reason(), "IDEMPOTENCY_KEY_VOID");
    assert_eq!(get(&api, "k").await.unwrap().state(), KeyState::Void);
    assert_eq!(api.levels("mug").await, (1, 0));
}

#[tokio::test]
async fn a_key_that_may_have_expired_is_not_called_void() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let (api, day) = (server.api(), Duration::from_secs(24 * 3600));

    assert_eq!(settle(&api, "k", SystemTime::now() - 8 * day).await.reason(), "KEY_TOO_OLD");
    assert_eq!(settle(&api, "k", SystemTime::now() + day).await.field(), "first_sent_time");
    let timeless = SettleKeyRequest { key: "k".into(), first_sent_time: None };
    assert_eq!(api.keys().settle_key(timeless).await.field(), "first_sent_time");
    assert_eq!(get(&api, "k").await.reason(), "NOT_FOUND");
}

#[tokio::test]
async fn settling_a_key_in_a_race_with_its_request_agrees_with_what_happened() {
    let deployment = Deployment::new().await;
    let (first, second) = (deployment.serve().await, deployment.serve().await);
    let (writer, settler) = (first.api(), second.api());
    writer.stock("mug", 900, 1000).await;

    let race = async |round: u64| {
        let (key, mut shop) = (format!("k{round}"), writer.shop());
        let settling = async {
            tokio::time::sleep(Duration::from_millis(round)).await;
            loop {
                match settle(&settler, &key, SystemTime::now()).await.unwrap().state() {
                    KeyState::Running => continue,
                    state => break state,
                }
            }
        };
        let (order, state) =
            tokio::join!(shop.create_order(keyed(&key, basket(&[("mug", 1)]))), settling);
        assert_eq!(order.is_ok(), state == KeyState::Finished, "{order:?} and {state:?}");
        order.is_ok()
    };
    let placed = join_all((0..100).map(race)).await.into_iter().filter(|&placed| placed).count();

    assert_eq!(deployment.count("onceward.orders").await, placed as i64);
}
