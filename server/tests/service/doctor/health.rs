//! Invalid indexes, unused ones, and foreign keys that have none.

use std::time::Duration;

use sqlx::{Connection, Executor, PgConnection};

use super::Patient;

#[tokio::test]
async fn an_invalid_index_covers_nothing_and_is_rebuilt_or_dropped() {
    let mut patient = Patient::with(
        "CREATE TABLE t (a int, b int);
         INSERT INTO t VALUES (1, 1), (1, 1);
         CREATE INDEX narrow ON t (a)",
    )
    .await;
    patient.try_run("CREATE UNIQUE INDEX CONCURRENTLY wide ON t (a, b)").await.unwrap_err();
    assert_eq!(patient.findings().await, ["Invalid wide"]);

    patient.run("DELETE FROM t").await;
    let rebuild = patient.examine().await.fixes().concat();
    patient.run("CREATE UNIQUE INDEX second_try ON t (a, b); DROP INDEX narrow").await;
    assert_eq!(patient.findings().await, ["Invalid wide by second_try"]);
    patient.run(&rebuild).await;
    assert_eq!(patient.findings().await, ["Duplicate wide by second_try"]);
}

#[tokio::test]
async fn a_partitioned_index_that_misses_a_partition_is_invalid() {
    let mut patient = Patient::with(
        "CREATE TABLE whole (a int) PARTITION BY LIST (a);
         CREATE TABLE part PARTITION OF whole DEFAULT;
         CREATE INDEX hollow ON ONLY whole (a)",
    )
    .await;
    assert_eq!(patient.findings().await, ["Invalid hollow"]);
    patient.cure().await;
}

#[tokio::test]
async fn an_index_that_is_still_being_built_is_left_alone() {
    let mut patient = Patient::with("CREATE TABLE t (a int)").await;
    patient.run("BEGIN; INSERT INTO t VALUES (1)").await;
    let mut builder = PgConnection::connect(patient.database.url()).await.unwrap();
    let meanwhile = async {
        loop {
            let report = patient.examine().await;
            assert!(report.findings.is_empty(), "{report:#?}");
            if report.indexes == 1 {
                break patient.run("COMMIT").await;
            }
        }
    };
    let (built, ()) =
        tokio::join!(builder.execute("CREATE INDEX CONCURRENTLY ON t (a)"), meanwhile);
    built.unwrap();
}

#[tokio::test]
async fn an_index_is_unused_only_on_old_statistics_and_if_nothing_counts_on_it() {
    let mut patient = Patient::with(
        "CREATE TABLE t (id int PRIMARY KEY, parent int REFERENCES t, a int, b int, c int, d int);
         CREATE INDEX idle ON t (d);
         CREATE INDEX scanned ON t (c);
         CREATE UNIQUE INDEX rule ON t (b);
         CREATE INDEX for_foreign_key ON t (parent);
         CREATE INDEX narrow ON t (a);
         CREATE INDEX cover ON t (a, b);
         SET enable_seqscan = off;
         SELECT FROM t WHERE c = 1;
         SELECT pg_stat_force_next_flush()",
    )
    .await;
    assert_eq!(patient.findings().await, ["Redundant narrow by cover"]);
    assert_eq!(patient.examine().await.unscanned, 1);

    patient.thresholds.unused_after = Duration::ZERO;
    assert_eq!(patient.findings().await, ["Redundant narrow by cover", "Unused idle"]);
}

#[tokio::test]
async fn a_foreign_key_needs_an_index_that_leads_with_its_columns() {
    let mut patient =
        Patient::with("CREATE TABLE parents (a int, b int, PRIMARY KEY (a, b))").await;
    for (index, serves) in [
        ("INDEX ON children (a, b)", true),
        ("INDEX ON children (b, a, c)", true),
        ("INDEX ON children (a, b) WHERE a IS NOT NULL AND b IS NOT NULL", true),
        ("UNIQUE INDEX ON children (b)", true),
        ("INDEX ON children (c, a, b)", false),
        ("INDEX ON children (a, c) INCLUDE (b)", false),
        ("INDEX ON children (a, b) WHERE c IS NOT NULL", false),
    ] {
        let table =
            "children (a int, b int, c int, CONSTRAINT f FOREIGN KEY (a, b) REFERENCES parents)";
        patient.run(&format!("CREATE TABLE {table}; CREATE {index}")).await;
        let expected: &[&str] = if serves { &[] } else { &["UnindexedForeignKey f"] };
        assert_eq!(patient.findings().await, expected, "{index}");
        patient.run("DROP TABLE children").await;
    }
}

#[tokio::test]
async fn a_partitioned_foreign_key_needs_an_index_on_every_partition() {
    let mut patient = Patient::with(
        "CREATE TABLE parents (a int PRIMARY KEY);
         CREATE TABLE whole (a int CONSTRAINT f REFERENCES parents) PARTITION BY LIST (a);
         CREATE TABLE ones PARTITION OF whole FOR VALUES IN (1);
         CREATE TABLE others PARTITION OF whole DEFAULT;
         CREATE INDEX ON ones (a)",
    )
    .await;
    assert_eq!(patient.findings().await, ["UnindexedForeignKey f"]);
    patient.cure().await;
}

#[tokio::test]
async fn dropping_an_unused_index_keeps_the_estimates_that_its_expression_gave() {
    let mut patient = Patient::with(
        "CREATE TABLE t AS SELECT CASE WHEN n % 10 > 0 THEN 'Tea' ELSE n::text END AS a
         FROM generate_series(1, 5000) n;
         CREATE INDEX lowered ON t (lower(a));
         ANALYZE t",
    )
    .await;
    patient.thresholds.unused_after = Duration::ZERO;
    assert_eq!(patient.findings().await, ["Unused lowered"]);
    patient.cure().await;
    let plan = sqlx::query_scalar("EXPLAIN SELECT FROM t WHERE lower(a) = 'tea'");
    let plan: String = plan.fetch_one(&mut patient.connection).await.unwrap();
    assert!(plan.contains("rows=4500 "), "{plan}");
}
