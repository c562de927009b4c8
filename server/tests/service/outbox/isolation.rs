//! A message that hangs, a locked row and a held snapshot hold up nothing else.

use super::*;

#[tokio::test]
async fn messages_that_hang_hold_up_no_others() {
    let (deployment, receiver) = (Deployment::new().await, Receiver::start().await);
    receiver.treat(|_| Reception::Hang);
    let flags = [&receiver.flags()[..], &["--delivery-timeout", "1h"]].concat();
    let server = deployment.serve_with(&flags).await;
    for count in 1..=8 {
        write(&server, &format!("hangs-{count}")).await;
        eventually("the send begins", async || receiver.attempts().len() == count).await;
    }

    receiver.treat(|_| Reception::Accept);
    queue(&deployment, 1000, "now()", 0).await;

    receiver.until_accepted(1000).await;
    until_count(&deployment, "onceward.outbox", 8).await;
}

#[tokio::test]
async fn messages_that_timed_out_before_leave_connections_for_the_rest() {
    let (deployment, receiver) = (Deployment::new().await, Receiver::start().await);
    receiver.treat(|body| match body["type"].as_str() {
        Some("post.created") => Reception::Accept,
        _ => Reception::Hang,
    });
    queue(&deployment, 100, "now()", 1).await;
    deployment.execute("UPDATE onceward.outbox SET last_error = 'no answer in time'").await;
    let flags = [&receiver.flags()[..], &["--delivery-timeout", "1h"]].concat();
    let server = deployment.serve_with(&flags).await;
    eventually("the sends begin", async || receiver.attempts().len() >= 32).await;

    write(&server, "a").await;

    receiver.until_accepted(1).await;
}

#[tokio::test]
async fn a_row_that_is_locked_in_mid_send_makes_no_other_message_repeat() {
    let (deployment, receiver) = (Deployment::new().await, Receiver::start().await);
    queue(&deployment, 50, "now()", 0).await;
    receiver.treat(|_| Reception::Hang);
    let flags = [&receiver.flags()[..], &["--delivery-timeout", "2s"]].concat();
    let _server = deployment.serve_with(&flags).await;
    eventually("the sends begin", async || receiver.attempts().len() >= 50).await;

    let lock = deployment.hold("SELECT FROM onceward.outbox LIMIT 1 FOR UPDATE").await;
    receiver.treat(|_| Reception::Accept);
    until_count(&deployment, "onceward.outbox", 1).await;
    lock.rollback().await.unwrap();

    until_drained(&deployment).await;
    assert_eq!(receiver.accepted().len(), 50);
}

#[tokio::test]
async fn retry_works_beside_a_server_that_is_busy_with_the_same_messages() {
    let (deployment, receiver) = (Deployment::new().await, Receiver::start().await);
    receiver.treat(|_| Reception::Reject(500, vec![]));
    queue(&deployment, 20_000, "now()", 1).await;
    let lock = deployment.hold("SELECT FROM onceward.outbox LIMIT 1 FOR UPDATE").await;
    let server = deployment.serve_with(&receiver.flags()).await;
    eventually("the sends begin", async || !receiver.attempts().is_empty()).await;

    let said = deployment.run(&["outbox", "retry"]).await.success();

    let count: u32 = said.trim().strip_prefix("Queued again: ").unwrap().parse().unwrap();
    assert!((18_000..20_000).contains(&count), "{said}");
    assert!(!server.log().contains("deadlock"));
    drop(lock);
}

#[tokio::test]
async fn polls_do_not_read_what_a_held_snapshot_keeps() {
    let (deployment, receiver) = (Deployment::new().await, Receiver::start().await);
    queue(&deployment, 100_000, "now() - interval '1 minute'", 0).await;
    let snapshot = deployment.hold("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT").await;
    deployment.execute("DELETE FROM onceward.outbox").await;
    deployment.execute("VACUUM ANALYZE onceward.outbox").await;
    let flags = [&receiver.flags()[..], &["--metrics-listen", "127.0.0.1:0"]].concat();
    let server = deployment.serve_with(&flags).await;

    let sql = "SELECT sum(idx_scan)::bigint, sum(idx_tup_read)::bigint FROM pg_stat_user_indexes
               WHERE relname = 'outbox'";
    let mut since: (i64, i64) = (0, 0);
    eventually("ten scans in a row read nothing", async || {
        let (scans, entries) = sqlx::query_as(sql).fetch_one(&deployment.pool).await.unwrap();
        if entries != since.1 {
            since = (scans, entries);
        }
        entries >= 100_000 && scans >= since.0 + 10
    })
    .await;

    write(&server, "a").await;
    receiver.until_accepted(1).await;
    drop(snapshot);
}

#[tokio::test]
async fn a_message_that_turns_up_behind_the_polls_is_delivered() {
    let (deployment, receiver) = (Deployment::new().await, Receiver::start().await);
    let server = deployment.serve_with(&receiver.flags()).await;
    write(&server, "a").await;
    until_drained(&deployment).await;

    queue(&deployment, 1, "now() - interval '1 day'", 0).await;

    receiver.until_accepted(2).await;
}
