//! A commit that is still waiting for the standby becomes visible when the primary restarts. If a
//! replay acknowledged it then, a promotion would lose an acknowledged write.

use std::time::{Duration, SystemTime};

use futures_util::future::{join_all, select_all};
use onceward_api::v1::*;
use tokio::time::{sleep, timeout};
use tonic::{Code, Response, Status};

use super::{facts::rows, pair::Pair};
use crate::harness::{Api, Deployment, PATIENCE, Proxy, eventually, keyed, published, usd};

/// Each way to learn a stored outcome. Each has a write of its own, under its name as the key.
const WAYS: [&str; 5] = ["alone", "grouped", "announced", "get", "settle"];

#[tokio::test]
async fn an_outcome_that_the_standby_lacks_is_never_acknowledged() {
    let mut pair = Pair::new().await;
    let proxy = Proxy::to(pair.address()).await;
    let deployment = Deployment::on(&pair.url_through(&proxy)).await;
    // Without its row the indexer writes nothing, so only calls wait for the standby.
    deployment.execute("DELETE FROM post_indexer").await;
    let server = deployment.serve().await;
    let api = server.api();

    pair.standby.stop().await;
    tokio::select! {
        (answer, ..) = select_all(WAYS.map(|way| Box::pin(write(&api, way, false)))) => {
            panic!("a write got {answer:?} with no standby")
        }
        () = until_waiting_for_standby(&pair) => {}
    }
    pair.primary.crash().await;
    pair.primary.start().await;
    assert_eq!(count(&pair, "SELECT count(*) FROM onceward_idempotency.keys").await, WAYS.len());

    let mut asking = WAYS.map(|way| Box::pin(insist(&api, way)));
    tokio::select! {
        (answer, way, _) = select_all(&mut asking) => {
            panic!("{} got {answer:?}, which the standby does not have", WAYS[way])
        }
        () = until_waiting_for_standby(&pair) => {}
    }
    pair.fail_over().await;
    assert_eq!(count(&pair, "SELECT count(*) FROM onceward_idempotency.keys").await, 0);

    proxy.retarget(pair.address());
    let answers = timeout(PATIENCE, join_all(asking)).await.unwrap();
    assert_eq!(answers, ["executed", "executed", "executed", "NotFound", "Void"]);
}

async fn write(api: &Api, way: &str, announced: bool) -> Result<String, Status> {
    fn fate<T>(response: Response<T>) -> String {
        let is_replay = response.metadata().contains_key("idempotent-replayed");
        if is_replay { "replayed" } else { "executed" }.into()
    }
    if way == "grouped" {
        let request = keyed(way, CreatePostRequest { post: Some(published(way)) });
        return api.blog().create_post(request).await.map(fate);
    }
    let product =
        Product { sku: way.into(), name: way.into(), price: usd(1), ..Product::default() };
    let mut request =
        keyed(way, UpsertProductRequest { product: Some(product), update_mask: None });
    if announced {
        request.metadata_mut().insert("grpc-previous-rpc-attempts", 1.into());
    }
    api.shop().upsert_product(request).await.map(fate)
}

/// Asks until the database is there to answer.
async fn insist(api: &Api, way: &str) -> String {
    let state = |key: Response<Key>| format!("{:?}", key.get_ref().state());
    for _ in 0..PATIENCE.as_millis() / 50 {
        let key = way.to_owned();
        let answer = match way {
            "get" => api.keys().get_key(GetKeyRequest { key }).await.map(state),
            "settle" => {
                let first_sent_time = Some((SystemTime::now() - 10 * PATIENCE).into());
                api.keys().settle_key(SettleKeyRequest { key, first_sent_time }).await.map(state)
            }
            _ => write(api, way, way == "announced").await,
        };
        match answer {
            Ok(answer) => return answer,
            Err(status) if status.code() != Code::Unavailable => {
                return format!("{:?}", status.code());
            }
            Err(_) => sleep(Duration::from_millis(50)).await,
        }
    }
    panic!("{way} never got an answer")
}

async fn until_waiting_for_standby(pair: &Pair) {
    let waiting = "SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'SyncRep'";
    let all_wait = async || count(pair, waiting).await >= WAYS.len();
    eventually("every call waits for the standby", all_wait).await;
}

async fn count(pair: &Pair, sql: &'static str) -> usize {
    rows::<(i64,)>(&mut pair.connect().await, sql).await[0].0 as usize
}
