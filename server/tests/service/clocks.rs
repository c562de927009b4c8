//! One wrong clock deletes no key, and changes no order's outcome.

use std::time::{Duration, SystemTime};

use onceward_api::v1::*;

use crate::harness::*;

const HOUR: Duration = Duration::from_secs(3600);

fn placed_at(order: &Order) -> SystemTime {
    order.create_time.unwrap().try_into().unwrap()
}

/// Waits until both workers have been round since this was called, by giving each something to do.
async fn until_expiry_has_run(deployment: &Deployment, api: &Api) {
    let id = api.place(&[("tea", 1)]).await.id;
    deployment
        .execute(&format!(
            "UPDATE onceward.orders SET expire_time = '2000-01-01' WHERE id = '{id}';
             INSERT INTO onceward_idempotency.keys (caller, key, code, finish_time, retention)
             VALUES ('old', '{id}', 9, '2000-01-01', '1 day')"
        ))
        .await;
    eventually("both have expired", async || {
        deployment.count("onceward_idempotency.keys WHERE caller = 'old'").await == 0
            && api.order(&id).await.state() == OrderState::Expired
    })
    .await;
}

#[tokio::test]
async fn a_step_of_the_databases_clock_is_reported_and_changes_nothing() {
    for step in ["8 days", "-8 days"] {
        let deployment = Deployment::with_adjustable_clock().await;
        let server = deployment.serve().await;
        let api = server.api();
        api.stock("tea", 100, 10).await;
        let place = async |key| {
            api.shop().create_order(keyed(key, basket(&[("tea", 1)]))).await.unwrap().into_inner()
        };
        let before = place("before").await;

        deployment.shift_clock(step).await;
        let during = place("during").await;
        eventually("it is logged", async || server.log().contains("disagree")).await;
        let post = api.create(published("now")).await;
        let by = Some(get_post_request::By::Id(post.id));
        api.blog().get_post(GetPostRequest { by, include_hidden: false }).await.unwrap();
        until_expiry_has_run(&deployment, &api).await;
        deployment.shift_clock("0").await;
        until_expiry_has_run(&deployment, &api).await;

        for (key, order) in [("before", before), ("during", during)] {
            assert!(placed_at(&order).elapsed().unwrap() < HOUR, "{step}: {order:?}");
            assert_eq!(
                (api.order(&order.id).await, place(key).await),
                (order.clone(), order),
                "{step}"
            );
        }
    }
}

#[tokio::test]
async fn a_server_whose_clock_is_off_from_its_start_dates_orders_by_the_databases() {
    for (shift, is_behind) in [("-1 day", false), ("1 day", true)] {
        let deployment = Deployment::with_adjustable_clock().await;
        deployment.shift_clock(shift).await;
        let server = deployment.serve().await;
        let api = server.api();
        api.stock("tea", 100, 10).await;
        let order = api.place(&[("tea", 1)]).await;
        until_expiry_has_run(&deployment, &api).await;

        assert_eq!(placed_at(&order) > SystemTime::now() + HOUR, is_behind);
        assert_eq!(placed_at(&order) < SystemTime::now() - HOUR, !is_behind);
        assert_eq!(api.order(&order.id).await, order);
    }
}

#[tokio::test]
async fn a_payment_that_was_put_off_while_the_clock_was_ahead_is_finished() {
    let deployment = Deployment::with_adjustable_clock().await;
    let flags = ["--sandbox-payments", "--order-expiry", "30d", "--lease", "1h"];
    let server = deployment.serve_with(&flags).await;
    let api = server.api();
    api.stock("tea", 100, 10).await;
    let id = api.place(&[("tea", 1)]).await.id;

    deployment.shift_clock("8 days").await;
    let payment_method = "pm_card_authenticationRequired".into();
    let payment = PayOrderRequest { order_id: id.clone(), payment_method, ..Default::default() };
    assert_eq!(api.shop().pay_order(payment).await.reason(), "PAYMENT_ACTION_REQUIRED");
    deployment.execute("UPDATE onceward_sandbox.intents SET status = 'succeeded'").await;
    deployment.shift_clock("0").await;

    eventually("it is paid", async || api.order(&id).await.state() == OrderState::Paid).await;
}
