//! Runs the queries of read RPCs.

use futures_util::TryStreamExt;
use onceward_support::{ConnectionCache, trace};
use sqlx::{
    PgPool, Postgres,
    postgres::{PgArguments, PgRow},
    query::{Map, Query},
};
use tracing::Instrument;

#[derive(Clone)]
pub struct Reader(ConnectionCache);

impl Reader {
    pub fn new(pool: PgPool) -> Self {
        Self(ConnectionCache::new(pool))
    }

    /// `summary` names the query in traces.
    pub async fn fetch<T: Send + Unpin>(
        &self,
        summary: &'static str,
        query: Map<'_, Postgres, impl FnMut(PgRow) -> sqlx::Result<T> + Send, PgArguments>,
    ) -> sqlx::Result<Vec<T>> {
        let reading = async {
            let mut connection = self.0.acquire().await?;
            let rows = query.fetch_all(&mut *connection).await?;
            connection.keep();
            Ok(rows)
        };
        reading.instrument(trace::database(summary)).await
    }

    /// Hands over each row as it arrives.
    pub async fn for_each(
        &self,
        summary: &'static str,
        query: Query<'_, Postgres, PgArguments>,
        mut take: impl FnMut(PgRow) -> sqlx::Result<()>,
    ) -> sqlx::Result<()> {
        let reading = async {
            let mut connection = self.0.acquire().await?;
            let mut rows = query.fetch(&mut *connection);
            while let Some(row) = rows.try_next().await? {
                take(row)?;
            }
            drop(rows);
            connection.keep();
            Ok(())
        };
        reading.instrument(trace::database(summary)).await
    }
}
