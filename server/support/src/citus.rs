//! What differs when the database is a Citus cluster.

use sqlx::{PgConnection, postgres::PgDatabaseError};

/// Whether the connection's database has the Citus extension.
pub async fn has_citus(connection: &mut PgConnection) -> sqlx::Result<bool> {
    let sql = "SELECT EXISTS (SELECT FROM pg_extension WHERE extname = 'citus')";
    sqlx::query_scalar(sql).fetch_one(connection).await
}

/// Whether Citus lost its connection to a worker. It reports that as an internal error, with any of
/// many messages, so only the source file tells it from others.
pub fn is_lost_worker(error: &sqlx::Error) -> bool {
    const INTERNAL_ERROR: &str = "XX000";
    const FILES: [&str; 3] =
        ["remote_commands.c", "remote_transaction.c", "placement_connection.c"];
    let error = error.as_database_error().and_then(|it| it.try_downcast_ref::<PgDatabaseError>());
    error.is_some_and(|error| {
        error.code() == INTERNAL_ERROR && error.file().is_some_and(|file| FILES.contains(&file))
    })
}
