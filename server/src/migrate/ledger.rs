//! The table that records which migrations a database has had.

use chrono::{DateTime, Utc};
use sqlx::{AssertSqlSafe, Executor, PgConnection};

use super::history::{Checksum, Label, Migration};
use crate::site::Site;

// Numbers are not unique: a new migration may take the number that a renumbered one was given.
const CREATE: &str = "
    CREATE SCHEMA IF NOT EXISTS onceward;
    CREATE TABLE IF NOT EXISTS onceward.migrations (
        checksum   bytea PRIMARY KEY,
        number     bigint NOT NULL,
        name       text NOT NULL,
        applied_at timestamptz,
        error      text
    )";

/// A migration that was started. It has taken effect only if it has an `applied_at`.
#[derive(Debug, sqlx::FromRow)]
pub(super) struct Record {
    pub checksum: Vec<u8>,
    #[sqlx(flatten)]
    pub label: Label,
    pub applied_at: Option<DateTime<Utc>>,
    pub error: Option<String>,
}

pub(super) async fn create(connection: &mut PgConnection, site: &Site) -> sqlx::Result<()> {
    connection.execute(AssertSqlSafe(site.qualify(CREATE))).await.map(drop)
}

pub(super) async fn read(connection: &mut PgConnection) -> sqlx::Result<Vec<Record>> {
    let exists: bool = sqlx::query_scalar("SELECT to_regclass('migrations') IS NOT NULL")
        .fetch_one(&mut *connection)
        .await?;
    if !exists {
        return Ok(Vec::new());
    }
    sqlx::query_as(
        "SELECT checksum, number, name, applied_at, error FROM migrations ORDER BY number",
    )
    .fetch_all(connection)
    .await
}

/// Replaces the record of any earlier attempt. The primary key refuses an applied migration.
pub(super) async fn start(
    connection: &mut PgConnection,
    migration: &Migration,
) -> sqlx::Result<()> {
    for sql in [
        "DELETE FROM migrations
         WHERE applied_at IS NULL AND (checksum = $1 OR number = $2 OR name = $3)",
        "INSERT INTO migrations (checksum, number, name) VALUES ($1, $2, $3)",
    ] {
        bind_migration(migration, sql).execute(&mut *connection).await?;
    }
    Ok(())
}

pub(super) async fn finish(connection: &mut PgConnection, checksum: &Checksum) -> sqlx::Result<()> {
    sqlx::query("UPDATE migrations SET applied_at = statement_timestamp() WHERE checksum = $1")
        .bind(checksum)
        .execute(connection)
        .await
        .map(drop)
}

pub(super) async fn fail(
    connection: &mut PgConnection,
    checksum: &Checksum,
    error: &str,
) -> sqlx::Result<()> {
    sqlx::query("UPDATE migrations SET error = $2 WHERE checksum = $1")
        .bind(checksum)
        .bind(error)
        .execute(connection)
        .await
        .map(drop)
}

/// Makes the record that has the checksum `recorded` describe `migration`.
pub(super) async fn rekey(
    connection: &mut PgConnection,
    recorded: &[u8],
    migration: &Migration,
) -> sqlx::Result<()> {
    let sql = "UPDATE migrations SET checksum = $1, number = $2, name = $3
               WHERE checksum = $4";
    bind_migration(migration, sql).bind(recorded).execute(connection).await.map(drop)
}

/// Binds the checksum, the number and the name as $1 to $3.
fn bind_migration<'a>(
    migration: &'a Migration,
    sql: &'static str,
) -> sqlx::query::Query<'a, sqlx::Postgres, sqlx::postgres::PgArguments> {
    let Migration { checksum, label, .. } = migration;
    sqlx::query(sql).bind(checksum).bind(label.number).bind(&label.name)
}
