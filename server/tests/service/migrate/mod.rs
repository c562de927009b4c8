//! The migration ledger, against histories made for each test.

mod command;

use futures_util::future::try_join_all;
use onceward::migrate::{self, History, Label, Migrator, State};
use onceward_postgres::testing::TestDatabase;
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection, postgres::PgConnectOptions};

use crate::harness::eventually;

type File = (&'static str, &'static str);

const NOTES: File = ("0001_notes.sql", "CREATE TABLE onceward.notes (\n    body text\n);\n");
/// Leaves a row each time it runs.
const GREET: File = ("0002_greet.sql", "INSERT INTO onceward.notes VALUES ('hello')");
const INDEX: File = (
    "0003_index.sql",
    "-- no-transaction
     CREATE UNIQUE INDEX CONCURRENTLY IF NOT EXISTS notes_by_body ON onceward.notes (body)",
);
const NOTE_COUNT: &str = "SELECT count(*) FROM onceward.notes";
const VALID_INDEXES: &str =
    "SELECT count(*) FROM pg_index WHERE indrelid = 'onceward.notes'::regclass AND indisvalid";

struct Site {
    options: PgConnectOptions,
    _database: TestDatabase,
}

impl Site {
    async fn with(files: &[File]) -> Self {
        let database = TestDatabase::new().await;
        let site = Self { options: database.url().parse().unwrap(), _database: database };
        site.apply(files).await.unwrap();
        site
    }

    async fn migrator(&self, files: &[File]) -> Migrator {
        let history = History::from_files(files).unwrap();
        Migrator::new(self.run("").await, &Default::default(), history).await.unwrap()
    }

    async fn apply(&self, files: &[File]) -> anyhow::Result<Vec<String>> {
        let applied = self.migrator(files).await.apply().await?;
        Ok(applied.iter().map(Label::to_string).collect())
    }

    async fn states(&self, files: &[File]) -> Vec<State> {
        let entries = self.migrator(files).await.status().await.unwrap();
        entries.into_iter().map(|entry| entry.state).collect()
    }

    /// Runs `sql`, and returns its connection with whatever transaction that left open.
    async fn run(&self, sql: &str) -> PgConnection {
        let mut connection = PgConnection::connect_with(&self.options).await.unwrap();
        connection.execute(AssertSqlSafe(sql)).await.unwrap();
        connection
    }

    async fn count(&self, sql: &'static str) -> i64 {
        sqlx::query_scalar(sql).fetch_one(&mut self.run("").await).await.unwrap()
    }

    async fn until_a_statement_waits_for_a_lock(&self) {
        let waiting = "SELECT count(*) FROM pg_stat_activity
                       WHERE datname = current_database() AND wait_event_type = 'Lock'";
        eventually("a statement waits for a lock", async || self.count(waiting).await > 0).await;
    }
}

#[tokio::test]
async fn ten_replicas_apply_each_migration_once_even_a_concurrent_index() {
    let site = Site::with(&[]).await;
    let replicas = (0..10).map(|_| site.apply(&[NOTES, GREET, INDEX]));
    let applied = try_join_all(replicas).await.unwrap().concat();
    assert_eq!(applied, ["0001_notes", "0002_greet", "0003_index"]);
    assert_eq!(site.count(NOTE_COUNT).await, 1);
    assert_eq!(site.count(VALID_INDEXES).await, 1);
}

#[tokio::test]
async fn ten_replicas_create_the_real_schema_together() {
    let site = Site::with(&[]).await;
    let options = &site.options;
    let applied = try_join_all((0..10).map(|_| migrate::apply(options))).await.unwrap().concat();
    assert_eq!(applied.len(), onceward_api::MIGRATIONS.files().count());
    assert_eq!(site.count("SELECT count(*) FROM onceward_idempotency.keys").await, 0);
}

#[tokio::test]
async fn an_older_binary_starts_while_a_newer_one_is_still_migrating() {
    let site = Site::with(&[NOTES]).await;
    let mut writer = site.run("BEGIN; INSERT INTO onceward.notes VALUES ('slow')").await;
    let meanwhile = async {
        site.until_a_statement_waits_for_a_lock().await;
        assert!(site.apply(&[NOTES]).await.unwrap().is_empty());
        assert_eq!(site.states(&[NOTES, INDEX]).await, [State::Applied, State::Running]);
        writer.execute("COMMIT").await.unwrap();
    };
    let (newer, ()) = tokio::join!(site.apply(&[NOTES, INDEX]), meanwhile);
    assert_eq!(newer.unwrap(), ["0003_index"]);
    assert!(site.apply(&[NOTES]).await.unwrap().is_empty());
    assert_eq!(site.states(&[NOTES]).await, [State::Applied, State::Unknown]);
}

#[tokio::test]
async fn a_change_that_waits_for_its_table_lets_requests_past() {
    let site = Site::with(&[NOTES]).await;
    let files = [NOTES, ("0002_widen.sql", "ALTER TABLE onceward.notes ADD author text")];
    let mut report = site.run("BEGIN; SELECT FROM onceward.notes").await;
    let meanwhile = async {
        site.until_a_statement_waits_for_a_lock().await;
        assert_eq!(site.count(NOTE_COUNT).await, 0);
        report.execute("COMMIT").await.unwrap();
    };
    let (applied, ()) = tokio::join!(site.apply(&files), meanwhile);
    assert_eq!(applied.unwrap(), ["0002_widen"]);
}

#[tokio::test]
async fn a_renumbered_migration_never_runs_again_and_repair_is_repeatable() {
    let site = Site::with(&[NOTES, GREET]).await;
    // As after a merge: another migration has taken its number.
    let files = [NOTES, ("0002_index.sql", INDEX.1), ("0003_hello.sql", GREET.1)];
    let renumbered = State::Renumbered { from: Label { number: 2, name: "greet".into() } };
    assert_eq!(site.states(&files).await, [State::Applied, State::Pending, renumbered]);
    assert_eq!(site.apply(&files).await.unwrap(), ["0002_index"]);

    let mut migrator = site.migrator(&files).await;
    assert_eq!(migrator.repair(&[]).await.unwrap().len(), 1);
    assert_eq!(migrator.repair(&[]).await.unwrap().len(), 0);
    assert_eq!(site.states(&files).await, [const { State::Applied }; 3]);
    // Nor does the binary from before the merge run it.
    assert!(site.apply(&[NOTES, GREET]).await.unwrap().is_empty());
    assert_eq!(site.count(NOTE_COUNT).await, 1);
}

#[tokio::test]
async fn an_edit_stops_everything_until_it_is_accepted_by_number() {
    for (file, number) in [("0002_greet.sql", 2), ("0002_hello.sql", 2), ("0004_greet.sql", 4)] {
        let site = Site::with(&[NOTES, GREET]).await;
        let files = [NOTES, (file, "INSERT INTO onceward.notes VALUES ('hi')"), INDEX];
        let mut migrator = site.migrator(&files).await;
        assert!(migrator.repair(&[]).await.unwrap().is_empty());
        let error = migrator.apply().await.unwrap_err().to_string();
        assert!(error.contains(&format!("--accept-edit {number}")), "{error}");
        assert_eq!(site.count(VALID_INDEXES).await, 0);

        assert_eq!(migrator.repair(&[number]).await.unwrap().len(), 1);
        assert_eq!(site.apply(&files).await.unwrap(), ["0003_index"]);
        assert_eq!(site.count(NOTE_COUNT).await, 1);
    }
}

#[tokio::test]
async fn a_crlf_checkout_is_not_an_edit() {
    let site = Site::with(&[NOTES]).await;
    let checkout = NOTES.1.replace('\n', "\r\n").leak();
    assert_eq!(site.states(&[(NOTES.0, checkout)]).await, [State::Applied]);
}

#[tokio::test]
async fn a_failed_migration_is_undone_reported_and_may_be_corrected() {
    let site = Site::with(&[NOTES]).await;
    let broken = [NOTES, (GREET.0, "INSERT INTO onceward.notes VALUES ('x'); SELECT 1 / 0"), INDEX];
    // It stays connected, so the next replica would wait for ever on a lock that it kept.
    let mut first = site.migrator(&broken).await;
    let error = first.apply().await.unwrap_err().to_string();
    assert!(error.contains("0002_greet failed: division by zero"), "{error}");
    let failed = State::Failed { error: "division by zero".into() };
    assert_eq!(site.states(&broken).await, [State::Applied, failed, State::Pending]);

    let corrected = [NOTES, GREET, INDEX];
    assert_eq!(site.apply(&corrected).await.unwrap(), ["0002_greet", "0003_index"]);
    assert_eq!(site.states(&corrected).await, [const { State::Applied }; 3]);
    assert_eq!(site.count(NOTE_COUNT).await, 1);
}

#[tokio::test]
async fn an_index_whose_build_failed_is_built_again_rather_than_accepted() {
    let site = Site::with(&[NOTES]).await;
    site.run("INSERT INTO onceward.notes VALUES ('twin'), ('twin')").await;
    site.apply(&[NOTES, INDEX]).await.unwrap_err();
    site.apply(&[NOTES, INDEX]).await.unwrap_err();

    site.run("DELETE FROM onceward.notes").await;
    assert_eq!(site.apply(&[NOTES, INDEX]).await.unwrap(), ["0003_index"]);
    assert_eq!(site.count(VALID_INDEXES).await, 1);
}

#[tokio::test]
async fn a_build_whose_connection_dies_is_failed_and_then_finished() {
    let site = Site::with(&[NOTES]).await;
    let mut writer = site.run("BEGIN; INSERT INTO onceward.notes VALUES ('slow')").await;
    let kill = async {
        site.until_a_statement_waits_for_a_lock().await;
        let terminate = "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity
                         WHERE datname = current_database() AND wait_event_type = 'Lock'";
        site.run(terminate).await;
        writer.execute("COMMIT").await.unwrap();
    };
    let (killed, ()) = tokio::join!(site.apply(&[NOTES, INDEX]), kill);
    killed.unwrap_err();
    let failed = State::Failed { error: "it was interrupted".into() };
    assert_eq!(site.states(&[NOTES, INDEX]).await, [State::Applied, failed]);

    assert_eq!(site.apply(&[NOTES, INDEX]).await.unwrap(), ["0003_index"]);
    assert_eq!(site.count(VALID_INDEXES).await, 1);
}

#[tokio::test]
async fn a_database_that_is_not_utf8_is_refused() {
    let site = Site::with(&[]).await;
    let options = &site.options;
    let name = format!("{}_latin", options.get_database().unwrap());
    site.run(&format!("CREATE DATABASE {name} ENCODING LATIN1 LOCALE 'C' TEMPLATE template0"))
        .await;
    let refusal = migrate::apply(&options.clone().database(&name)).await;
    site.run(&format!("DROP DATABASE {name} WITH (FORCE)")).await;
    let error = refusal.unwrap_err().to_string();
    assert!(error.contains("LATIN1") && error.contains("createdb --encoding UTF8"), "{error}");
}
