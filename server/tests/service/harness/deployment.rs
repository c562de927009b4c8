//! A migrated database with a client, and the commands that run against it.

use std::process::Stdio;

use onceward::{
    auth::{Scope, Token, clients},
    site::Site,
};
use onceward_postgres::testing::TestDatabase;
use onceward_support::has_citus;
use sqlx::{
    AssertSqlSafe, Connection, PgConnection, PgPool, PgTransaction,
    postgres::{PgConnectOptions, PgPoolOptions},
};
use tokio::process::Command;

use super::{Server, outside::OutsideSite};

pub struct Deployment {
    pub url: String,
    pub site: Site,
    /// For looking behind the API.
    pub pool: PgPool,
    /// Of the client `test`, which has every scope.
    pub token: String,
    /// Removes the database or the site when dropped.
    storage: Option<Box<dyn Send + Sync>>,
}

impl Deployment {
    pub async fn new() -> Self {
        if let Some(outside) = OutsideSite::from_env() {
            let deployment = Self::of_site(&outside.url, outside.site.clone()).await;
            return Self { storage: Some(Box::new(outside)), ..deployment };
        }
        let database = TestDatabase::new().await;
        let deployment = Self::on(database.url()).await;
        Self { storage: Some(Box::new(database)), ..deployment }
    }

    /// Uses a database that the test has set up, such as a cluster that it can crash.
    pub async fn on(url: &str) -> Self {
        Self::of_site(url, Site::default()).await
    }

    pub async fn of_site(url: &str, site: Site) -> Self {
        onceward::tls::install_provider();
        let connection = PgConnection::connect(url).await.unwrap();
        onceward::migrate::apply_on(connection, &site).await.unwrap();
        let pool = pool(url, &site, 6);
        let mut deployment =
            Self { url: url.into(), site, pool, token: String::new(), storage: None };
        deployment.token = deployment.add_client("test", &[Scope::All]).await;
        deployment
    }

    /// Returns the new client's token.
    pub async fn add_client(&self, name: &str, scopes: &[Scope]) -> String {
        let token = Token::generate();
        clients::add(&mut self.pool.acquire().await.unwrap(), name, scopes, &token).await.unwrap();
        token.expose().to_owned()
    }

    pub async fn serve(&self) -> Server {
        self.serve_with(&[]).await
    }

    pub async fn serve_with(&self, flags: &[&str]) -> Server {
        self.serve_with_env(flags, &[]).await
    }

    /// `variables` may replace `DATABASE_URL`, for example to go through a proxy.
    pub async fn serve_with_env(&self, flags: &[&str], variables: &[(&str, &str)]) -> Server {
        Server::start(flags, &[&self.variables(), variables].concat(), &self.token).await
    }

    fn variables(&self) -> Vec<(&str, &str)> {
        let site = self.site.name().map(|name| ("ONCEWARD_SITE", name));
        [("DATABASE_URL", self.url.as_str())].into_iter().chain(site).collect()
    }

    /// Runs `onceward` on this database.
    pub async fn run(&self, arguments: &[&str]) -> Output {
        run(command().envs(self.variables()).args(arguments)).await
    }

    pub async fn execute(&self, sql: &str) {
        sqlx::raw_sql(AssertSqlSafe(self.site.qualify(sql))).execute(&self.pool).await.unwrap();
    }

    /// Counts the rows of a table, which may be followed by a `WHERE` clause.
    pub async fn count(&self, rows: &str) -> i64 {
        let sql = AssertSqlSafe(format!("SELECT count(*) FROM {}", self.site.qualify(rows)));
        sqlx::query_scalar(sql).fetch_one(&self.pool).await.unwrap()
    }

    /// Runs `sql` in a transaction that stays open, and so keeps its locks, until it is dropped.
    pub async fn hold(&self, sql: &str) -> PgTransaction<'static> {
        let mut transaction = self.pool.begin().await.unwrap();
        sqlx::raw_sql(AssertSqlSafe(self.site.qualify(sql)))
            .execute(&mut *transaction)
            .await
            .unwrap();
        transaction
    }

    /// Waits until at least `sessions` of this database are waiting for a lock.
    pub async fn until_blocked(&self, sessions: i64) {
        let blocked = match has_citus(&mut self.pool.acquire().await.unwrap()).await.unwrap() {
            true => "citus_stat_activity WHERE wait_event_type = 'Lock'",
            false => {
                "pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
            }
        };
        // With no pause between looks, since a write that is blocked waits only briefly each time.
        let looking = async { while self.count(blocked).await < sessions {} };
        tokio::time::timeout(super::PATIENCE, looking).await.expect("no call waited for a lock");
    }
}

/// Connections that find the site's tables without their schema.
pub fn pool(url: &str, site: &Site, size: u32) -> PgPool {
    let options: PgConnectOptions = url.parse().unwrap();
    let options = options.options([("search_path", site.qualify("onceward,onceward_sandbox"))]);
    PgPoolOptions::new().max_connections(size).connect_lazy_with(options)
}

/// The binary, with none of the settings of whoever runs the tests.
pub fn command() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_onceward"));
    for (name, _) in std::env::vars() {
        let is_ours = name.starts_with("ONCEWARD_") && !name.starts_with("ONCEWARD_POSTGRES_");
        if is_ours || name.starts_with("OTEL_") || name == "DATABASE_URL" || name == "RUST_LOG" {
            command.env_remove(name);
        }
    }
    command.stdin(Stdio::null()).kill_on_drop(true);
    command
}

#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    /// What a command that must have succeeded printed.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, Some(0), "{self:#?}");
        self.stdout
    }

    /// What a command that must have failed said.
    #[track_caller]
    pub fn failure(self) -> String {
        assert_ne!(self.code, Some(0), "{self:#?}");
        self.stderr
    }
}

pub async fn run(command: &mut Command) -> Output {
    let output = command.output().await.unwrap();
    let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
    Output { code: output.status.code(), stdout: text(output.stdout), stderr: text(output.stderr) }
}
