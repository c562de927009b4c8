//! The checker can fail: a clean run is spoiled in one way at a time, and it must name each.

use std::sync::Arc;

use fastrand::Rng;
use onceward::site::Site;
use onceward_api::v1::{Order, Post, Product};
use prost::Message;
use sqlx::Connection;

use super::{
    checker::{Kind, Kind::*, check},
    database::Database,
    endpoint::Endpoint,
    facts::{Delivery, Facts, Intent},
    history::{Answer, Operation},
    outside::Outside,
    tally::Tally,
    trial::{Report, Trial},
    workload::Mix,
    write::Write,
};
use crate::harness::{Deployment, usd};

const IN_THE_DATABASE: &[(Kind, &str, &str)] = &[
    (Doubled, "view", "UPDATE posts SET view_count = view_count + 1 WHERE view_count > 0"),
    (Lost, "view", "UPDATE posts SET view_count = view_count - 1 WHERE view_count > 0"),
    (Lost, "post", "DELETE FROM posts WHERE slug = 'post-0'"),
    (
        Phantom,
        "post",
        "INSERT INTO posts (id, slug, title, is_published) VALUES (gen_random_uuid(), '', '', false)",
    ),
    (Phantom, "post state", "UPDATE posts SET version = version + 1 WHERE version > 1"),
    (
        Doubled,
        "order",
        "INSERT INTO orders (id, create_time, expire_time, total, state, customer_id, currency, lines)
         SELECT gen_random_uuid(), now(), now(), total, state, customer_id, currency, lines
         FROM orders LIMIT 1",
    ),
    (Lost, "order", "DELETE FROM orders WHERE id = (SELECT id FROM orders LIMIT 1)"),
    (Phantom, "order state", "UPDATE orders SET state = 3 WHERE state = 7"),
    (
        Doubled,
        "order total",
        "UPDATE orders SET total = total + abs((adjustments->0->>'amount')::bigint)
         WHERE adjustments IS NOT NULL",
    ),
    (Lost, "available stock", "UPDATE products SET available = available - 1 WHERE sku = 'sku-9'"),
    (
        Doubled,
        "available stock",
        "UPDATE products SET available = available + 1 WHERE sku IN (
             SELECT jsonb_path_query(refunds, '$[*].restock[*][0]') #>> '{}' FROM orders)",
    ),
    (Doubled, "reserved stock", "UPDATE products SET reserved = 2 * reserved WHERE NOT archived"),
    (Phantom, "price", "UPDATE products SET price = 1"),
    (Lost, "payment", "UPDATE orders SET payment_id = ''"),
    (Doubled, "refund", "UPDATE orders SET refunds = refunds || refunds"),
    (Lost, "dispute", "UPDATE orders SET disputes = NULL"),
    (Doubled, "dispute", "UPDATE orders SET disputes = disputes || disputes"),
    (Lost, "key", "DELETE FROM keys WHERE code <> 0"),
    (Phantom, "erasure", "UPDATE keys SET body = NULL WHERE code = 0"),
    (Unfinished, "work", "UPDATE keys SET finish_time = NULL"),
];

type SpoilFacts = fn(&mut Facts);

const OUTSIDE: &[(Kind, &str, SpoilFacts)] = &[
    (Doubled, "charge", |facts| facts.intents.push(Intent { id: "pi_2".into(), ..charge(facts) })),
    (Lost, "charge", |facts| facts.intents.clear()),
    (Phantom, "charge", |facts| facts.intents.push(Intent { amount: 1, ..charge(facts) })),
    (Doubled, "repayment", |facts| facts.repayments.push(facts.repayments[0].clone())),
    (Lost, "repayment", |facts| drop(facts.repayments.pop())),
    (Phantom, "repayment", |facts| facts.repayments.push(("another order".into(), 1))),
    // An event of a refund never reached its order.
    (Lost, "refund", |facts| facts.dashboard_refunds.push(facts.dashboard_refunds[0].clone())),
    (Doubled, "event", |facts| {
        facts.deliveries.push(Delivery { id: "another id".into(), ..facts.deliveries[0].clone() });
    }),
    (Lost, "event", |facts| facts.deliveries.retain(|event| event.kind != "order.paid")),
    (Lost, "event", |facts| facts.deliveries.retain(|event| event.kind != "post.restored")),
    (Phantom, "event", |facts| facts.deliveries[0].resource_id = "another post".into()),
];

type History = Vec<Arc<Operation>>;
type SpoilHistory = fn(&mut History);

const IN_THE_ANSWERS: &[(Kind, &str, SpoilHistory)] = &[
    (Contradiction, "answer", |history| {
        retell(history, "UpsertPost", |_: &mut Post| {}).hear(Answer::Void);
    }),
    (Phantom, "post version", |history| {
        retell(history, "UpdatePost", |post: &mut Post| post.etag = "99".into());
    }),
    (Contradiction, "response", |history| {
        retell(history, "UpsertPost", |post: &mut Post| post.title.clear());
    }),
    // A deletion that was not acknowledged took effect.
    (Lost, "post", |history| history.retain(|it| it.write.name() != "DeletePost")),
    (Contradiction, "restoration", |history| {
        retell(history, "RestorePost", |post: &mut Post| {
            (post.title, post.etag) = ("".into(), "99".into())
        });
    }),
    (Phantom, "price", |history| {
        retell(history, "CreateOrder", |order: &mut Order| order.lines[0].unit_price = usd(1));
    }),
    (Contradiction, "archived product", |history| {
        for operation in history.iter_mut().filter(|it| it.write.name() == "UpsertProduct") {
            *operation = answered(operation, Product { archived: true, ..Default::default() });
        }
    }),
    // Every product changes, and then an order is told the price from before.
    (Contradiction, "old price", |history| {
        let mut changes = history.clone();
        changes.retain(|it| it.write.name() == "UpsertProduct");
        for change in changes {
            let Write::UpsertProduct { sku, .. } = change.write.clone() else { unreachable!() };
            let again = Write::UpsertProduct { sku, price: 1, archived: None };
            history.push(answered(&Operation::new(change.key, again), Product::default()));
        }
        retell(history, "CreateOrder", |_: &mut Order| {});
    }),
    (Contradiction, "order", |history| {
        let refund = &history[first_done(history, "RefundOrder with restock")];
        let Write::RefundOrder { order, restock, .. } = refund.write.clone() else {
            unreachable!()
        };
        let restock = vec![(restock[0].0.clone(), 99)];
        let again = Operation::new(refund.key, Write::RefundOrder { order, amount: 0, restock });
        history.push(answered(&again, Order::default()));
    }),
    (Phantom, "expired key", |history| retell(history, "CreateOrder", |_: &mut Order| {}).expire()),
];

#[tokio::test(flavor = "multi_thread")]
async fn the_checker_catches_doubled_lost_and_phantom_effects() {
    let (deployment, books) = tokio::join!(Deployment::new(), Deployment::new());
    let outside = Outside::start(books, 1, &Tally::default()).await;
    outside.behave();
    let server = deployment.serve_with(&outside.flags()).await;
    let database = Database::new(&deployment.url, Site::default());
    let (endpoints, mut rng) = ([Endpoint::new(&server.url)], Rng::with_seed(1));
    let trial = Trial::start(&endpoints, &database, &outside, Mix::EVEN, 33, &mut rng).await;
    trial.workload.allow(1500);
    let Report { history, facts: clean, verdict, .. } = trial.finish().await;
    verdict.assert_clean();
    drop(server);

    let mut connection = database.connect().await.unwrap();
    let mut verdict_after = async |sql: &str| {
        let mut rolled_back = connection.begin().await.unwrap();
        sqlx::raw_sql(sqlx::AssertSqlSafe(sql)).execute(&mut *rolled_back).await.unwrap();
        check(&history, &outside.add_to(Facts::of_database(&mut rolled_back).await).await)
    };
    for &(kind, subject, sql) in IN_THE_DATABASE {
        let verdict = verdict_after(sql).await;
        assert!(verdict.has(kind, subject), "{sql} gave {verdict:?}");
    }
    for name in erased_names(&history) {
        for copy in ["keys SET metadata", "products SET name"] {
            let verdict = verdict_after(&format!("UPDATE {copy} = 'left {name} behind'")).await;
            assert!(verdict.has(Lost, "erasure"), "{copy} gave {verdict:?}");
        }
    }
    for &(kind, subject, spoil) in OUTSIDE {
        let mut facts = clean.clone();
        spoil(&mut facts);
        let verdict = check(&history, &facts);
        assert!(verdict.has(kind, subject), "no {kind:?} {subject} in {verdict:?}");
    }
    for &(kind, subject, spoil) in IN_THE_ANSWERS {
        let mut history = history.clone();
        spoil(&mut history);
        let verdict = check(&history, &clean);
        assert!(verdict.has(kind, subject), "no {kind:?} {subject} in {verdict:?}");
    }
}

fn charge(facts: &Facts) -> Intent {
    facts.intents.iter().find(|intent| intent.status == "succeeded").unwrap().clone()
}

/// The slug of a purged post, and the id of an erased customer.
fn erased_names(history: &History) -> [String; 2] {
    let purged = history[first_done(history, "DeletePost with purge")].write.target();
    let creations = history.iter().filter(|operation| operation.write.name() == "CreatePost");
    let mut posts = creations.filter_map(|operation| operation.response::<Post>());
    let slug = posts.find(|post| Some(&post.id) == purged).unwrap().slug;
    match &history[first_done(history, "EraseCustomer")].write {
        Write::EraseCustomer { customer } => [slug, customer.clone()],
        _ => unreachable!(),
    }
}

fn first_done(history: &History, name: &str) -> usize {
    history.iter().position(|it| it.write.name() == name && it.is_done()).expect(name)
}

/// Replaces the last such operation with one that starts now, and hears a changed response. It is
/// not of a purged post, whose versions are not checked.
fn retell<M: Message + Default>(
    history: &mut History,
    name: &str,
    change: impl FnOnce(&mut M),
) -> Arc<Operation> {
    let purges = history.iter().filter(|it| matches!(it.write, Write::PurgePost { .. }));
    let purged = Vec::from_iter(purges.map(|purge| purge.write.target().cloned()));
    let is_it = |it: &&mut Arc<Operation>| {
        it.write.name() == name
            && it.response::<M>().is_some()
            && !purged.contains(&it.write.target().cloned())
    };
    let operation = history.iter_mut().rfind(is_it).expect(name);
    let mut response = operation.response().unwrap();
    change(&mut response);
    *operation = answered(operation, response);
    operation.clone()
}

fn answered(like: &Operation, response: impl Message) -> Arc<Operation> {
    let operation = Operation::new(like.key, like.write.clone());
    operation.hear(Answer::Done(response.encode_to_vec()));
    Arc::new(operation)
}
