//! The checker can fail: a clean run is spoiled in one way at a time, and it must name each.

use fastrand::Rng;
use sqlx::Connection;

use super::{
    callers::{self, Callers},
    checker::{Kind, Kind::*, check},
    facts::{self, Delivery, Facts, Intent},
    history::Answer,
    outside::Outside,
    tally::Tally,
    workload::{Mix, Workload},
};
use crate::harness::Deployment;

const IN_THE_DATABASE: [(Kind, &str, &str); 13] = [
    (Doubled, "view", "UPDATE posts SET view_count = view_count + 1 WHERE view_count > 0"),
    (Lost, "view", "UPDATE posts SET view_count = view_count - 1 WHERE view_count > 0"),
    (Lost, "post", "DELETE FROM posts WHERE slug = 'post-0'"),
    (
        Phantom,
        "post",
        "INSERT INTO posts (id, slug, title, is_published) VALUES (gen_random_uuid(), '', '', false)",
    ),
    (
        Doubled,
        "order",
        "INSERT INTO orders (id, create_time, expire_time, total, state, customer_id, currency, lines)
         SELECT gen_random_uuid(), now(), now(), total, state, customer_id, currency, lines
         FROM orders LIMIT 1",
    ),
    (Lost, "order", "DELETE FROM orders WHERE id = (SELECT id FROM orders LIMIT 1)"),
    (Phantom, "order state", "UPDATE orders SET state = 3 WHERE state = 7"),
    (Lost, "available stock", "UPDATE products SET available = available - 1 WHERE sku = 'sku-9'"),
    (Doubled, "reserved stock", "UPDATE products SET reserved = 2 * reserved"),
    (Lost, "payment", "UPDATE orders SET payment_id = ''"),
    (Doubled, "refund", "UPDATE orders SET refunds = refunds || refunds"),
    (Lost, "key", "DELETE FROM onceward_idempotency.keys WHERE code <> 0"),
    (Unfinished, "work", "UPDATE onceward_idempotency.keys SET finish_time = NULL WHERE key = '0'"),
];

type Spoil = fn(&mut Facts);

const OUTSIDE: [(Kind, &str, Spoil); 9] = [
    (Doubled, "charge", |facts| facts.intents.push(Intent { id: "pi_2".into(), ..charge(facts) })),
    (Lost, "charge", |facts| facts.intents.clear()),
    (Phantom, "charge", |facts| facts.intents.push(Intent { amount: 1, ..charge(facts) })),
    (Doubled, "repayment", |facts| facts.repayments.push(facts.repayments[0].clone())),
    (Lost, "repayment", |facts| drop(facts.repayments.pop())),
    (Phantom, "repayment", |facts| facts.repayments.push(("another order".into(), 1))),
    (Doubled, "event", |facts| {
        facts.deliveries.push(Delivery { id: "another id".into(), ..facts.deliveries[0].clone() });
    }),
    (Lost, "event", |facts| facts.deliveries.retain(|event| event.kind != "order.paid")),
    (Phantom, "event", |facts| facts.deliveries[0].resource_id = "another post".into()),
];

#[tokio::test(flavor = "multi_thread")]
async fn the_checker_catches_doubled_lost_and_phantom_effects() {
    let outside = Outside::start(Deployment::new().await, 1, &Tally::default()).await;
    outside.behave();
    let deployment = &outside.books;
    let server = outside.serve(&deployment.url, "10m").await;
    let tokens = callers::add_clients(deployment).await;
    let callers = Callers::new(&tokens, std::slice::from_ref(&server.url));
    let workload = Workload::start(&callers, Mix::SHOP_HEAVY, 4, &mut Rng::with_seed(1)).await;
    workload.allow(400);
    workload.finish().await;

    let mut database = deployment.pool.acquire().await.unwrap();
    facts::until_settled(&mut database).await;
    let history = callers.history().await;
    drop(server);
    let clean = outside.add_to(Facts::of_database(&mut database).await).await;
    check(&history, &clean).assert_clean();

    for (kind, subject, sql) in IN_THE_DATABASE {
        let mut rolled_back = database.begin().await.unwrap();
        for sql in ["SET LOCAL search_path = onceward", sql] {
            sqlx::raw_sql(sql).execute(&mut *rolled_back).await.unwrap();
        }
        let facts = outside.add_to(Facts::of_database(&mut rolled_back).await).await;
        let verdict = check(&history, &facts);
        assert!(verdict.has(kind, subject), "{sql} gave {verdict:?}");
    }
    for (kind, subject, spoil) in OUTSIDE {
        let mut facts = clean.clone();
        spoil(&mut facts);
        let verdict = check(&history, &facts);
        assert!(verdict.has(kind, subject), "no {kind:?} {subject} in {verdict:?}");
    }
    history[0].hear(Answer::Void);
    assert!(check(&history, &clean).has(Contradiction, "answer"));
}

fn charge(facts: &Facts) -> Intent {
    facts.intents.iter().find(|intent| intent.status == "succeeded").unwrap().clone()
}
