//! The layer's own schema and its history.

use std::time::Duration;

use onceward_support::{is_contended, prepare_for_migration};
use sqlx::{Connection, PgConnection};

use super::Schema;

/// In order, and never edited once released. Each runs in a transaction.
const MIGRATIONS: &[&str] = &[
    include_str!("../../migrations/0001_keys.sql"),
    include_str!("../../migrations/0002_engine.sql"),
];

const ATTEMPTS: u32 = 60;

/// Creates or upgrades the schema `onceward_idempotency`.
///
/// Building an [`Engine`](crate::Engine) calls this. Call it yourself to migrate under another
/// role. It only reads when nothing is pending, any number of replicas may call it at once, and it
/// accepts a schema that is newer than this crate. It fails if a table stays in use for a minute.
pub async fn migrate(connection: &mut PgConnection) -> sqlx::Result<()> {
    Schema::default().migrate(connection).await
}

impl Schema {
    /// Like [`migrate`], for this schema.
    pub async fn migrate(&self, connection: &mut PgConnection) -> sqlx::Result<()> {
        if applied(connection, self).await? >= MIGRATIONS.len() {
            return Ok(());
        }
        // Writes queue behind a migration that waits for a table, so it waits briefly and steps back.
        for _ in 1..ATTEMPTS {
            match apply(connection, self).await {
                Err(error) if is_contended(&error) => {
                    tokio::time::sleep(Duration::from_secs(1)).await
                }
                applied => return applied,
            }
        }
        apply(connection, self).await
    }
}

async fn apply(connection: &mut PgConnection, schema: &Schema) -> sqlx::Result<()> {
    let mut transaction = connection.begin_with("BEGIN ISOLATION LEVEL READ COMMITTED").await?;
    sqlx::raw_sql(
        "SET LOCAL statement_timeout = 0; SET LOCAL client_min_messages = warning;
         SELECT pg_advisory_xact_lock(hashtext('onceward_idempotency'), 0)",
    )
    .execute(&mut *transaction)
    .await?;
    let done = applied(&mut transaction, schema).await?;
    for (version, &sql) in (1..).zip(MIGRATIONS).skip(done) {
        prepare_for_migration(&mut transaction, &[schema.name()], sql).await?;
        sqlx::raw_sql(schema.qualify(sql)).execute(&mut *transaction).await?;
        let note = "INSERT INTO onceward_idempotency.migrations (version) VALUES ($1)";
        sqlx::query(schema.qualify(note)).bind::<i32>(version).execute(&mut *transaction).await?;
    }
    transaction.commit().await
}

async fn applied(connection: &mut PgConnection, schema: &Schema) -> sqlx::Result<usize> {
    // Not `to_regclass`: the connection would cache its "no", and still believe it after waiting
    // for the replica that creates the schema.
    let exists = "SELECT EXISTS (
        SELECT FROM pg_tables WHERE schemaname = $1 AND tablename = 'migrations'
    )";
    if !sqlx::query_scalar::<_, bool>(exists)
        .bind(schema.name())
        .fetch_one(&mut *connection)
        .await?
    {
        return Ok(0);
    }
    let count = schema.qualify("SELECT count(*) FROM onceward_idempotency.migrations");
    Ok(sqlx::query_scalar::<_, i64>(count).fetch_one(connection).await? as usize)
}
