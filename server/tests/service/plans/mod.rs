//! The plans of the service's own queries, and the check that guards them.

use std::time::Duration;

use onceward::{
    doctor::{self, Kind, Report, Thresholds, plans::Verdict},
    migrate,
    queries::{self, IndexedQuery},
};
use onceward_postgres::testing::Cluster;
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};

use crate::{
    doctor::Patient,
    harness::{Deployment, eventually},
};

const INSERT_POSTS: &str = include_str!("../../../benches/indexes/posts.sql");

async fn empty() -> Patient {
    let patient = Patient::with("").await;
    migrate::apply(&patient.database.url().parse().unwrap()).await.unwrap();
    patient
}

/// A fifth of the published posts are scheduled, and one author wrote half.
async fn with_posts(posts: u32, percent_drafts: u32) -> Patient {
    let mut patient = empty().await;
    let arguments = format!("0, {posts} - 1, {posts}, {percent_drafts}, false, 20");
    patient.run(&format!("PREPARE posts AS {INSERT_POSTS}; EXECUTE posts({arguments})")).await;
    patient.run("ANALYZE").await;
    patient
}

async fn skewed() -> Patient {
    let mut patient = with_posts(5000, 80).await;
    patient.run(include_str!("skewed.sql")).await;
    patient.run("ANALYZE").await;
    patient
}

fn assert_all(report: &Report, verdict: Verdict) {
    assert!(report.findings.is_empty(), "{:#?}", report.findings);
    assert_eq!(report.plans.len(), queries::all().len());
    assert!(report.plans.iter().all(|check| check.verdict == verdict), "{report:#?}");
}

/// Why the plan of the query on `index` is faulty.
fn fault(report: &Report, index: &str) -> String {
    let found = report.findings.iter().find(|f| f.kind == Kind::Plan && f.subject() == index);
    found.unwrap_or_else(|| panic!("nothing is wrong with {index}:\n{report:#?}")).reason.clone()
}

#[tokio::test]
async fn every_query_is_served_by_its_index_on_skewed_data() {
    assert_all(&skewed().await.examine().await, Verdict::Sound);
}

/// The server keeps a plan that it made then, however the table grows.
#[tokio::test]
async fn plans_made_while_the_tables_are_empty_are_sound_too() {
    let mut patient = empty().await;
    patient.thresholds.small_table = 0;
    assert_all(&patient.examine().await, Verdict::Sound);
}

#[tokio::test]
async fn tables_that_outgrow_the_statistics_of_one_row_get_new_ones_and_sound_plans() {
    let mut patient = with_posts(1, 0).await;
    patient.thresholds.small_table = 0;
    let report = patient.examine().await;
    let by_id = report.plans.iter().find(|check| check.query == "get posts by id").unwrap();
    assert_eq!(by_id.verdict, Verdict::Sound);

    let deployment = Deployment::on(patient.database.url()).await;
    patient.run("ALTER TABLE onceward.posts SET (autovacuum_enabled = off)").await;
    patient
        .run("EXECUTE posts(1, 199, 200, 20, false, 20); SELECT pg_stat_force_next_flush()")
        .await;
    let _server = deployment.serve().await;
    let analyzed = "pg_class WHERE oid = 'onceward.posts'::regclass AND reltuples = 200";
    eventually("the table is analyzed", async || deployment.count(analyzed).await == 1).await;
    let findings = patient.examine().await.findings;
    assert!(
        findings.iter().all(|finding| finding.table.as_deref() != Some("posts")),
        "{findings:#?}"
    );
}

#[tokio::test]
async fn a_fresh_or_small_database_raises_no_alarm() {
    for mut patient in [empty().await, with_posts(1, 0).await, with_posts(300, 50).await] {
        patient.thresholds.unused_after = Duration::ZERO;
        assert_all(&patient.examine().await, Verdict::SmallTable);
        patient.run("VACUUM ANALYZE").await;
        assert_all(&patient.examine().await, Verdict::SmallTable);
    }
}

#[tokio::test]
async fn no_index_lacks_a_query_or_a_rule() {
    let mut patient = empty().await;
    let without_rule: Vec<String> = sqlx::query_scalar(
        "SELECT relname::text FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid
         WHERE relnamespace::regnamespace::text LIKE 'onceward%' AND NOT indisunique",
    )
    .fetch_all(&mut patient.connection)
    .await
    .unwrap();
    assert!(!without_rule.is_empty());
    for index in without_rule {
        assert!(queries::all().iter().any(|query| query.index == index), "{index} has no query");
    }
    // Naming an index shields it from the other findings, and none may need that shield.
    let findings = patient.examine_with(&[]).await.findings;
    assert!(findings.is_empty(), "{findings:#?}");
}

#[tokio::test]
async fn a_page_costs_the_same_whatever_the_size_and_the_share_of_drafts() {
    let mut reports = Vec::new();
    for (posts, percent_drafts) in [(2000, 5), (10_000, 5), (10_000, 95)] {
        let mut patient = with_posts(posts, percent_drafts).await;
        // The samples take their filter from the last post, and must have a page to fill.
        patient
            .run(
                "UPDATE onceward.posts SET author_id = 'prolific', tags = '{popular}'
                     WHERE id IN (SELECT id FROM onceward.posts ORDER BY id DESC LIMIT 1)",
            )
            .await;
        reports.push(patient.examine().await);
    }
    for index in ["posts_by_time", "posts_by_featured", "posts_by_author", "posts_by_tag"] {
        let pages = reports.iter().map(|report| {
            report.plans.iter().find(|check| check.index == index).unwrap().pages.unwrap()
        });
        let (least, most) = (pages.clone().min().unwrap(), pages.max().unwrap());
        assert!(most * 2 <= least * 3, "{index} reads from {least} to {most} pages");
    }
}

#[tokio::test]
async fn a_dropped_index_is_found_and_its_fix_brings_it_back() {
    let mut patient = empty().await;
    for index in ["posts_by_time", "posts_by_author", "posts_to_announce", "outbox_by_due_time"] {
        patient.run(&format!("DROP INDEX onceward.{index}")).await;
        assert!(fault(&patient.examine().await, index).contains("missing"));
        patient.cure().await;
    }
}

#[tokio::test]
async fn swapped_columns_are_found_and_the_fix_puts_them_back() {
    let mut patient = skewed().await;
    for (index, table, columns) in [
        ("posts_by_time", "posts", "published_at, is_published, id"),
        ("posts_by_time", "posts", "published_at, id, is_published"),
        ("posts_by_time", "posts", "is_published, id, published_at"),
        ("posts_by_featured", "posts", "is_published, published_at, id, is_featured"),
        ("posts_by_author", "posts", "is_published, published_at, id, author_id"),
        ("orders_by_customer", "orders", "id, customer_id"),
        ("outbox_by_due_time", "outbox", "due_time, destination"),
    ] {
        let swap = format!("CREATE INDEX {index} ON onceward.{table} ({columns})");
        patient.run(&format!("DROP INDEX onceward.{index}; {swap}")).await;
        assert!(fault(&patient.examine().await, index).contains(" plan "));
        patient.cure().await;
    }
}

#[tokio::test]
async fn each_way_for_a_query_to_miss_its_index_is_named() {
    let patient = with_posts(2000, 50).await;
    for (clauses, expected) in [
        ("WHERE title = 'Post 1'", "reads the whole of posts"),
        ("WHERE author_id = 'prolific'", "uses posts_by_author instead"),
        ("WHERE slug = 'a'", "does not use the index"),
        ("WHERE is_published AND published_at < now() ORDER BY title LIMIT 5", "sorts"),
        (
            "WHERE is_published AND title LIKE '%99' ORDER BY published_at LIMIT 5",
            "throws them away",
        ),
        ("WHERE is_published AND nonsense", "could not be checked"),
    ] {
        let sql = format!("SELECT title FROM onceward.posts {clauses}").leak();
        let query = IndexedQuery { name: "bad", sql, index: "posts_by_time", samples: &["SELECT"] };
        let fault = fault(&patient.examine_with(&[query]).await, query.index);
        assert!(fault.contains(expected), "{clauses}: {fault}");
    }
}

#[tokio::test]
async fn the_check_neither_writes_nor_waits_for_a_locked_row() {
    let mut patient = skewed().await;
    patient
        .run("BEGIN; SELECT FROM onceward.products, onceward_idempotency.expiry FOR UPDATE")
        .await;
    let report = patient.examine().await;
    assert_all(&report, Verdict::Sound);
    let writing = queries::all().into_iter().zip(&report.plans).filter(|(query, _)| {
        ["UPDATE", "DELETE", "INSERT"].iter().any(|word| query.sql.contains(word))
    });
    let pages: Vec<_> = writing.map(|(_, check)| check.pages).collect();
    assert!(!pages.is_empty() && pages.iter().all(Option::is_none), "{report:#?}");
}

#[tokio::test]
async fn a_standby_and_a_role_that_may_only_read_raise_no_alarm() {
    let primary = Cluster::new().await;
    migrate::apply(&primary.url().parse().unwrap()).await.unwrap();
    let standby = primary.standby().await;
    let thresholds = Thresholds { unused_after: Duration::MAX, small_table: 0 };
    for (role, reading, writing) in [
        ("NONE", Verdict::Sound, Verdict::Sound),
        ("pg_read_all_data", Verdict::Sound, Verdict::NotPermitted),
        ("pg_signal_backend", Verdict::NotPermitted, Verdict::NotPermitted),
    ] {
        let mut connection = PgConnection::connect(standby.url()).await.unwrap();
        connection.execute(AssertSqlSafe(format!("SET ROLE {role}"))).await.unwrap();
        let report = doctor::examine(connection, &Default::default(), &queries::all(), thresholds)
            .await
            .unwrap();
        assert!(report.findings.is_empty(), "{:#?}", report.findings);
        let verdict = |index| report.plans.iter().find(|c| c.index == index).unwrap().verdict;
        assert_eq!([verdict("posts_by_time"), verdict("outbox_by_due_time")], [reading, writing]);
    }
}

#[tokio::test]
async fn an_ordinary_blog_with_nothing_scheduled_raises_no_alarm() {
    let mut patient = with_posts(3000, 5).await;
    patient.run("DELETE FROM onceward.posts WHERE published_at > now()").await;
    patient.run("VACUUM ANALYZE").await;
    let findings = patient.examine().await.findings;
    assert!(findings.is_empty(), "{findings:#?}");
}

#[tokio::test]
async fn a_custom_plan_that_takes_a_costly_way_round_is_found() {
    let mut patient = with_posts(3000, 5).await;
    // The planner believes that one author wrote everything, and is then proved wrong.
    patient
        .run(
            "ALTER TABLE onceward.posts SET (autovacuum_enabled = off), ALTER author_id SET STATISTICS 100;
             UPDATE onceward.posts SET author_id = 'prolific';
             ANALYZE onceward.posts;
             UPDATE onceward.posts SET author_id = 'another'
             WHERE id <> (SELECT id FROM onceward.posts ORDER BY id DESC LIMIT 1)",
        )
        .await;
    let fault = fault(&patient.examine().await, "posts_by_author");
    assert!(fault.contains("its custom plan uses posts_by_time instead"), "{fault}");
}
