//! What `onceward doctor` finds in databases that are not Onceward's.

mod command;
mod health;
mod redundancy;

use std::time::Duration;

use onceward::{
    doctor::{self, Finding, Report, SMALL_TABLE, Thresholds},
    queries::{self, IndexedQuery},
};
use onceward_postgres::testing::TestDatabase;
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};

pub struct Patient {
    pub database: TestDatabase,
    pub connection: PgConnection,
    pub thresholds: Thresholds,
}

impl Patient {
    pub async fn with(sql: &str) -> Self {
        let database = TestDatabase::new().await;
        let connection = PgConnection::connect(database.url()).await.unwrap();
        let thresholds = Thresholds { unused_after: Duration::MAX, small_table: SMALL_TABLE };
        let mut patient = Self { database, connection, thresholds };
        patient.run(sql).await;
        patient
    }

    pub async fn run(&mut self, sql: &str) {
        self.try_run(sql).await.unwrap_or_else(|error| panic!("{sql}: {error}"));
    }

    async fn try_run(&mut self, sql: &str) -> sqlx::Result<()> {
        self.connection.execute(AssertSqlSafe(sql)).await.map(drop)
    }

    pub async fn examine(&self) -> Report {
        self.examine_with(&queries::all()).await
    }

    pub async fn examine_with(&self, queries: &[IndexedQuery]) -> Report {
        let connection = PgConnection::connect(self.database.url()).await.unwrap();
        doctor::examine(connection, &Default::default(), queries, self.thresholds).await.unwrap()
    }

    async fn findings(&self) -> Vec<String> {
        self.examine().await.findings.iter().map(summary).collect()
    }

    /// Follows all the advice, which must work and leave nothing to find.
    pub async fn cure(&mut self) {
        for fix in self.examine().await.fixes() {
            for statement in fix.split_inclusive("; ") {
                self.run(statement).await;
            }
        }
        let left = self.examine().await.findings;
        assert!(left.is_empty(), "{left:#?}");
    }
}

fn summary(finding: &Finding) -> String {
    let cover = finding.covered_by.as_ref().map(|cover| format!(" by {cover}"));
    format!("{:?} {}{}", finding.kind, finding.subject(), cover.unwrap_or_default())
}
