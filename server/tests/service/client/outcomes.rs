//! What a caller is told when a write does not succeed, and what it can do then.

use std::time::Duration;

use onceward_client::{Client, Code, Error, v1::*};
use tokio::net::TcpSocket;

use super::Shop;
use crate::harness::{Direction, basket, eventually};

const SHORT: Duration = Duration::from_secs(1);

#[tokio::test]
async fn a_recorded_refusal_is_final_even_after_a_lost_attempt() {
    let shop = Shop::open().await;
    shop.proxy.lose_next(Direction::ToServer, "mug");
    let order = || shop.client().create_order(basket(&[("mug", 1001)])).key("too-many");
    let error = order().await.unwrap_err();
    assert_eq!((error.code(), error.reason()), (Code::FailedPrecondition, Some("OUT_OF_STOCK")));
    assert_eq!((error.metadata("sku"), error.key()), (Some("mug"), Some("too-many")));
    assert!(!error.outcome_unknown() && !error.replayed() && !error.took_effect());
    assert!(order().await.unwrap_err().replayed());
}

#[tokio::test]
async fn a_repeat_whose_answer_was_erased_says_that_it_took_effect() {
    let shop = Shop::open().await;
    let order = || shop.client().create_order(basket(&[("mug", 1)])).key("order");
    let customer_id = order().await.unwrap().message.customer_id;
    shop.client().erase_customer(EraseCustomerRequest { customer_id }).await.unwrap();

    let error = order().await.unwrap_err();
    assert!(error.took_effect() && !error.outcome_unknown(), "{error}");
    assert_eq!(shop.orders().await, 1);
}

#[tokio::test]
async fn a_bad_token_after_a_lost_attempt_leaves_the_outcome_unknown() {
    let shop = Shop::open().await;
    let order =
        || shop.builder().token("wrong").build().unwrap().create_order(basket(&[("mug", 1)]));
    let error = order().await.unwrap_err();
    assert_eq!((error.code(), error.outcome_unknown()), (Code::Unauthenticated, false));

    shop.proxy.lose_next(Direction::ToServer, "mug");
    let error = order().await.unwrap_err();
    assert_eq!((error.code(), error.outcome_unknown()), (Code::Unauthenticated, true));
}

/// Orders a mug while the proxy loses everything that contains `marker`.
async fn give_up(shop: &Shop, direction: Direction, marker: &'static [u8]) -> Error {
    shop.proxy.filter(move |going, chunk| {
        going != direction || !chunk.windows(marker.len()).any(|part| part == marker)
    });
    let client = shop.client().with_deadline(SHORT);
    let error = client.create_order(basket(&[("mug", 1)])).await.unwrap_err();
    assert!(error.outcome_unknown());
    assert!(error.to_string().contains(error.key().unwrap()), "{error}");
    error
}

#[tokio::test]
async fn settling_finds_the_order_whose_answers_were_all_lost() {
    let shop = Shop::open().await;
    // On a busy machine, no attempt may reach the server before so short a deadline.
    let mut error = give_up(&shop, Direction::ToClient, b"The mug").await;
    eventually("an order is placed", async || {
        let client = shop.server.client();
        let key = client.settle_key(error.key().unwrap(), error.first_sent_time()).await.unwrap();
        if key.state() == KeyState::Void {
            error = give_up(&shop, Direction::ToClient, b"The mug").await;
        }
        key.state() == KeyState::Finished
    })
    .await;

    let key = shop.server.client().get_key(error.key().unwrap()).await.unwrap();
    let order: Order = key.response.unwrap().to_msg().unwrap();
    assert_eq!(shop.server.api().order(&order.id).await, order);
    assert_eq!(shop.orders().await, 1);
}

#[tokio::test]
async fn settling_voids_the_key_whose_requests_were_all_lost() {
    let shop = Shop::open().await;
    let error = give_up(&shop, Direction::ToServer, b"mug").await;
    let (client, key) = (shop.server.client(), error.key().unwrap());
    assert_eq!(client.get_key(key).await.unwrap_err().code(), Code::NotFound);
    let settled = client.settle_key(key, error.first_sent_time()).await.unwrap();
    assert_eq!(settled.state(), KeyState::Void);

    let late = client.create_order(basket(&[("mug", 1)])).key(key).await.unwrap_err();
    assert_eq!((late.reason(), late.outcome_unknown()), (Some("IDEMPOTENCY_KEY_VOID"), false));
    assert_eq!(shop.orders().await, 0);
}

/// A client of a port that this test holds and does not listen on.
fn unreachable() -> (Client, TcpSocket) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    (Client::new(format!("http://{}", socket.local_addr().unwrap()), "token").unwrap(), socket)
}

#[tokio::test]
async fn a_write_that_was_never_sent_is_known_to_have_failed() {
    let (client, _socket) = unreachable();
    let order = || client.with_deadline(SHORT).create_order(basket(&[("mug", 1)]));
    let mut error = order().await.unwrap_err();
    // On a busy machine, an attempt can time out before it is refused.
    eventually("every attempt is refused", async || {
        if error.outcome_unknown() {
            error = order().await.unwrap_err();
        }
        !error.outcome_unknown()
    })
    .await;
    assert_eq!(error.code(), Code::Unavailable);
    assert!(error.to_string().contains("refused"), "{error}");
}

#[tokio::test]
async fn a_request_that_no_server_would_take_fails_without_being_sent() {
    let (client, _socket) = unreachable();
    let post = Post { content: "x".repeat(5 << 20), ..Post::default() };
    let error = client.create_post(CreatePostRequest { post: Some(post) }).await.unwrap_err();
    assert_eq!((error.reason(), error.outcome_unknown()), (Some("REQUEST_TOO_LARGE"), false));
    assert!(error.to_string().contains("4 MiB"), "{error}");

    for key in ["", "line\nbreak", "naïve", &"k".repeat(256)] {
        let error = client.create_order(basket(&[])).key(key).await.unwrap_err();
        assert_eq!(error.reason(), Some("IDEMPOTENCY_KEY_INVALID"), "{key}");
    }
}
