//! `onceward migrate`, on the service's own migrations.

use onceward_postgres::testing::TestDatabase;

use crate::harness::{Deployment, command, run};

/// The second word of the line about `migration`.
fn state<'a>(status: &'a str, migration: &str) -> &'a str {
    let line = status.lines().find(|line| line.starts_with(migration));
    line.and_then(|line| line.split_whitespace().nth(1)).unwrap_or_else(|| panic!("{status}"))
}

#[tokio::test]
async fn status_and_repair_apply_nothing_and_migrate_applies_once() {
    let database = TestDatabase::new().await;
    let migrate = async |action: &[&str]| {
        run(command().env("DATABASE_URL", database.url()).arg("migrate").args(action))
            .await
            .success()
    };
    assert_eq!(migrate(&["repair"]).await, "Nothing to repair\n");
    assert_eq!(state(&migrate(&["status"]).await, "0001_clients"), "pending");
    assert!(migrate(&[]).await.starts_with("Applied 0001_clients\n"));
    assert_eq!(migrate(&[]).await, "Nothing to apply\n");
    assert_eq!(state(&migrate(&["status"]).await, "0001_clients"), "applied");
}

#[tokio::test]
async fn the_server_starts_beside_renumbered_and_unknown_migrations() {
    let deployment = Deployment::new().await;
    deployment
        .execute(
            "UPDATE onceward.migrations SET number = 20260920154332 WHERE number = 2;
             INSERT INTO onceward.migrations VALUES ('\\x00', 9999, 'newer', now());
             ALTER TABLE onceward.posts ADD subtitle text",
        )
        .await;
    let status = deployment.run(&["migrate", "status"]).await.success();
    assert_eq!([state(&status, "0002_blog"), state(&status, "9999")], ["renumbered", "unknown"]);
    assert!(deployment.serve().await.log().contains("onceward migrate repair"));

    assert_eq!(deployment.run(&["migrate", "repair"]).await.success(), "Repaired 0002_blog\n");
    assert_eq!(deployment.run(&["migrate", "repair"]).await.success(), "Nothing to repair\n");
}

#[tokio::test]
async fn an_edit_fails_every_command_until_it_is_accepted() {
    let deployment = Deployment::new().await;
    deployment.execute("UPDATE onceward.migrations SET checksum = '\\x00' WHERE number = 2").await;
    let status = deployment.run(&["migrate", "status"]).await;
    assert_eq!((status.code, state(&status.stdout, "0002_blog")), (Some(1), "edited"));
    for arguments in [&["migrate"][..], &["migrate", "repair"], &["serve", "--listen=127.0.0.1:0"]]
    {
        assert!(deployment.run(arguments).await.failure().contains("0002_blog was edited"));
    }

    let mistyped = deployment.run(&["migrate", "repair", "--accept-edit", "9999"]).await.failure();
    assert!(mistyped.contains("no migration has the number 9999"), "{mistyped}");
    deployment.run(&["migrate", "repair", "--accept-edit", "2"]).await.success();
    deployment.run(&["migrate", "status"]).await.success();
}
