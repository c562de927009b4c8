//! What was committed is delivered, whatever fails.

use std::{collections::HashSet, time::Duration};

use futures_util::future::join_all;
use onceward_api::v1::Post;

use super::*;
use crate::operations::scrape::Scraper;

fn ids(deliveries: Vec<Delivery>) -> HashSet<String> {
    deliveries.into_iter().map(|delivery| delivery.id).collect()
}

#[tokio::test]
async fn a_replica_without_the_destination_queues_for_it_and_discards_nothing() {
    let (deployment, receiver) = (Deployment::new().await, Receiver::start().await);
    let mut sender = deployment.serve_with(&receiver.flags()).await;
    let mut other = deployment.serve().await;
    sender.kill().await;

    write(&other, "a").await;
    // The writer dies between its commit and any send.
    other.restart().await;
    assert_eq!(deployment.count("onceward.outbox").await, 1);
    sender.restart().await;

    assert_eq!(receiver.until_accepted(1).await[0].body["data"]["slug"], "a");
    until_drained(&deployment).await;
}

#[tokio::test]
async fn a_server_killed_in_mid_send_loses_nothing_and_held_no_transaction() {
    let (deployment, receiver) = (Deployment::new().await, Receiver::start().await);
    receiver.treat(|_| Reception::Hang);
    let mut server = deployment
        .serve_with(&[&receiver.flags()[..], &["--delivery-timeout", "2s"]].concat())
        .await;
    write(&server, "a").await;
    eventually("the send begins", async || !receiver.attempts().is_empty()).await;
    deployment.execute("SELECT FROM onceward.outbox FOR UPDATE NOWAIT").await;

    server.kill().await;
    receiver.treat(|_| Reception::Accept);
    server.restart().await;

    receiver.until_accepted(1).await;
    assert_eq!(ids(receiver.attempts()).len(), 1, "the id is the same on every attempt");
}

#[tokio::test]
async fn a_receiver_that_is_down_for_a_while_gets_everything_afterwards() {
    let (deployment, receiver) = (Deployment::new().await, Receiver::start().await);
    let proxy = Proxy::to(receiver.address).await;
    proxy.filter(|_, _| false);
    let url = format!("{}/hook?secret=hush", proxy.url());
    let server =
        deployment.serve_with(&["--webhook-url", &url, "--webhook-secret", WEBHOOK_SECRET]).await;
    for slug in ["a", "b", "c"] {
        write(&server, slug).await;
    }
    eventually("all have failed", async || {
        deployment.count("onceward.outbox WHERE failures > 0").await == 3
    })
    .await;
    let listed = deployment.run(&["outbox", "list"]).await.success();

    proxy.filter(|_, _| true);

    assert_eq!(ids(receiver.until_accepted(3).await).len(), 3);
    assert_eq!(server.log().matches("could not deliver").count(), 1);
    assert!(!(listed + &server.log()).contains("hush"), "the URL may be a secret");
}

#[tokio::test]
async fn a_transaction_that_commits_after_later_ones_is_still_delivered() {
    let (deployment, receiver) = (Deployment::new().await, Receiver::start().await);
    let server = deployment.serve_with(&receiver.flags()).await;
    let mut events = onceward::outbox::Events::default();
    events.post(onceward::outbox::PostEvent::Created, &mut published("slow"), None);
    let mut slow = deployment.pool.begin().await.unwrap();
    let mut writes = onceward_idempotency::Writes::default();
    events.save(&mut writes);
    writes.run(&mut slow, "queue events").await.unwrap();

    write(&server, "fast").await;
    receiver.until_accepted(1).await;
    slow.commit().await.unwrap();

    let deliveries = receiver.until_accepted(2).await;
    assert_eq!(deliveries[1].body["data"]["slug"], "slow");
    assert!(deliveries[1].id < deliveries[0].id);
}

#[tokio::test]
async fn replicas_share_the_work_and_a_hanging_destination_holds_up_no_other() {
    let (deployment, stuck, well) =
        (Deployment::new().await, Receiver::start().await, Receiver::start().await);
    stuck.treat(|_| Reception::Hang);
    let flags =
        [&stuck.flags()[..], &["--webhook-url", &well.url, "--delivery-timeout", "1h"]].concat();
    let servers = [deployment.serve_with(&flags).await, deployment.serve_with(&flags).await];

    let apis = servers.each_ref().map(Server::api);
    let draft = |n| Post { published: false, ..published(&format!("p{n}")) };
    join_all((0..400).map(|n| apis[n % 2].create(draft(n)))).await;

    eventually("one backlog is left", async || deployment.count("onceward.outbox").await == 400)
        .await;
    assert_eq!((well.attempts().len(), ids(well.accepted()).len()), (400, 400));
}

#[tokio::test]
async fn a_redirect_is_a_failure_and_retry_after_is_heeded() {
    let (deployment, receiver, elsewhere) =
        (Deployment::new().await, Receiver::start().await, Receiver::start().await);
    let headers = vec![("location", elsewhere.url.clone()), ("retry-after", "2".into())];
    let mut first = Some(Reception::Reject(307, headers));
    receiver.treat(move |_| first.take().unwrap_or(Reception::Accept));
    let server = deployment.serve_with(&receiver.flags()).await;

    write(&server, "a").await;
    receiver.until_accepted(1).await;

    let attempts = receiver.attempts();
    assert!(attempts[1].time - attempts[0].time >= Duration::from_secs(2));
    assert!(elsewhere.attempts().is_empty());
}

#[tokio::test]
async fn a_dead_letter_is_listed_and_sent_again_on_request() {
    let (deployment, receiver) = (Deployment::new().await, Receiver::start().await);
    receiver.treat(|_| Reception::Reject(500, vec![]));
    let server = deployment
        .serve_with(&[&receiver.flags()[..], &["--delivery-window", "500ms"]].concat())
        .await;
    write(&server, "a").await;
    eventually("it is dead", async || {
        deployment.count("onceward.outbox WHERE due_time IS NULL").await == 1
    })
    .await;

    let listed = deployment.run(&["outbox", "list"]).await.success();
    let line = listed.lines().find(|line| line.starts_with(&receiver.attempts()[0].id)).unwrap();
    assert!(["post.created", "dead", "500"].iter().all(|part| line.contains(part)), "{listed}");

    receiver.treat(|_| Reception::Accept);
    assert_eq!(deployment.run(&["outbox", "retry"]).await.success(), "Queued again: 1\n");
    receiver.until_accepted(1).await;
    until_drained(&deployment).await;
}

#[tokio::test]
async fn a_forgotten_destination_gets_nothing_more() {
    let (deployment, receiver) = (Deployment::new().await, Receiver::start().await);
    deployment.serve_with(&receiver.flags()).await.stop().await;
    let server = deployment.serve().await;
    write(&server, "a").await;

    let said = deployment.run(&["outbox", "forget", "webhook"]).await.success();
    write(&server, "b").await;

    assert_eq!(said, "Forgot webhook. Messages deleted: 1\n");
    assert_eq!(deployment.count("onceward.outbox").await, 0);
}

#[tokio::test]
async fn discard_deletes_only_dead_letters_and_only_those_named() {
    let deployment = Deployment::new().await;
    queue(&deployment, 2, "NULL", 1).await;
    queue(&deployment, 1, "now()", 1).await;

    assert!(deployment.run(&["outbox", "discard"]).await.failure().contains("--destination"));
    deployment.run(&["outbox", "discard", "--destination", "email"]).await.failure();
    let said = deployment.run(&["outbox", "discard", "--destination", "webhook"]).await.success();

    assert_eq!(said, "Dead letters deleted: 2\n");
    assert_eq!(deployment.count("onceward.outbox WHERE due_time IS NOT NULL").await, 1);
}

#[tokio::test]
async fn the_gauges_of_a_forgotten_destination_return_to_zero() {
    let deployment = Deployment::new().await;
    deployment.execute("INSERT INTO onceward.destinations VALUES ('webhook', 'infinity')").await;
    queue(&deployment, 1, "NULL", 1).await;
    queue(&deployment, 1, "now()", 1).await;
    let (_server, metrics) = Scraper::serve(&deployment, &[]).await;
    metrics.until("onceward_outbox_dead_letters", &[], 1.0).await;

    deployment.run(&["outbox", "forget", "webhook"]).await.success();

    for gauge in ["dead_letters", "waiting", "oldest_age_seconds"] {
        metrics.until(&format!("onceward_outbox_{gauge}"), &[], 0.0).await;
    }
}

#[tokio::test]
async fn a_backlog_stays_with_its_url_when_urls_move_and_follows_one_that_is_corrected() {
    let (deployment, first, second) =
        (Deployment::new().await, Receiver::start().await, Receiver::start().await);
    let misspelt = format!("{}s", first.url);
    let flags = [&["--webhook-url", &misspelt], &second.flags()[..]].concat();
    deployment.serve_with(&flags).await.stop().await;
    queue(&deployment, 1, "now()", 0).await;

    let flags = [&second.flags()[..], &["--webhook-url", &first.url]].concat();
    let _server = deployment.serve_with(&flags).await;

    until_drained(&deployment).await;
    assert_eq!((first.accepted().len(), second.attempts().len()), (1, 0));
}

#[tokio::test]
async fn while_a_secret_changes_a_receiver_may_have_either_one() {
    let (deployment, receiver) = (Deployment::new().await, Receiver::start().await);
    let other = format!("whsec_{}", "A".repeat(32));
    let (has_old, has_new) =
        (format!("{other},{WEBHOOK_SECRET}"), format!("{WEBHOOK_SECRET}, {other}"));
    let second_url = format!("{}?second", receiver.url);
    let flags = [
        ["--webhook-url", &receiver.url, "--webhook-secret", &has_old],
        ["--webhook-url", &second_url, "--webhook-secret", &has_new],
    ];
    let server = deployment.serve_with(&flags.concat()).await;

    write(&server, "a").await;

    assert_eq!(receiver.until_accepted(2).await.len(), 2);
}
