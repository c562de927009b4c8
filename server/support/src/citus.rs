//! Tells a Citus cluster from plain PostgreSQL.

use sqlx::PgConnection;

/// Whether the connection's database has the Citus extension.
pub async fn has_citus(connection: &mut PgConnection) -> sqlx::Result<bool> {
    let sql = "SELECT EXISTS (SELECT FROM pg_extension WHERE extname = 'citus')";
    sqlx::query_scalar(sql).fetch_one(connection).await
}
