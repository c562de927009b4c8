//! The PostgreSQL that every side runs on, and its data.

use std::cell::Cell;

use onceward_postgres::testing::Cluster;
use uuid::Uuid;

use crate::{
    Options,
    distance::{Distance, SLOW_FLUSH, delaying_proxy},
    harness::Deployment,
};

pub const PRODUCTS: u32 = 10_000;

/// A database that has been running reuses its WAL files. In a new one, whichever side goes first
/// would pay for making them.
const WRITE_WAL: &str =
    "SELECT pg_logical_emit_message(true, '', repeat('w', 1 << 20)) FROM generate_series(1, 512)";

pub struct Stage {
    pub options: Options,
    pub deployment: Deployment,
    pub cluster: Cluster,
    distance: Distance,
    posts: Cell<u32>,
}

impl Stage {
    pub async fn new(options: Options, distance: Distance) -> Self {
        let mut settings = vec![("min_wal_size", "1GB")];
        settings.extend(SLOW_FLUSH.into_iter().filter(|_| distance == Distance::Far));
        let cluster = Cluster::with_settings(&settings).await;
        let mut deployment = Deployment::on(cluster.url()).await;
        if distance == Distance::Far {
            let mut url = url::Url::parse(cluster.url()).unwrap();
            url.set_port(Some(delaying_proxy(cluster.port()))).unwrap();
            deployment.url = url.into();
        }
        deployment.execute(include_str!("procedure.sql")).await;
        deployment.execute(WRITE_WAL).await;
        deployment.execute("CHECKPOINT").await;
        Self { options, deployment, cluster, distance, posts: Cell::new(0) }
    }

    /// Heads the first column of a table.
    pub fn name(&self) -> &'static str {
        match self.distance {
            Distance::Near => "Near",
            Distance::Far => "Far",
        }
    }

    pub async fn describe(&self) {
        let facts = "SELECT current_setting('server_version'), current_setting('fsync'),
            current_setting('synchronous_commit')";
        let (version, fsync, synchronous): (String, String, String) =
            sqlx::query_as(facts).fetch_one(&self.deployment.pool).await.unwrap();
        assert_eq!([&*fsync, &*synchronous], ["on", "on"]);
        let cores = std::thread::available_parallelism().unwrap();
        println!("PostgreSQL {version} with fsync and synchronous commit on; {cores} cores.");
        println!("Medians of {} runs of {:?}.", self.options.rounds, self.options.run);
    }

    /// Empties what writes fill, so that every run starts from the same state. Events are queued
    /// for one destination that no server delivers to.
    pub async fn reset(&self) {
        self.deployment.execute("TRUNCATE onceward_idempotency.keys").await;
        self.reset_all_but_keys().await;
    }

    pub async fn reset_all_but_keys(&self) {
        let sql = format!(
            "TRUNCATE onceward.orders, onceward.outbox, onceward.products;
             INSERT INTO onceward.products (sku, name, currency, price, available)
             SELECT 'sku-' || n, 'Product number ' || n, 'USD', 100 + n, 1000000000
             FROM generate_series(0, {PRODUCTS} - 1) AS n
             UNION ALL SELECT 'sold-out', 'A product that is gone', 'USD', 100, 0"
        );
        self.deployment.execute(&sql).await;
        onceward::outbox::registry::activate(&self.deployment.pool, "webhook").await.unwrap();
        self.deployment.execute("VACUUM ANALYZE onceward.products").await;
        self.deployment.execute("CHECKPOINT").await;
    }

    pub async fn clear_posts(&self) {
        let sql = "LOCK onceward.post_indexer;
            TRUNCATE onceward.post_index_queue, onceward.posts, onceward.post_tags,
                onceward.post_revisions, onceward.post_search, onceward.post_counts";
        self.deployment.execute(sql).await;
        self.posts.set(0);
    }

    /// Makes the posts numbered from 0 to `count`, with 1 KiB of content. One in a hundred has a
    /// tag, and one in ten thousand a rare one.
    pub async fn ensure_posts(&self, count: u32) {
        let first = self.posts.get();
        if first >= count {
            return;
        }
        if first == 0 {
            self.clear_posts().await;
        }
        let sql = format!(
            "INSERT INTO onceward.posts (id, slug, title, summary, content, author_id, byline, tags,
                 is_published, publish_time)
             SELECT lpad(to_hex(n + 1), 32, '0')::uuid, 'post-' || n, 'The title of post ' || n,
                 repeat(md5(n::text), 3), repeat(md5(n::text), 32), 'author-' || n % 100,
                 'Author ' || n % 100,
                 CASE WHEN n % 10000 = 0 THEN '{{rare}}' WHEN n % 100 = 0 THEN '{{common}}'
                     ELSE '{{}}'::text[] END,
                 true, timestamptz '2020-01-01' + n * interval '1 second'
             FROM generate_series({first}, {count} - 1) AS n"
        );
        self.deployment.execute(&sql).await;
        // Servers would otherwise index them all while something else is measured.
        let sql = "TRUNCATE onceward.post_index_queue;
            UPDATE onceward.post_indexer SET backfill_after = NULL";
        self.deployment.execute(sql).await;
        self.deployment.execute("VACUUM ANALYZE onceward.posts, onceward.post_tags").await;
        self.deployment.execute("CHECKPOINT").await;
        self.posts.set(count);
    }
}

pub fn post_id(number: u32) -> String {
    Uuid::from_u128(u128::from(number) + 1).to_string()
}
