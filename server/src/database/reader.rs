//! Runs the queries of read RPCs.

use onceward_idempotency::support::{Shelf, trace};
use sqlx::{
    PgPool, Postgres,
    postgres::{PgArguments, PgRow},
    query::Map,
};
use tracing::Instrument;

#[derive(Clone)]
pub struct Reader(Shelf);

impl Reader {
    pub fn new(pool: PgPool) -> Self {
        Self(Shelf::new(pool))
    }

    /// `summary` names the query in traces.
    pub async fn fetch<T: Send + Unpin>(
        &self,
        summary: &'static str,
        query: Map<'_, Postgres, impl FnMut(PgRow) -> sqlx::Result<T> + Send, PgArguments>,
    ) -> sqlx::Result<Vec<T>> {
        let reading = async {
            let mut connection = self.0.take().await?;
            let rows = query.fetch_all(&mut *connection).await?;
            connection.put_back();
            Ok(rows)
        };
        reading.instrument(trace::database(summary)).await
    }
}
