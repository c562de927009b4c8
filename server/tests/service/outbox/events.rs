//! Which changes send which events.

use std::time::{Duration, SystemTime};

use futures_util::future::join_all;
use onceward_api::v1::*;
use prost_types::Timestamp;

use super::*;

/// Each event as "type subject version", in the order in which they happened.
async fn story(deployment: &Deployment, receiver: &Receiver, subject: &str) -> Vec<String> {
    until_drained(deployment).await;
    let mut events = receiver.accepted();
    events.sort_by(|a, b| a.id.cmp(&b.id));
    let line = |event: &Delivery| {
        let subject = event.body["data"][subject].as_str().unwrap();
        format!("{} {subject} {}", event.kind(), event.body["version"])
    };
    events.iter().map(line).collect()
}

#[tokio::test]
async fn each_change_of_a_post_sends_its_events_and_nothing_else_does() {
    let (deployment, receiver) = (Deployment::new().await, Receiver::start().await);
    let server = deployment.serve_with(&receiver.flags()).await;
    let (api, client) = (server.api(), server.client());
    let upsert = |post| UpsertPostRequest { post: Some(post), ..Default::default() };

    let now = client.upsert_post(upsert(published("now"))).key("k").await.unwrap().message;
    client.upsert_post(upsert(published("now"))).key("k").await.unwrap();
    client.upsert_post(upsert(published("now"))).await.unwrap();
    client.create_post(CreatePostRequest { post: Some(published("now")) }).await.unwrap_err();
    client.record_view(RecordViewRequest { post_id: now.id.clone() }).await.unwrap();
    client.upsert_post(upsert(Post { featured: true, ..published("now") })).await.unwrap();
    api.create(Post { publish_time: Some(Timestamp::default()), ..published("past") }).await;
    let draft = api.create(Post { published: false, ..published("draft") }).await;
    let clash = Post { slug: "past".into(), ..draft };
    client
        .update_post(UpdatePostRequest { post: Some(clash), update_mask: None })
        .await
        .unwrap_err();
    client.upsert_post(upsert(published("draft"))).await.unwrap();
    client.delete_post(DeletePostRequest { id: now.id, ..Default::default() }).await.unwrap();

    assert_eq!(
        story(&deployment, &receiver, "slug").await,
        [
            "post.created now 1",
            "post.published now 1",
            "post.updated now 2",
            "post.created past 1",
            "post.created draft 1",
            "post.updated draft 2",
            "post.published draft 2",
            "post.deleted now 3",
        ]
    );
}

#[tokio::test]
async fn a_post_that_is_dated_with_its_callers_now_is_announced() {
    let (deployment, receiver) = (Deployment::new().await, Receiver::start().await);
    let server = deployment.serve_with(&receiver.flags()).await;
    let publish_time = Some((SystemTime::now() - Duration::from_secs(2)).into());
    server.api().create(Post { publish_time, ..published("a") }).await;
    assert_eq!(
        story(&deployment, &receiver, "slug").await,
        ["post.created a 1", "post.published a 1"]
    );
}

#[tokio::test]
async fn a_scheduled_post_is_announced_once_when_it_becomes_visible() {
    let (deployment, receiver) = (Deployment::new().await, Receiver::start().await);
    let first = deployment.serve_with(&receiver.flags()).await;
    let _second = deployment.serve_with(&receiver.flags()).await;
    let after = |seconds| Some((SystemTime::now() + Duration::from_secs(seconds)).into());
    first.api().create(Post { publish_time: after(3600), ..published("later") }).await;
    first.api().create(Post { publish_time: after(3600), ..published("soon") }).await;
    deployment
        .execute("UPDATE onceward.posts SET publish_time = now() + '300 ms' WHERE slug = 'soon'")
        .await;

    receiver.until_accepted(3).await;

    let expected = ["post.created later 1", "post.created soon 1", "post.published soon 1"];
    assert_eq!(story(&deployment, &receiver, "slug").await, expected);
}

#[tokio::test]
async fn many_posts_that_turn_up_long_overdue_are_announced_without_pauses() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;
    let (api, publish_time) =
        (server.api(), Some((SystemTime::now() + Duration::from_hours(1)).into()));
    let schedule = |n| api.create(Post { publish_time, ..published(&format!("post-{n}")) });
    join_all((0..1000).map(schedule)).await;
    let waiting = "onceward.posts WHERE is_unannounced";
    assert_eq!(deployment.count(waiting).await, 1000);

    deployment.execute("UPDATE onceward.posts SET publish_time = now() - interval '1h'").await;

    eventually("they are all announced", async || deployment.count(waiting).await == 0).await;
}

#[tokio::test]
async fn each_step_of_an_order_sends_its_event_in_protobufs_json() {
    let (deployment, receiver) = (Deployment::new().await, Receiver::start().await);
    let server =
        deployment.serve_with(&[&receiver.flags()[..], &["--sandbox-payments"]].concat()).await;
    let client = server.client();
    server.api().stock("mug", 900, 3).await;
    let place = async |customer: &str| {
        let request = CreateOrderRequest { customer_id: customer.into(), ..basket(&[("mug", 1)]) };
        client.create_order(request).await.unwrap().message.id
    };

    let order_id = place("a").await;
    client.create_order(basket(&[("mug", 9)])).await.unwrap_err();
    let payment = PayOrderRequest {
        order_id: order_id.clone(),
        payment_method: "pm_card_visa".into(),
        ..Default::default()
    };
    client.pay_order(payment).await.unwrap();
    client
        .fulfill_order(FulfillOrderRequest { order_id: order_id.clone(), tracking: None })
        .await
        .unwrap();
    client.refund_order(RefundOrderRequest { order_id, ..Default::default() }).await.unwrap();
    client.cancel_order(CancelOrderRequest { order_id: place("b").await }).await.unwrap();
    place("c").await;
    deployment.execute("UPDATE onceward.orders SET expire_time = now()").await;
    receiver.until_accepted(8).await;

    let story = story(&deployment, &receiver, "customerId").await;
    let (events, versions): (Vec<_>, Vec<_>) =
        story.iter().map(|line| line.rsplit_once(' ').unwrap()).unzip();
    let steps = [
        "created a",
        "paid a",
        "fulfilled a",
        "refunded a",
        "created b",
        "cancelled b",
        "created c",
        "expired c",
    ];
    assert_eq!(events, steps.map(|step| format!("order.{step}")));
    assert!(versions[..4].is_sorted_by(|a, b| a < b), "{versions:?}");

    let paid =
        receiver.accepted().into_iter().find(|event| event.kind() == "order.paid").unwrap().body;
    assert_eq!(paid["data"]["state"], "ORDER_STATE_PAID");
    assert_eq!(
        paid["data"]["total"],
        serde_json::json!({"currencyCode": "USD", "minorUnits": "900"})
    );
    chrono::DateTime::parse_from_rfc3339(paid["timestamp"].as_str().unwrap()).unwrap();
}

#[tokio::test]
async fn with_no_destination_nothing_piles_up() {
    let deployment = Deployment::new().await;
    let server = deployment.serve().await;

    server.api().create(published("a")).await;

    assert_eq!(deployment.count("onceward.outbox").await, 0);
}
