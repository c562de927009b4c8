//! Runs the queries of read RPCs.

use onceward_support::{ConnectionCache, trace};
use sqlx::{
    PgPool, Postgres,
    postgres::{PgArguments, PgRow},
    query::Map,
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
}
