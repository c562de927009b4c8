//! A write takes effect once, whatever happens to its copies, its caller or its server.

use std::{collections::HashSet, time::Duration};

use futures_util::future::join_all;
use onceward::auth::Scope;
use onceward_api::v1::*;
use onceward_client::Client;
use prost::Message;
use tonic::Code;

use crate::harness::*;

const CREATE_ORDER: &str = "OrderService/CreateOrder";

async fn shop() -> (Deployment, Server) {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    server.api().stock("mug", 900, 1000).await;
    (deployment, server)
}

async fn assert_orders(deployment: &Deployment, server: &Server, count: i64) {
    assert_eq!(deployment.count("onceward.orders").await, count);
    assert_eq!(server.api().levels("mug").await, (1000 - count, count));
}

#[tokio::test]
async fn two_hundred_copies_over_two_servers_make_one_order_and_get_the_same_bytes() {
    let (deployment, first) = shop().await;
    let second = deployment.serve().await;
    let (apis, request) = ([first.api(), second.api()], basket(&[("mug", 1)]).encode_to_vec());

    let send = async |api: &Api| loop {
        let answer = api.raw(CREATE_ORDER, &[("idempotency-key", "k")], &request).await;
        if answer.status().reason() != "REQUEST_IN_PROGRESS" {
            break answer;
        }
    };
    let mut answers = join_all(apis.iter().cycle().take(200).map(send)).await;

    let replays =
        answers.iter_mut().filter_map(|answer| answer.headers.remove("idempotent-replayed"));
    assert_eq!(replays.count(), 199);
    assert_eq!(answers[0].status().code(), Code::Ok);
    assert!(!answers[0].headers.contains_key("content-length"));
    assert!(answers.iter().all(|answer| *answer == answers[0]));
    assert_orders(&deployment, &first, 1).await;
}

#[tokio::test]
async fn two_clients_with_one_key_never_see_each_others_result() {
    let (deployment, server) = shop().await;
    let other = Api::new(&server.url, &deployment.add_client("other", &[Scope::OrdersWrite]).await);
    let order = async |api: &Api| {
        api.shop().create_order(keyed("k", basket(&[("mug", 1)]))).await.unwrap().into_inner()
    };

    let (mine, theirs) = (order(&server.api()).await, order(&other).await);

    assert_ne!(mine.id, theirs.id);
    assert_eq!((order(&server.api()).await, order(&other).await), (mine, theirs));
    assert_orders(&deployment, &server, 2).await;
}

#[tokio::test]
async fn a_key_is_refused_for_another_body_or_another_method() {
    let (deployment, server) = shop().await;
    let mut shop = server.api().shop();
    let order = shop.create_order(keyed("k", basket(&[("mug", 1)]))).await.unwrap().into_inner();
    let changed = shop.create_order(keyed("k", basket(&[("mug", 2)]))).await;
    assert_eq!(changed.reason(), "IDEMPOTENCY_KEY_REUSED");
    assert_orders(&deployment, &server, 1).await;

    // These two requests have the same bytes.
    let order_id = order.id;
    shop.cancel_order(keyed("c", CancelOrderRequest { order_id: order_id.clone() })).await.unwrap();
    let other_method =
        shop.fulfill_order(keyed("c", FulfillOrderRequest { order_id, tracking: None })).await;
    assert_eq!(other_method.reason(), "IDEMPOTENCY_KEY_REUSED");
}

#[tokio::test]
async fn a_write_without_a_key_is_refused_and_a_read_ignores_one() {
    let (deployment, server) = shop().await;
    let answer = server.api().raw(CREATE_ORDER, &[], &basket(&[("mug", 1)]).encode_to_vec()).await;
    assert_eq!(answer.status().reason(), "IDEMPOTENCY_KEY_MISSING");
    assert!(answer.body.is_empty() && answer.trailers.is_empty(), "it is Trailers-Only");

    let read = server.api().raw("OrderService/ListOrders", &[("idempotency-key", "")], &[]).await;
    assert_eq!(read.status().code(), Code::Ok);
    assert_orders(&deployment, &server, 0).await;
}

#[tokio::test]
async fn a_response_lost_after_the_commit_is_replayed() {
    let (deployment, server) = shop().await;
    let proxy = Proxy::to(server.address).await;
    proxy.lose_next(Direction::ToClient, "The mug");

    let client = Client::new(proxy.url(), &deployment.token).unwrap();
    let order = client.create_order(basket(&[("mug", 1)])).await.unwrap();

    assert!(order.replayed);
    assert_orders(&deployment, &server, 1).await;
}

#[tokio::test]
async fn a_caller_who_hangs_up_at_any_point_gets_one_order_by_retrying() {
    let (deployment, server) = shop().await;
    let (api, client) = (server.api(), server.client());
    // Each lock stops the first attempt at another step: the claim, the work, the last write.
    let steps = ["onceward_idempotency.keys", "onceward.products", "onceward.outbox"];
    for table in steps {
        let lock = deployment.hold(&format!("LOCK {table} IN EXCLUSIVE MODE")).await;
        let mut shop = api.shop();
        tokio::select! {
            answer = shop.create_order(keyed(table, basket(&[("mug", 1)]))) => panic!("{answer:?}"),
            () = deployment.until_blocked(1) => {}
        }
        lock.rollback().await.unwrap();
        client.create_order(basket(&[("mug", 1)])).key(table).await.unwrap();
    }
    // And at moments that no lock can reach.
    for polls in 0..30 {
        let (key, mut shop) = (format!("after-{polls}"), api.shop());
        tokio::select! {
            _ = shop.create_order(keyed(&key, basket(&[("mug", 1)]))) => {}
            () = tokio::time::sleep(Duration::from_micros(300) * polls) => {}
        }
        client.create_order(basket(&[("mug", 1)])).key(&key).await.unwrap();
    }
    assert_orders(&deployment, &server, 33).await;
}

#[tokio::test]
async fn a_server_killed_after_inserting_the_order_leaves_one_order_after_a_retry() {
    let (deployment, mut server) = shop().await;
    // The trigger runs once the key is claimed, the stock has moved and the order is inserted.
    let lock = deployment.hold_writes("AFTER INSERT ON orders").await;
    let client = server.client();
    let placing = tokio::spawn(async move { client.create_order(basket(&[("mug", 1)])).await });
    deployment.until_blocked(1).await;
    let written = "(SELECT pg_relation_size('onceward.orders') AS bytes) AS orders WHERE bytes > 0";
    assert_eq!(deployment.count(written).await, 1, "the order's row is in its table");

    server.kill().await;
    lock.rollback().await.unwrap();
    let ours =
        "pg_stat_activity WHERE datname = current_database() AND application_name = 'onceward'";
    eventually("its sessions end", async || deployment.count(ours).await == 0).await;
    // A statement outside a transaction block commits even so. Either way, all or nothing is left.
    let committed = deployment.count("onceward.orders").await == 1;
    server.restart().await;

    assert_eq!(placing.await.unwrap().unwrap().replayed, committed);
    assert_orders(&deployment, &server, 1).await;
}

#[tokio::test]
async fn five_hundred_buyers_of_a_hundred_items_get_a_hundred_and_the_rest_stay_refused() {
    let (deployment, first) = shop().await;
    let second = deployment.serve().await;
    first.api().stock("rare", 100, 100).await;
    let clients = [first.client(), second.client()];
    let buy_all = || {
        let buy = async |buyer: usize| {
            let order = clients[buyer % 2].create_order(basket(&[("rare", 1)]));
            let order = order.key(format!("buyer-{buyer}")).await;
            order.map(|order| order.id.clone()).map_err(|error| error.status().reason())
        };
        join_all((0..500).map(buy))
    };

    let outcomes = buy_all().await;
    assert_eq!(outcomes.iter().flatten().collect::<HashSet<_>>().len(), 100);
    assert_eq!(outcomes.iter().filter(|o| **o == Err("OUT_OF_STOCK".into())).count(), 400);

    first.api().stock("rare", 100, 1000).await;
    assert_eq!(buy_all().await, outcomes);
    assert_eq!(first.api().levels("rare").await, (1000, 100));
}

#[tokio::test]
async fn members_that_are_invalid_refused_failing_or_twins_do_not_disturb_a_group() {
    let (deployment, server) = shop().await;
    deployment.execute("ALTER TABLE onceward.orders ADD CHECK (customer_id <> 'poison')").await;
    let poison = CreateOrderRequest { customer_id: "poison".into(), ..basket(&[("mug", 1)]) };
    let mut requests = vec![
        ("invalid".to_owned(), basket(&[("mug", 0)])),
        ("refused".to_owned(), basket(&[("mug", 5000)])),
        ("failing".to_owned(), poison),
        ("twin".to_owned(), basket(&[("mug", 1)])),
        ("twin".to_owned(), basket(&[("mug", 1)])),
    ];
    requests.extend((0..40).map(|n| (format!("plain-{n}"), basket(&[("mug", 1)]))));

    // While the first groups wait for the lock, the rest gather.
    let lock = deployment.hold("SELECT FROM onceward.products FOR UPDATE").await;
    let api = server.api();
    let send =
        async |(key, request): (String, _)| api.shop().create_order(keyed(&key, request)).await;
    let release = async {
        deployment.until_blocked(1).await;
        lock.rollback().await.unwrap();
    };
    let (answers, ()) = tokio::join!(join_all(requests.into_iter().rev().map(send)), release);

    let [plain @ .., twin, other_twin, failing, refused, invalid] = &answers[..] else { panic!() };
    assert_eq!(invalid.field(), "lines[0].quantity");
    assert_eq!(refused.reason(), "OUT_OF_STOCK");
    assert_eq!(failing.reason(), "INTERNAL");
    assert!(!failing.status().message().contains("constraint"), "no SQL reaches a caller");
    assert_eq!(twin.as_ref().unwrap().get_ref(), other_twin.as_ref().unwrap().get_ref());
    assert!(plain.iter().all(Result::is_ok));
    assert_orders(&deployment, &server, 41).await;

    // What was not recorded leaves its key usable.
    for key in ["invalid", "failing"] {
        api.shop().create_order(keyed(key, basket(&[("mug", 1)]))).await.unwrap();
    }
}

#[tokio::test]
async fn a_key_is_free_again_after_its_retention() {
    let deployment = Deployment::new().await;
    let server = deployment.serve_with(&["--key-retention", "300ms"]).await;
    server.api().stock("mug", 900, 1000).await;
    server.client().create_order(basket(&[("mug", 1)])).key("k").await.unwrap();

    eventually("keys expire", async || deployment.count("onceward_idempotency.keys").await == 0)
        .await;

    assert!(!server.client().create_order(basket(&[("mug", 1)])).key("k").await.unwrap().replayed);
    assert_orders(&deployment, &server, 2).await;
}
