//! A property of every batch handler: a group gives the results that its members would get one at
//! a time, and leaves the same state, whether it is prepared, falls back or runs under locks.

use std::{cell::RefCell, fmt::Debug, time::Duration};

use onceward::{
    blog::{CreatePost, RecordView, UpsertPost},
    database::Reader,
    orders::CreateOrder,
};
use onceward_api::v1::*;
use onceward_idempotency::{BatchHandler, Clock, PreparedHandler};
use proptest::{collection::vec, prelude::*, sample::select};
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};

use crate::harness::*;

/// What another server commits, and then a group of requests.
type Step<R> = (&'static str, Vec<R>);
type Results<G> = Vec<Result<G, String>>;

struct Subject<'a, H: BatchHandler, G> {
    deployment: &'a Deployment,
    handler: H,
    /// A query for one text.
    state: &'a str,
    /// Leaves out what is new in each response.
    gist: fn(H::Response) -> G,
}

impl<H: BatchHandler<Request: Clone + Debug>, G: PartialEq + Debug> Subject<'_, H, G> {
    fn parse(&self, requests: &[H::Request]) -> Vec<H::Input> {
        requests.iter().map(|request| self.handler.parse("1", request.clone()).unwrap()).collect()
    }

    async fn run(&self, transaction: &mut PgConnection, group: &[H::Request]) -> Results<G> {
        let results = self.handler.run(transaction, self.parse(group)).await.unwrap();
        results.into_iter().map(|r| r.map(self.gist).map_err(|e| e.message().to_owned())).collect()
    }

    /// Plays the steps in a transaction that is then undone. What a handler reads or remembers
    /// outside it does not see their changes, and so is stale.
    async fn play(
        &self,
        steps: &[Step<H::Request>],
        run: impl AsyncFn(&mut PgConnection, &[H::Request]) -> Results<G>,
    ) -> (Results<G>, Option<String>) {
        let mut transaction = self.deployment.pool.begin().await.unwrap();
        let mut results = Vec::new();
        for (change, group) in steps {
            transaction.execute(*change).await.unwrap();
            results.extend(run(&mut transaction, group).await);
        }
        let state = sqlx::query_scalar(AssertSqlSafe(self.state)).fetch_one(&mut *transaction);
        (results, state.await.unwrap())
    }

    async fn one_at_a_time(&self, steps: &[Step<H::Request>]) -> (Results<G>, Option<String>) {
        let each = async |transaction: &mut PgConnection, group: &[H::Request]| {
            let mut results = Vec::new();
            for request in group.chunks(1) {
                results.extend(self.run(transaction, request).await);
            }
            results
        };
        self.play(steps, each).await
    }

    async fn check_locked(&self, steps: &[Step<H::Request>]) {
        let grouped =
            self.play(steps, async |transaction, group| self.run(transaction, group).await).await;
        assert_eq!(grouped, self.one_at_a_time(steps).await, "{steps:?}");
    }

    /// Does as the engine does: the members that were not prepared, or all if a guard fails, run
    /// under locks afterwards. Returns the size of each prepared group, and whether it was written.
    async fn check_prepared(&self, steps: &[Step<H::Request>]) -> Vec<(usize, bool)>
    where
        H: PreparedHandler,
    {
        let (groups, orders) = (RefCell::new(Vec::new()), RefCell::new(Vec::new()));
        let prepare = async |transaction: &mut PgConnection, group: &[H::Request]| {
            let inputs = self.parse(group);
            let prepared = self.handler.prepare(&Vec::from_iter(&inputs)).await.unwrap();
            let mut savepoint = transaction.begin().await.unwrap();
            let is_written = match prepared.writes.run(&mut savepoint, "prepared").await {
                Ok(()) => savepoint.commit().await.is_ok(),
                Err(error) => {
                    assert!(error.to_string().contains("a guarded write"), "{error}");
                    savepoint.rollback().await.map(|()| false).unwrap()
                }
            };
            groups.borrow_mut().push((prepared.responses.iter().flatten().count(), is_written));
            let (mut results, mut first, mut rest) = (Vec::new(), Vec::new(), Vec::new());
            for (request, response) in group.iter().cloned().zip(prepared.responses) {
                match response.filter(|_| is_written) {
                    Some(response) => {
                        _ = (first.push(request), results.push(Ok((self.gist)(response))))
                    }
                    None => rest.push(request),
                }
            }
            results.extend(self.run(transaction, &rest).await);
            orders.borrow_mut().push([first, rest].concat());
            results
        };
        let prepared = self.play(steps, prepare).await;
        let reordered = Vec::from_iter(steps.iter().map(|step| step.0).zip(orders.take()));
        assert_eq!(prepared, self.one_at_a_time(&reordered).await, "{steps:?}");
        groups.take()
    }

    /// Also fails unless large groups were both written and sent back, many times each.
    async fn check_every_way(
        &self,
        changes: &'static [&'static str],
        request: impl Strategy<Value = H::Request>,
    ) where
        H: PreparedHandler,
    {
        let mut groups = Vec::new();
        for steps in cases(vec((select(changes), vec(request, 1..60)), 1..4), 24) {
            self.check_locked(&steps).await;
            groups.extend(self.check_prepared(&steps).await);
        }
        for is_written in [true, false] {
            let large = groups.iter().filter(|group| group.0 >= 10 && group.1 == is_written);
            assert!(large.count() >= 5, "{groups:?}");
        }
    }
}

fn create_order(deployment: &Deployment) -> CreateOrder {
    CreateOrder::new(
        Duration::from_secs(60),
        Clock::default(),
        Reader::new(deployment.pool.clone()),
    )
}

#[tokio::test]
async fn a_group_of_orders_equals_one_at_a_time_while_products_change() {
    let deployment = &Deployment::new().await;
    deployment
        .execute(
            "INSERT INTO products (sku, name, currency, price, available)
             VALUES ('a', 'A', 'USD', 1, 130), ('b', 'B', 'USD', 2, 245), ('c', 'C', 'EUR', 3, 3)",
        )
        .await;
    let line = (select(&["a", "a", "a", "a", "b", "b", "b", "b", "c", "unknown"]), 1..4);
    let request =
        (vec(line, 1..4), prop::option::weighted(0.2, 1..5_i64)).prop_map(|(lines, total)| {
            CreateOrderRequest { expected_total: total.and_then(usd), ..basket(&lines) }
        });
    let changes = &[
        "",
        "",
        "",
        "",
        "UPDATE products SET available = available + 40",
        "UPDATE products SET available = 9 WHERE sku = 'a'",
        "UPDATE products SET price = price + 1 WHERE sku = 'b'",
        "UPDATE products SET name = name || '!' WHERE sku = 'a'",
        "UPDATE products SET currency = 'EUR'",
    ];
    let state = "SELECT string_agg((sku, available, reserved)::text, '' ORDER BY sku)
        || (SELECT (count(*), sum(total))::text FROM orders) FROM products";

    let gist = |order: Order| (order.lines, order.total);
    Subject { deployment, handler: create_order(deployment), state, gist }
        .check_every_way(changes, request)
        .await;
}

#[tokio::test]
async fn a_large_group_of_orders_sells_exactly_what_a_rival_has_left() {
    for (before, after) in [(100, 30), (30, 100), (150, 100)] {
        let deployment = Deployment::new().await;
        let server = deployment.serve().await;
        server.api().stock("mug", 900, before).await;
        let rival = deployment.hold(&format!("UPDATE products SET available = {after}")).await;
        let handler = create_order(&deployment);
        let baskets =
            (0..100).map(|_| handler.parse("1", basket(&[("mug", 1)])).unwrap()).collect();

        let mut transaction = deployment.pool.begin().await.unwrap();
        let (results, ()) = tokio::join!(handler.run(&mut transaction, baskets), async {
            deployment.until_blocked(1).await;
            rival.commit().await.unwrap();
        });
        transaction.commit().await.unwrap();

        assert_eq!(results.unwrap().iter().flatten().count() as i64, after);
        assert_eq!(server.api().levels("mug").await, (0, after));
        assert_eq!(deployment.count("orders").await, after);
    }
}

#[tokio::test]
async fn a_prepared_write_that_waits_for_a_new_price_does_not_commit_the_old_one() {
    let deployment = Deployment::new().await;
    deployment.serve().await.api().stock("mug", 900, 100).await;
    let handler = create_order(&deployment);
    let rival = deployment.hold("UPDATE products SET price = 1000").await;
    let basket = handler.parse("1", basket(&[("mug", 1)])).unwrap();
    let prepared = handler.prepare(&[&basket; 60]).await.unwrap();

    let mut connection = deployment.pool.acquire().await.unwrap();
    let (written, ()) = tokio::join!(prepared.writes.run(&mut connection, "prepared"), async {
        deployment.until_blocked(1).await;
        rival.commit().await.unwrap();
    });
    assert!(written.is_err());
    assert_eq!(deployment.count("orders").await, 0);
}

#[tokio::test]
async fn orders_follow_the_prices_and_stock_that_another_server_sets() {
    let deployment = Deployment::new().await;
    let (seller, manager) = (deployment.serve().await, deployment.serve().await);
    let (shop, mut sold) = (seller.api(), 0);
    for (price, restock) in [(900, 100), (950, 0), (950, 0), (700, 25), (700, 80)] {
        let available = manager.api().stock("mug", price, restock).await.available;
        let orders = (0..40).map(async |_| shop.shop().create_order(basket(&[("mug", 1)])).await);
        let (placed, refused): (Vec<_>, Vec<_>) =
            futures_util::future::join_all(orders).await.into_iter().partition(Result::is_ok);

        assert_eq!(placed.len() as i64, available.min(40));
        sold += placed.len() as i64;
        assert!(placed.into_iter().all(|order| order.unwrap().into_inner().total == usd(price)));
        assert!(refused.into_iter().all(|refusal| refusal.unwrap_err().reason() == "OUT_OF_STOCK"));
    }
    assert_eq!(shop.levels("mug").await, (205 - sold, sold));
}

const POSTS: &str =
    "SELECT string_agg((slug, title, content, tags, version, source)::text, '' ORDER BY slug)
    || (SELECT count(*) FROM post_tags) FROM posts";
const POST_CHANGES: &[&str] = &[
    "",
    "",
    "UPDATE posts SET version = version + 1, title = 'Edited'",
    "DELETE FROM posts WHERE slug < 'c'",
];

fn post() -> impl Strategy<Value = Post> {
    ("[a-h][a-d]", "[ab]{2}", vec("[x-z]", 0..2)).prop_map(|(slug, title, tags)| Post {
        title,
        tags,
        ..published(&slug)
    })
}

#[tokio::test]
async fn a_group_of_posts_equals_one_at_a_time() {
    let deployment = &Deployment::new().await;
    let request = post().prop_map(|post| CreatePostRequest { post: Some(post) });
    let (handler, gist) = (CreatePost(Clock::default()), |post: Post| (post.slug, post.title));
    Subject { deployment, handler, state: POSTS, gist }
        .check_every_way(POST_CHANGES, request)
        .await;
}

#[tokio::test]
async fn a_group_of_upserts_equals_one_at_a_time() {
    let deployment = &Deployment::new().await;
    let server = deployment.serve().await;
    for slug in ["aa", "bb", "cc", "dd", "ea", "fb"] {
        server.api().create(published(slug)).await;
    }
    let request = (post(), select(&["", "", "", "feed"]), prop::bool::weighted(0.2)).prop_map(
        |(post, source, overwrite)| UpsertPostRequest {
            post: Some(Post { source: source.into(), ..post }),
            overwrite,
            update_mask: None,
        },
    );
    let handler =
        UpsertPost { clock: Clock::default(), reader: Reader::new(deployment.pool.clone()) };
    let gist = |reply: onceward_idempotency::WithMetadata<Post>| {
        (reply.0.slug, reply.0.title, reply.0.etag, reply.1.get("onceward-change").cloned())
    };
    Subject { deployment, handler, state: POSTS, gist }
        .check_every_way(POST_CHANGES, request)
        .await;
}

#[tokio::test]
async fn a_group_of_views_equals_one_at_a_time() {
    let deployment = &Deployment::new().await;
    let server = deployment.serve().await;
    let mut ids = vec!["unknown".to_owned()];
    for post in [published("a"), published("b"), Post { published: false, ..published("c") }] {
        ids.push(server.api().create(post).await.id);
    }
    let request = select(ids).prop_map(|post_id| RecordViewRequest { post_id });
    let state = "SELECT string_agg((slug, view_count)::text, '' ORDER BY slug) FROM posts";

    let subject =
        Subject { deployment, handler: RecordView, state, gist: |response| response.view_count };
    for requests in cases(vec(request, 1..80), 40) {
        subject.check_locked(&[("", requests)]).await;
    }
}
