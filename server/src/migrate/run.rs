//! Runs one migration and records how it went.

use std::time::Duration;

use anyhow::anyhow;
use onceward_support::{is_contended, prepare_for_migration};
use sqlx::{AssertSqlSafe, Connection, Executor, PgConnection};

use super::{history::Migration, ledger};
use crate::site::Site;

/// Requests queue behind a migration that waits for a lock, so it waits briefly and tries again.
const LOCK_ATTEMPTS: u32 = 60;
const LOCK_PAUSE: Duration = Duration::from_secs(1);

pub(super) async fn run(
    connection: &mut PgConnection,
    site: &Site,
    migration: &Migration,
) -> anyhow::Result<()> {
    let migration = &Migration { sql: site.qualify(&migration.sql), ..migration.clone() };
    let label = &migration.label;
    tracing::info!(migration = %label, "applying a migration");
    ledger::start(connection, migration).await?;
    let outcome = if migration.transactional {
        retry_while_busy(connection, site, migration).await
    } else {
        without_transaction(connection, migration).await
    };
    let Err(error) = outcome else { return Ok(()) };

    let cause =
        error.as_database_error().map_or_else(|| error.to_string(), |e| e.message().to_owned());
    // If the connection is what failed, the unfinished record already shows the failure.
    ledger::fail(connection, &migration.checksum, &cause).await.ok();
    Err(anyhow!("migration {label} failed: {cause}. Remove the cause and run `onceward migrate`"))
}

async fn retry_while_busy(
    connection: &mut PgConnection,
    site: &Site,
    migration: &Migration,
) -> sqlx::Result<()> {
    for _ in 1..LOCK_ATTEMPTS {
        match in_transaction(connection, site, migration).await {
            Err(error) if is_contended(&error) => {
                tracing::warn!(migration = %migration.label, "a table is busy; trying again");
                tokio::time::sleep(LOCK_PAUSE).await;
            }
            outcome => return outcome,
        }
    }
    in_transaction(connection, site, migration).await
}

async fn in_transaction(
    connection: &mut PgConnection,
    site: &Site,
    migration: &Migration,
) -> sqlx::Result<()> {
    let mut transaction = connection.begin().await?;
    let attempt = async {
        let [tables, _, sandbox] = site.schemas();
        prepare_for_migration(&mut transaction, &[&tables, &sandbox], &migration.sql).await?;
        execute(&mut transaction, migration).await
    };
    if let Err(error) = attempt.await {
        transaction.rollback().await?;
        return Err(error);
    }
    transaction.commit().await
}

/// A concurrent build that failed leaves an invalid index, which `IF NOT EXISTS` would accept.
/// Only those that the migration names are dropped: any other may be an operator's build under way.
async fn without_transaction(
    connection: &mut PgConnection,
    migration: &Migration,
) -> sqlx::Result<()> {
    let drops: Vec<String> = sqlx::query_scalar(
        r"SELECT format('DROP INDEX CONCURRENTLY %I', relname)
          FROM pg_index JOIN pg_class ON pg_class.oid = indexrelid
          WHERE NOT indisvalid AND pg_table_is_visible(indexrelid)
            AND relname = ANY (regexp_split_to_array($1, '\W+'))",
    )
    .bind(&migration.sql)
    .fetch_all(&mut *connection)
    .await?;
    for drop in drops {
        connection.execute(AssertSqlSafe(drop)).await?;
    }
    execute(connection, migration).await
}

async fn execute(connection: &mut PgConnection, migration: &Migration) -> sqlx::Result<()> {
    connection.execute(AssertSqlSafe(migration.sql.as_str())).await?;
    ledger::finish(connection, &migration.checksum).await
}
