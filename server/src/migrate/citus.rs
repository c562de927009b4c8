//! Places a site's tables on one worker of a Citus cluster.

use anyhow::{Context, ensure};
use sqlx::{AssertSqlSafe, Executor, PgConnection};

use crate::site::Site;

/// Locks are not shared between nodes, and an erasure finds the writes in flight by their locks.
pub(super) async fn require_coordinator(connection: &mut PgConnection) -> anyhow::Result<()> {
    let is_coordinator = sqlx::query_scalar::<_, bool>("SELECT citus_is_coordinator()");
    ensure!(
        is_coordinator.fetch_one(connection).await?,
        "this is a worker of a Citus cluster: connect to its coordinator"
    );
    Ok(())
}

/// Distributes those of the site's tables that are not yet. Their writes wait while it copies them.
pub(super) async fn distribute(connection: &mut PgConnection, site: &Site) -> anyhow::Result<()> {
    let sql = site.qualify(include_str!("distribute.sql"));
    let done = connection.execute(AssertSqlSafe(sql)).await;
    done.map(drop).with_context(|| format!("cannot distribute {site}"))
}
