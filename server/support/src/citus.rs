//! What differs when the database is a Citus cluster.

use sqlx::PgConnection;

/// Whether the connection's database has the Citus extension.
pub async fn has_citus(connection: &mut PgConnection) -> sqlx::Result<bool> {
    let sql = "SELECT EXISTS (SELECT FROM pg_extension WHERE extname = 'citus')";
    sqlx::query_scalar(sql).fetch_one(connection).await
}

/// Whether Citus lost its connection to a worker. It gives these errors no SQLSTATE of their own.
pub fn is_lost_worker(error: &sqlx::Error) -> bool {
    const STARTS: [&str; 2] =
        ["failure on connection marked as essential", "could not commit transaction"];
    let message = error.as_database_error().map_or("", |error| error.message());
    STARTS.iter().any(|start| message.starts_with(start))
}
