//! Which index may go because another does its job.

use super::Patient;

/// Makes the indexes `x`, `y` and `z` on a table of their own, for each case in turn.
async fn assert_verdicts(cases: &[(&[&str], &[&str])]) {
    let mut patient = Patient::with("").await;
    for (indexes, expected) in cases {
        patient.run("CREATE TABLE t (a text NOT NULL, b text, c text)").await;
        for (name, index) in ["x", "y", "z"].iter().zip(*indexes) {
            let sql = match index.split_once(' ') {
                Some(("UNIQUE", rest)) => format!("CREATE UNIQUE INDEX {name} ON t {rest}"),
                Some(("CONSTRAINT", rest)) => format!("ALTER TABLE t ADD CONSTRAINT {name} {rest}"),
                _ => format!("CREATE INDEX {name} ON t {index}"),
            };
            patient.run(&sql).await;
        }
        assert_eq!(patient.findings().await, *expected, "{indexes:?}");
        if !expected.is_empty() {
            patient.cure().await;
        }
        patient.run("DROP TABLE t").await;
    }
}

#[tokio::test]
async fn an_index_goes_when_another_does_its_whole_job() {
    let redundant: &[&str] = &["Redundant x by y"];
    assert_verdicts(&[
        (&["(a)", "(a, b)"], redundant),
        (&["(a)", "UNIQUE (a, b)"], redundant),
        (&["(a)", "CONSTRAINT PRIMARY KEY (a)"], redundant),
        (&["(a)", "(a) INCLUDE (b)"], redundant),
        (&["(a) INCLUDE (b)", "(a, b)"], redundant),
        (&["(a DESC, b DESC)", "(a, b, c)"], redundant),
        (&["(lower(a))", "(lower(a), b)"], redundant),
        (&["(a) WHERE c IS NULL", "(a, b) WHERE c IS NULL"], redundant),
    ])
    .await;
}

#[tokio::test]
async fn one_of_several_twins_stays_and_no_cover_is_dropped() {
    assert_verdicts(&[
        (&["(a)", "(a)"], &["Duplicate y by x"]),
        (&["(a)", "(a)", "(a DESC)"], &["Duplicate y by x", "Duplicate z by x"]),
        (&["USING hash (a)", "USING hash (a)"], &["Duplicate y by x"]),
        (&["UNIQUE (a)", "CONSTRAINT PRIMARY KEY (a)"], &["Duplicate x by y"]),
        (&["(a)", "(a, b)", "(a, b, c)"], &["Redundant x by z", "Redundant y by z"]),
        (&["(a)", "(a)", "(a, b)"], &["Redundant x by z", "Redundant y by z"]),
    ])
    .await;
}

#[tokio::test]
async fn an_index_stays_when_it_differs_in_a_way_that_matters() {
    let pairs: [&[&str]; _] = [
        &["UNIQUE (a)", "CONSTRAINT PRIMARY KEY (a, b)"],
        &["UNIQUE (a)", "CONSTRAINT UNIQUE (a) DEFERRABLE"],
        &["UNIQUE (b) NULLS NOT DISTINCT", "CONSTRAINT UNIQUE (b)"],
        &["CONSTRAINT UNIQUE (a)", "CONSTRAINT PRIMARY KEY (a)"],
        &["(b)", "(a, b)"],
        &["(a, b DESC)", "(a, b, c)"],
        &["(a NULLS FIRST)", "(a, b)"],
        &["(a) INCLUDE (c)", "(a, b)"],
        &["(a)", "(a, b) WHERE c IS NULL"],
        &["(a) WHERE c IS NULL", "(a, b)"],
        &["(a)", "(a COLLATE \"POSIX\", b)"],
        &["(a)", "(a text_pattern_ops, b)"],
        &["(a)", "USING brin (a, b)"],
        &["USING brin (a)", "USING brin (a, b)"],
        &["(lower(a))", "(upper(b))"],
    ];
    assert_verdicts(&pairs.map(|pair| (pair, &[][..]))).await;
}

#[tokio::test]
async fn an_index_stays_when_something_depends_on_it() {
    let patient = Patient::with(
        "CREATE TABLE replicated (a int NOT NULL UNIQUE);
         CREATE UNIQUE INDEX identity ON replicated (a);
         ALTER TABLE replicated REPLICA IDENTITY USING INDEX identity;

         CREATE TABLE parents (a int);
         CREATE UNIQUE INDEX referenced ON parents (a);
         CREATE TABLE children (a int PRIMARY KEY REFERENCES parents (a));
         ALTER TABLE parents ADD PRIMARY KEY (a);

         CREATE TABLE ordered (a int, b int, UNIQUE (a, b));
         CREATE INDEX clustering ON ordered (a);
         ALTER TABLE ordered CLUSTER ON clustering;

         CREATE TABLE whole (a int, b int) PARTITION BY LIST (a);
         CREATE TABLE part PARTITION OF whole DEFAULT;
         CREATE INDEX inherited ON whole (a);
         CREATE INDEX local ON part (a, b)",
    )
    .await;
    assert_eq!(patient.findings().await, [""; 0]);
}

#[tokio::test]
async fn a_partitioned_index_goes_whole_and_its_parts_cover_nothing() {
    let mut patient = Patient::with(
        "CREATE TABLE whole (a int, b int) PARTITION BY LIST (a);
         CREATE TABLE part PARTITION OF whole DEFAULT;
         CREATE INDEX narrow ON whole (a);
         CREATE INDEX wide ON whole (a, b);
         CREATE INDEX local ON part (a)",
    )
    .await;
    let expected = ["Redundant local by part_a_b_idx", "Redundant narrow by wide"];
    assert_eq!(patient.findings().await, expected);
    patient.cure().await;
}

#[tokio::test]
async fn of_two_twins_the_one_in_use_stays() {
    let patient = Patient::with(
        "CREATE TABLE t (a int);
         CREATE INDEX older ON t (a);
         CREATE INDEX newer ON t (a);
         SET enable_seqscan = off;
         SELECT FROM t WHERE a = 1;
         SELECT pg_stat_force_next_flush()",
    )
    .await;
    let report = patient.examine().await;
    let [finding] = &report.findings[..] else { panic!("{report:#?}") };
    assert_eq!(finding.scans, Some(0));
}

#[tokio::test]
async fn a_fix_quotes_whatever_the_names_hold() {
    let mut patient = Patient::with(
        r#"CREATE SCHEMA "My Shop";
           CREATE TABLE "My Shop"."order" ("user" int PRIMARY KEY, "b""c" int);
           ALTER TABLE "My Shop"."order" ADD FOREIGN KEY ("b""c") REFERENCES "My Shop"."order";
           CREATE INDEX "x"";DROP TABLE y;--" ON "My Shop"."order" ("user")"#,
    )
    .await;
    let report = patient.examine().await;
    let expected = [
        r#"DROP INDEX CONCURRENTLY "My Shop"."x"";DROP TABLE y;--";"#,
        r#"CREATE INDEX CONCURRENTLY ON "My Shop"."order" ("b""c");"#,
    ];
    assert_eq!(report.fixes(), expected);
    patient.cure().await;
}

#[tokio::test]
async fn an_index_stays_beside_a_cover_that_would_read_many_times_its_pages() {
    let mut patient = Patient::with(
        "CREATE TABLE t AS
         SELECT n % 2 AS a, n AS b, repeat(md5(n::text), 6) AS c FROM generate_series(1, 30000) n;
         CREATE INDEX small ON t (a);
         CREATE INDEX wide ON t (a, b, c)",
    )
    .await;
    assert_eq!(patient.findings().await, [""; 0]);

    let narrow = "CREATE INDEX narrow ON t (a, b DESC, (b::bigint))";
    patient.run(narrow).await;
    assert_eq!(patient.findings().await, ["Redundant small by narrow"]);

    patient
        .run("DROP INDEX narrow, wide; SET enable_seqscan = off; SELECT FROM t WHERE a = 1")
        .await;
    patient.run(&format!("{narrow}; SELECT pg_stat_force_next_flush()")).await;
    assert_eq!(patient.findings().await, [""; 0]);
}
