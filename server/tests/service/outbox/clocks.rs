//! A wrong clock drops no destination, loses no event and makes no dead letter.

use super::*;

#[tokio::test]
async fn an_event_from_while_the_database_was_ahead_is_queued_and_sent_once_it_is_right_again() {
    let (deployment, receiver) =
        (Deployment::with_adjustable_clock().await, Receiver::start().await);
    let mut sender = deployment.serve_with(&receiver.flags()).await;
    sender.stop().await;

    deployment.shift_clock("4 days").await;
    write(&deployment.serve().await, "a").await;
    deployment.shift_clock("0").await;
    sender.restart().await;

    receiver.until_accepted(1).await;
}

#[tokio::test]
async fn a_destination_that_was_renewed_while_the_database_was_behind_stays() {
    let (deployment, receiver) =
        (Deployment::with_adjustable_clock().await, Receiver::start().await);
    deployment.shift_clock("-4 days").await;
    deployment.serve_with(&receiver.flags()).await.stop().await;
    deployment.shift_clock("0").await;

    write(&deployment.serve().await, "a").await;

    assert_eq!(deployment.count("onceward.outbox").await, 1);
}

#[tokio::test]
async fn a_destination_is_retired_only_when_both_clocks_say_that_its_time_is_up() {
    let deployment = Deployment::with_adjustable_clock().await;
    deployment.execute("INSERT INTO onceward.destinations VALUES ('webhook', now())").await;

    // The server's clock is ahead of the database's.
    deployment.shift_clock("-4 days").await;
    write(&deployment.serve().await, "queued").await;
    deployment.shift_clock("0").await;
    let server = deployment.serve().await;
    write(&server, "not-queued").await;

    assert_eq!(deployment.count("onceward.outbox").await, 1);
    eventually("it is logged", async || server.log().contains("no server has this")).await;
}

#[tokio::test]
async fn a_step_of_the_clock_makes_no_dead_letter_and_delays_no_retry() {
    let (deployment, receiver) =
        (Deployment::with_adjustable_clock().await, Receiver::start().await);
    receiver.treat(|_| Reception::Reject(500, vec![]));
    // One has failed often and is young. The other has failed once and seems old.
    queue(&deployment, 1, "now()", 30).await;
    deployment.shift_clock("-4 days").await;
    queue(&deployment, 1, "onceward.now()", 1).await;

    deployment.shift_clock("0").await;
    let _server = deployment.serve_with(&receiver.flags()).await;
    until_count(&deployment, "onceward.outbox WHERE failures NOT IN (1, 30)", 2).await;
    deployment.shift_clock("4 days").await;
    let ahead = "onceward.outbox WHERE due_time > now() + '3 days'";
    until_count(&deployment, &format!("{ahead} AND failures = 32"), 1).await;

    receiver.treat(|_| Reception::Accept);
    deployment.shift_clock("0").await;
    until_drained(&deployment).await;
}
