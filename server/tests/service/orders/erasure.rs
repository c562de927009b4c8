//! EraseCustomer.

use futures_util::future::join_all;
use prost::Message;

use super::*;

/// An order whose id, email, address and metadata all hold `name`.
fn order_of(name: &str) -> CreateOrderRequest {
    CreateOrderRequest {
        customer_id: name.into(),
        email: format!("{name}@example.com"),
        metadata: [("note".into(), format!("for {name}"))].into(),
        shipping_address: address(&format!("{name} Street")),
        adjustments: vec![adjustment(AdjustmentKind::Shipping, "", 500)],
        ..basket(&[("mug", 1)])
    }
}

fn erased(order: Order) -> Order {
    let (customer_id, email, metadata, shipping_address) = Default::default();
    Order { customer_id, email, metadata, shipping_address, version: order.version + 1, ..order }
}

async fn erase(api: &Api, key: &str, customer_id: &str) -> Result<i64, Status> {
    let request = keyed(key, EraseCustomerRequest { customer_id: customer_id.into() });
    Ok(api.shop().erase_customer(request).await?.get_ref().order_count)
}

/// Every row of every table, written as `pg_dump` writes it.
struct Dump(String);

impl Dump {
    async fn of(deployment: &Deployment) -> Self {
        let tables = "SELECT format('COPY %I.%I TO STDOUT', schemaname, tablename) FROM pg_tables
                      WHERE schemaname = ANY($1)";
        let copies: Vec<String> = sqlx::query_scalar(tables)
            .bind(deployment.site.schemas())
            .fetch_all(&deployment.pool)
            .await
            .unwrap();
        let (mut connection, mut dump) = (deployment.pool.acquire().await.unwrap(), Vec::new());
        for copy in copies {
            let rows = connection.copy_out_raw(&copy).await.unwrap();
            let rows: Vec<_> = futures_util::TryStreamExt::try_collect(rows).await.unwrap();
            dump.extend(rows.concat());
        }
        Self(String::from_utf8(dump).unwrap())
    }

    /// Bytes are written in hexadecimal.
    fn has(&self, text: &str) -> bool {
        let hex: String = text.bytes().map(|byte| format!("{byte:02x}")).collect();
        self.0.contains(text) || self.0.contains(&hex)
    }
}

#[tokio::test]
async fn a_dump_has_nothing_of_an_erased_customer_while_amounts_keys_and_others_stay() {
    let (deployment, server, api) = open().await;
    let place_first = async || api.shop().create_order(keyed("first", order_of("kimberley"))).await;
    let id = place_first().await.unwrap().into_inner().id;
    pay(&server, &id).await;
    deployment.execute("UPDATE onceward.outbox SET due_time = NULL, failures = 9").await;
    let moved =
        Order { id: id.clone(), shipping_address: address("Newhome"), ..Default::default() };
    update(&api, moved, &[]).await.unwrap();
    let before = refund(&server, &id, 100).await;
    join_all((0..120).map(async |_| place(&api, order_of("kimberley")).await.unwrap())).await;
    let mention = CreateOrderRequest { customer_id: "kim".into(), ..order_of("lindsey") };
    let place_other = async || api.shop().create_order(keyed("other", mention.clone())).await;
    let other = place_other().await.unwrap().into_inner();
    let webhooks = deployment.count("onceward.outbox WHERE destination = 'webhook'").await;
    let dump = Dump::of(&deployment).await;
    assert!(dump.has("kimberley") && dump.has("Newhome"));

    assert_eq!(erase(&api, "erase", "kimberley").await.unwrap(), 121);

    let dump = Dump::of(&deployment).await;
    assert!(!dump.has("kimberley") && !dump.has("Newhome") && dump.has("lindsey"));
    assert_eq!(api.order(&id).await, erased(before));
    assert_eq!(deployment.count("onceward.outbox").await, webhooks + 121, "only mails are dropped");
    assert_eq!(place_first().await.reason(), "ANSWER_ERASED");
    assert_eq!(place_other().await.unwrap().into_inner(), other);
    assert_eq!(api.levels("mug").await, (1000 - 122, 122));
    assert_eq!(erase(&api, "erase", "kimberley").await.unwrap(), 121);
    assert_eq!(erase(&api, "again", "kimberley").await.unwrap(), 0);
}

#[tokio::test]
async fn a_customer_whose_id_others_merely_mention_is_erased_alone() {
    let (deployment, _server, api) = open().await;
    place(&api, order_of("kim")).await.unwrap();
    let place_other = async || api.shop().create_order(keyed("other", order_of("kimberley"))).await;
    let other = place_other().await.unwrap().into_inner();

    assert_eq!(erase(&api, "erase", "kim").await.unwrap(), 1);

    assert_eq!(place_other().await.unwrap().into_inner(), other);
    let mentions = "onceward.outbox WHERE position('kim'::bytea IN resource) > 0";
    assert_eq!(deployment.count(mentions).await, 1);
    assert_eq!(erase(&api, "nobody", " ").await.field(), "customer_id");
}

#[tokio::test]
async fn an_erased_order_can_be_paid_and_tracked_but_takes_no_personal_data() {
    let (_deployment, server, api) = open().await;
    let id = place(&api, order_of("kimberley")).await.unwrap().id;
    erase(&api, "erase", "kimberley").await.unwrap();

    assert_eq!(pay(&server, &id).await.state(), OrderState::Paid);
    let edit = Order {
        id,
        email: "kim@example.com".into(),
        tracking: tracking("1Z"),
        ..Default::default()
    };
    assert_eq!(update(&api, edit.clone(), &[]).await.reason(), "CUSTOMER_ERASED");
    assert_eq!(update(&api, edit, &["tracking"]).await.unwrap().tracking, tracking("1Z"));
}

#[tokio::test]
async fn an_unsettled_payment_or_refund_refuses_the_erasure() {
    let (deployment, _server, api) = open().await;
    let order = place(&api, order_of("kimberley")).await.unwrap();
    let (order_id, payment_method) = (order.id.clone(), "pm_card_authenticationRequired".into());
    let payment = PayOrderRequest { order_id, payment_method, ..Default::default() };
    assert_eq!(api.shop().pay_order(payment).await.reason(), "PAYMENT_ACTION_REQUIRED");
    place(&api, order_of("lindsey")).await.unwrap();
    let pending = r#"UPDATE onceward.orders SET refunds = '[{"id": "r", "amount": 1, "state": 1}]'
                     WHERE customer_id = 'lindsey'"#;
    deployment.execute(pending).await;

    assert_eq!(erase(&api, "paying", "kimberley").await.fact("order_id"), order.id);
    assert_eq!(erase(&api, "refunding", "lindsey").await.reason(), "CUSTOMER_UNSETTLED");
    assert_eq!(deployment.count("onceward.orders WHERE customer_id = ''").await, 0);
}

#[tokio::test]
async fn an_erasure_whose_server_dies_is_finished_with_no_retry_by_one_that_takes_no_payments() {
    let (deployment, mut server, api) = open().await;
    deployment
        .execute(
            "INSERT INTO onceward.outbox (id, destination, type, resource)
             SELECT lpad(to_hex(n), 32, '0')::uuid, 'webhook', 'post.updated', ''
             FROM generate_series(1, 2500) AS n",
        )
        .await;
    place(&api, order_of("kimberley")).await.unwrap();
    let locked = deployment.hold("SELECT FROM onceward.outbox FOR UPDATE").await;

    let dying = async {
        deployment.until_blocked(1).await;
        server.kill().await;
    };
    assert!(tokio::join!(erase(&api, "erase", "kimberley"), dying).0.is_err());
    drop(locked);
    assert!(Dump::of(&deployment).await.has("kimberley"));
    let server = deployment.serve().await;

    let leases = "onceward_idempotency.leases";
    eventually("it is resumed", async || deployment.count(leases).await == 0).await;
    assert!(!Dump::of(&deployment).await.has("kimberley"));
    assert_eq!(erase(&server.api(), "erase", "kimberley").await.unwrap(), 1);
}

#[tokio::test]
async fn an_order_that_commits_during_the_erasure_is_erased_with_its_answer() {
    let (deployment, _server, api) = open().await;
    let first = place(&api, order_of("kimberley")).await.unwrap();
    let late = Order { id: uuid::Uuid::now_v7().to_string(), ..first.clone() };
    let mut placing = (deployment.hold(&format!(
        "INSERT INTO onceward.orders (id, create_time, expire_time, total, customer_id, currency, lines)
         VALUES ('{}', now(), now() + '1 hour', 0, 'kimberley', 'USD', '[]')",
        late.id
    )))
    .await;
    let record = "INSERT INTO onceward_idempotency.keys (caller, key, method, code, body)
                  VALUES ('test', 'late', $1, 0, $2)";
    let record = sqlx::query(sqlx::AssertSqlSafe(deployment.site.qualify(record)));
    let record = record.bind("/onceward.v1.OrderService/CreateOrder");
    record.bind(late.encode_to_vec()).execute(&mut *placing).await.unwrap();
    place(&api, order_of("kimberley")).await.unwrap();

    let committing = async {
        let is_begun = async || api.order(&first.id).await.customer_id.is_empty();
        eventually("the erasure has begun", is_begun).await;
        placing.commit().await.unwrap();
    };
    assert_eq!(tokio::join!(erase(&api, "erase", "kimberley"), committing).0.unwrap(), 3);

    assert!(!Dump::of(&deployment).await.has("kimberley"));
}

#[tokio::test]
async fn orders_that_race_two_erasures_are_each_wholly_erased_or_wholly_kept() {
    let (deployment, server, api) = open().await;
    let client = server.client();
    let shopping = join_all((0..6).map(async |buyer| {
        let mut orders = Vec::new();
        for turn in 0..10 {
            let (key, name) = (format!("{buyer} {turn}"), format!("buyer-{buyer}-{turn}"));
            let request = CreateOrderRequest { customer_id: "kim".into(), ..order_of(&name) };
            let order = client.create_order(request.clone()).key(&key).await.unwrap().message;
            api.shop().cancel_order(CancelOrderRequest { order_id: order.id.clone() }).await.ok();
            orders.push((order.id, name, keyed(&key, request)));
        }
        orders
    }));
    let erasing = async {
        while deployment.count("onceward.orders").await < 12 {}
        let request = EraseCustomerRequest { customer_id: "kim".into() };
        let erase =
            async |_| client.erase_customer(request.clone()).await.unwrap().message.order_count;
        join_all((0..2).map(erase)).await.into_iter().sum::<i64>()
    };
    let (orders, count) = tokio::join!(shopping, erasing);

    assert!(count >= 12);
    assert_eq!(deployment.count("onceward.orders WHERE customer_id = ''").await, count);
    let dump = Dump::of(&deployment).await;
    for (id, name, request) in orders.into_iter().flatten() {
        let is_kept = !api.order(&id).await.customer_id.is_empty();
        assert_eq!(dump.has(&name), is_kept, "{name}");
        assert_eq!(api.shop().create_order(request).await.is_ok(), is_kept, "{name}");
    }
}
