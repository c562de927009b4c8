//! A call gets through what may pass, and takes effect once.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use futures_util::future::try_join_all;
use onceward_client::v1::*;

use super::{LOCK_MUGS, Shop};
use crate::harness::{Direction, basket, eventually};

#[tokio::test]
async fn each_call_gets_a_key_of_its_own_unless_it_is_given_one() {
    let shop = Shop::open().await;
    let order = || shop.client().create_order(basket(&[("mug", 1)]));
    let (first, second) = (order().await.unwrap(), order().await.unwrap());
    assert_ne!(first.id, second.id);
    assert!(!first.replayed && !second.replayed);

    let again = order().key(&first.key).await.unwrap();
    assert!(again.replayed);
    assert_eq!(again.message, first.message);
    assert_eq!(shop.orders().await, 2);
}

#[tokio::test]
async fn a_lost_response_is_replayed() {
    let shop = Shop::open().await;
    shop.proxy.lose_next(Direction::ToClient, "The mug");
    let order = shop.client().create_order(basket(&[("mug", 1)])).await.unwrap();
    assert!(order.replayed);
    assert_eq!(shop.orders().await, 1);
}

#[tokio::test]
async fn a_lost_request_is_sent_again() {
    let shop = Shop::open().await;
    shop.proxy.lose_next(Direction::ToServer, "mug");
    let order = shop.client().create_order(basket(&[("mug", 1)])).await.unwrap();
    assert!(!order.replayed);
    assert_eq!(shop.orders().await, 1);
}

#[tokio::test]
async fn a_read_is_retried_too() {
    let shop = Shop::open().await;
    shop.proxy.lose_next(Direction::ToClient, "The mug");
    let mug = shop.client().get_product(GetProductRequest { sku: "mug".into() }).await.unwrap();
    assert_eq!(mug.available, 1000);
}

/// Counts the orders of mugs that pass the proxy.
fn count_attempts(shop: &Shop) -> Arc<AtomicUsize> {
    let attempts = Arc::new(AtomicUsize::new(0));
    let counter = attempts.clone();
    shop.proxy.filter(move |direction, chunk| {
        if direction == Direction::ToServer {
            counter.fetch_add(chunk.windows(4).filter(|part| part == b"\x03mug").count(), SeqCst);
        }
        true
    });
    attempts
}

#[tokio::test]
async fn attempts_that_time_out_make_one_order() {
    let shop = Shop::open().await;
    let attempts = count_attempts(&shop);
    let client = shop.builder().attempt_timeout(Duration::from_millis(300)).build().unwrap();
    let lock = shop.deployment.hold(LOCK_MUGS).await;
    let order = tokio::spawn(client.create_order(basket(&[("mug", 1)])).into_future());
    eventually("two attempts have timed out", async || attempts.load(SeqCst) >= 3).await;
    lock.rollback().await.unwrap();

    order.await.unwrap().unwrap();
    assert_eq!(shop.server.api().levels("mug").await, (999, 1));
}

#[tokio::test]
async fn a_request_in_progress_is_waited_for() {
    let shop = Shop::open().await;
    let attempts = count_attempts(&shop);
    let lock = shop.deployment.hold(LOCK_MUGS).await;
    let send = |client: onceward_client::Client| {
        tokio::spawn(client.create_order(basket(&[("mug", 1)])).key("twin").into_future())
    };
    let first = send(shop.server.client());
    shop.deployment.until_blocked(1).await;
    let second = send(shop.client());
    eventually("the twin was told to retry", async || attempts.load(SeqCst) >= 2).await;
    lock.rollback().await.unwrap();

    let (first, second) = (first.await.unwrap().unwrap(), second.await.unwrap().unwrap());
    assert_eq!(first.message, second.message);
    assert!(first.replayed || second.replayed);
    assert_eq!(shop.orders().await, 1);
}

/// Behind a proxy the calls cannot even tell that the server is down: each attempt is in doubt.
#[tokio::test]
async fn many_more_calls_than_the_retry_budget_wait_out_a_restart() {
    let mut shop = Shop::open().await;
    let clients = [shop.client(), shop.server.client()];
    let lock = shop.deployment.hold(LOCK_MUGS).await;
    let calls: Vec<_> = (clients.iter().cycle().take(600))
        .map(|client| tokio::spawn(client.create_order(basket(&[("mug", 1)])).into_future()))
        .collect();
    shop.deployment.until_blocked(1).await;
    shop.server.kill().await;
    lock.rollback().await.unwrap();
    shop.server.restart().await;

    for order in try_join_all(calls).await.unwrap() {
        order.unwrap();
    }
    assert_eq!(shop.orders().await, 600);
}
