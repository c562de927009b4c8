//! Chooses the database that a command works on.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, ensure};
use onceward_postgres::LocalDatabase;
use sqlx::{ConnectOptions, PgConnection, postgres::PgConnectOptions};

use super::{parse_url, pooler};
use crate::site::Site;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(clap::Args)]
#[command(next_help_heading = "Database")]
pub struct DatabaseArgs {
    /// A PostgreSQL URL. Add ?sslmode=verify-full for TLS [default: the local database]
    #[arg(long, env = "DATABASE_URL", value_name = "URL", global = true)]
    database_url: Option<String>,

    /// Where the local database lives [default: the platform's data folder]
    #[arg(long, value_name = "DIR", global = true)]
    data_dir: Option<PathBuf>,

    /// Which of the database's sites to work on [default: the one without a name]
    #[arg(long, value_name = "NAME", global = true)]
    site: Option<Site>,
}

/// An open database. If it is the local one, it runs at least as long as this value lives.
pub struct Database {
    pub options: PgConnectOptions,
    pub site: Site,
    pub local: Option<LocalDatabase>,
}

impl DatabaseArgs {
    pub fn is_local(&self) -> bool {
        self.url().is_none()
    }

    /// Opens a database that exists, and says on standard error which one it is.
    pub async fn open(&self) -> anyhow::Result<Database> {
        let database = self.resolve(false).await?;
        eprintln!("Using {database}");
        Ok(database)
    }

    /// Opens the database, and creates the local one if need be.
    pub async fn create_or_open(&self) -> anyhow::Result<Database> {
        self.resolve(true).await
    }

    fn url(&self) -> Option<&str> {
        self.database_url.as_deref().filter(|url| !url.is_empty())
    }

    async fn resolve(&self, create: bool) -> anyhow::Result<Database> {
        let site = self.site.clone().unwrap_or_default();
        if let Some(url) = self.url() {
            return Ok(Database { options: parse_url(url)?, site, local: None });
        }
        let dir = self.data_dir.clone().map_or_else(onceward_postgres::default_dir, Ok)?;
        let local = match create {
            true => LocalDatabase::create_or_open(&dir).await?,
            false => LocalDatabase::open(&dir).await?,
        };
        Ok(Database { options: parse_url(local.url())?, site, local: Some(local) })
    }
}

impl Database {
    pub async fn connect(&self) -> anyhow::Result<PgConnection> {
        let mut connection = self.reach(self.options.connect()).await?;
        self.site.enter(&mut connection).await?;
        Ok(connection)
    }

    /// Connects, for work that changes its session's settings or holds a lock in it.
    pub async fn connect_own_session(&self) -> anyhow::Result<PgConnection> {
        self.reach(pooler::require_own_sessions(&self.options)).await?;
        self.connect().await
    }

    async fn reach<T>(
        &self,
        connecting: impl Future<Output = sqlx::Result<T>>,
    ) -> anyhow::Result<T> {
        let connecting =
            async { anyhow::Ok(tokio::time::timeout(CONNECT_TIMEOUT, connecting).await??) };
        connecting.await.with_context(|| format!("could not connect to {self}"))
    }

    /// Connects to a database that has every table of this release.
    pub async fn connect_set_up(&self) -> anyhow::Result<PgConnection> {
        let mut connection = self.connect_any_release().await?;
        ensure!(
            !crate::migrate::any_outstanding(&mut connection).await?,
            "{self} has the tables of an older release; `onceward migrate` upgrades them"
        );
        Ok(connection)
    }

    /// Connects to a database that has Onceward's tables, whichever release made them.
    pub async fn connect_any_release(&self) -> anyhow::Result<PgConnection> {
        let mut connection = self.connect().await?;
        let has_tables = sqlx::query_scalar::<_, bool>("SELECT to_regclass('clients') IS NOT NULL");
        ensure!(
            has_tables.fetch_one(&mut connection).await?,
            "{self} has no Onceward tables; `onceward migrate` creates them"
        );
        Ok(connection)
    }

    /// Connects, after applying any migrations that are pending.
    pub async fn connect_migrated(&self) -> anyhow::Result<PgConnection> {
        crate::migrate::apply_on(self.connect_own_session().await?, &self.site).await?;
        self.connect().await
    }
}

/// Names the database without its password.
impl std::fmt::Display for Database {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let options = &self.options;
        let name = options.get_database().unwrap_or(options.get_username());
        if self.site.name().is_some() {
            write!(f, "{} of ", self.site)?;
        }
        match (&self.local, options.get_socket()) {
            (Some(local), _) => write!(f, "the local database in {}", local.dir().display()),
            (None, Some(socket)) => write!(f, "the database {name} at {}", socket.display()),
            (None, None) => {
                write!(f, "the database {name} at {}:{}", options.get_host(), options.get_port())
            }
        }
    }
}
