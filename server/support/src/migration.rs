//! The locks of a migration that runs beside requests.

use sqlx::{AssertSqlSafe, Executor, PgConnection};

const TABLES: &str = r"
    SELECT string_agg(format('%I.%I', schemaname, tablename), ', ' ORDER BY schemaname, tablename)
    FROM pg_tables
    WHERE schemaname = ANY ($1) AND tablename = ANY (regexp_split_to_array($2, '\W+'))";

/// Prepares a transaction for a `migration` of tables in `schemas` that are in use.
///
/// Requests queue behind a change that waits for its table, so each of the migration's waits ends
/// after 200 ms. But PostgreSQL cancels an autovacuum only for a session that has waited for
/// `deadlock_timeout`, a second by default. So this first waits longer for a lock on the tables that
/// the migration names, one that keeps out vacuums and no request.
pub async fn prepare_for_migration(
    transaction: &mut PgConnection,
    schemas: &[&str],
    migration: &str,
) -> sqlx::Result<()> {
    let tables = sqlx::query_scalar(TABLES).bind(schemas).bind(migration).persistent(false);
    let tables: Option<String> = tables.fetch_one(&mut *transaction).await?;
    if let Some(tables) = tables {
        transaction.execute("SET LOCAL lock_timeout = '5s'").await?;
        let lock = format!("LOCK {tables} IN SHARE UPDATE EXCLUSIVE MODE");
        transaction.execute(AssertSqlSafe(lock)).await?;
    }
    transaction.execute("SET LOCAL lock_timeout = '200ms'").await.map(drop)
}
