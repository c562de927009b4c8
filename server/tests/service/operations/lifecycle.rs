//! Stopping and replacing servers.

use std::cell::Cell;

use futures_util::future::join_all;
use nix::sys::signal::Signal;
use onceward_api::v1::*;
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;
use tonic_health::pb::health_check_response::ServingStatus;

use super::{LongStream, until_health, upload::held_back};
use crate::harness::*;

#[tokio::test]
async fn health_turns_off_while_calls_are_still_served_and_a_second_signal_ends_the_wait() {
    let deployment = Deployment::new().await;
    let mut server = deployment.serve_with(&["--drain-delay", "1h"]).await;
    until_health(&server, ServingStatus::Serving).await;
    server.signal(Signal::SIGTERM);
    until_health(&server, ServingStatus::NotServing).await;
    server.api().create(published("late")).await;
    assert!(server.stop().await.success());
}

#[tokio::test]
async fn a_write_in_flight_is_answered_and_a_stalled_stream_does_not_hold_up_the_exit() {
    let deployment = Deployment::new().await;
    let mut server = deployment.serve_with(&["--shutdown-timeout", "1h"]).await;
    server.api().stock("tea", 100, 1).await;
    let _stalled = LongStream::open(&deployment, &server.api()).await;

    let lock = deployment.hold("SELECT FROM onceward.products FOR UPDATE").await;
    let (mut shop, restock) = (
        server.api().shop(),
        AdjustStockRequest { sku: "tea".into(), delta: 1, expected_available: None },
    );
    let (answer, ()) = tokio::join!(shop.adjust_stock(restock), async {
        deployment.until_blocked(1).await;
        server.signal(Signal::SIGTERM);
        let is_closed = async || TcpStream::connect(server.address).await.is_err();
        eventually("the listener closes", is_closed).await;
        lock.rollback().await.unwrap();
    });
    assert_eq!(answer.unwrap().get_ref().available, 2);
    assert!(server.exited().await.success());
}

#[tokio::test]
async fn a_call_that_never_ends_is_given_up_at_the_shutdown_timeout() {
    let deployment = Deployment::new().await;
    let flags = ["--shutdown-timeout", "300ms", "--max-in-flight", "8"];
    let mut server = deployment.serve_with(&flags).await;
    let endless = |_| {
        let (channel, token) = (server.api().channel, deployment.token.clone());
        Box::pin(held_back(
            channel,
            token,
            "BlogService/ListPosts",
            vec![0],
            CancellationToken::new(),
        ))
    };
    // One is refused only once the others are in flight.
    let (refused, _, _in_flight) = futures_util::future::select_all((0..5).map(endless)).await;
    assert_eq!(refused.reason(), "OVERLOADED");
    assert!(server.stop().await.success());
    eventually("it says so", async || server.log().contains("stopped with work in flight")).await;
}

#[tokio::test]
async fn a_rolling_restart_under_load_fails_no_call_and_repeats_no_order() {
    let deployment = Deployment::new().await;
    let mut server = deployment.serve().await;
    server.api().stock("tea", 100, 1_000_000).await;
    let balancer = Proxy::to(server.address).await;
    let client = onceward_client::Client::builder(balancer.url()).token(&deployment.token);
    let client = client.deadline(PATIENCE).build().unwrap();

    let (placed, done) = (Cell::new(0), Cell::new(false));
    let buyer = async |_| {
        while !done.get() {
            let order = client.create_order(basket(&[("tea", 1)])).await.unwrap();
            client.get_order(GetOrderRequest { id: order.id.clone() }).await.unwrap();
            placed.set(placed.get() + 1);
        }
    };
    let progress = async || {
        let goal = placed.get() + 30;
        eventually("orders are placed", async || placed.get() >= goal).await;
    };
    tokio::join!(join_all((0..8).map(buyer)), async {
        for _ in 0..2 {
            progress().await;
            let mut old = std::mem::replace(&mut server, deployment.serve().await);
            balancer.retarget(server.address);
            assert!(old.stop().await.success());
            assert!(!old.log().contains("work in flight"));
        }
        progress().await;
        done.set(true);
    });
    assert_eq!(deployment.count("onceward.orders").await, placed.get());
}
