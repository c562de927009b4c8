//! What `onceward doctor` prints, and how it exits.

use serde_json::{Value, json};

use super::Patient;
use crate::harness::{Deployment, Output, command, run};

/// A blog whose first index stayed when the composite ones came.
const BLOG: &str = r#"
    CREATE TABLE "BlogPosts" (
        "AuthorId" int, "IsPublished" bool, "IsFeatured" bool, "PublishedAt" timestamptz
    );
    CREATE INDEX "IX_Published" ON "BlogPosts" ("IsPublished");
    CREATE INDEX "IX_Published_At" ON "BlogPosts" ("IsPublished", "PublishedAt");
    CREATE INDEX "IX_Featured" ON "BlogPosts" ("IsPublished", "IsFeatured", "PublishedAt");
    CREATE INDEX "IX_Author" ON "BlogPosts" ("AuthorId", "IsPublished")"#;
const FIX: &str = r#"DROP INDEX CONCURRENTLY public."IX_Published";"#;

async fn doctor(patient: &Patient, flags: &[&str]) -> Output {
    run(command().env("DATABASE_URL", patient.database.url()).arg("doctor").args(flags)).await
}

#[tokio::test]
async fn a_leftover_single_column_index_is_reported_with_its_evidence() {
    let patient = Patient::with(BLOG).await;
    let output = doctor(&patient, &["--json"]).await;
    assert_eq!(output.code, Some(1));
    let report: Value = serde_json::from_str(&output.stdout).unwrap();
    let finding = json!({
        "kind": "redundant",
        "schema": "public",
        "table": "BlogPosts",
        "index": "IX_Published",
        "covered_by": "IX_Published_At",
        "constraint": null,
        "query": null,
        "reason": "IX_Published_At answers every query that it can",
        "size_bytes": 8192,
        "scans": 0,
        "fix": FIX,
    });
    assert_eq!(report["findings"], json!([finding]));
    assert!(report["statistics_age_seconds"].is_u64());

    let output = doctor(&patient, &[]).await;
    assert_eq!(output.code, Some(1));
    assert!(output.stdout.lines().any(|line| line == FIX), "{output:?}");
}

#[tokio::test]
async fn flags_ignore_a_finding_and_trust_young_statistics() {
    let patient = Patient::with(BLOG).await;
    let text = doctor(&patient, &["--ignore", "IX_Published"]).await.success();
    assert!(text.contains("too soon to call unused: 2"), "{text}");
    let text = doctor(&patient, &["--unused-after", "0s"]).await.stdout;
    assert_eq!(text.lines().filter(|line| line.starts_with("unused")).count(), 2, "{text}");
}

#[tokio::test]
async fn a_name_cannot_steer_the_terminal() {
    let sql = r#"CREATE TABLE t (a int UNIQUE); CREATE INDEX U&"\001b[2J" ON t (a)"#;
    let text = doctor(&Patient::with(sql).await, &[]).await.stdout;
    assert!(text.contains("[2J") && !text.contains('\u{1b}'), "{text:?}");
}

#[tokio::test]
async fn a_fresh_onceward_database_is_clean() {
    let text = Deployment::new().await.run(&["doctor"]).await.success();
    assert!(text.contains("posts_by_time") && text.ends_with("Nothing needs action.\n"), "{text}");
}
