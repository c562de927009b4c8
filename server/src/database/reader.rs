//! Runs the queries of read RPCs.

use std::sync::Arc;

use futures_util::{TryStreamExt, stream::BoxStream};
use onceward_support::{ConnectionCache, trace};
use prost::Message;
use sqlx::{
    PgPool, Postgres,
    postgres::{PgArguments, PgRow},
    query::{Map, Query},
};
use tokio::sync::Semaphore;
use tracing::Instrument;

/// A result is not counted against its client until it is whole, and a page of orders can take
/// 30 MB when decoded. So only a few results may grow past this size at a time.
const LARGE_RESULT: usize = 256 << 10;
const MAX_LARGE_RESULTS: usize = 2;
const LARGE_ROW: usize = 64 << 10;

#[derive(Clone)]
pub struct Reader {
    connections: ConnectionCache,
    large_results: Arc<Semaphore>,
}

impl Reader {
    pub fn new(pool: PgPool) -> Self {
        let large_results = Arc::new(Semaphore::new(MAX_LARGE_RESULTS));
        Self { connections: ConnectionCache::new(pool), large_results }
    }

    /// A reader whose large results do not wait for those of this one.
    pub fn with_own_limit(&self) -> Self {
        Self { large_results: Arc::new(Semaphore::new(MAX_LARGE_RESULTS)), ..self.clone() }
    }

    /// `summary` names the query in traces.
    pub async fn fetch<T: Message + Unpin>(
        &self,
        summary: &'static str,
        query: Map<'_, Postgres, impl FnMut(PgRow) -> sqlx::Result<T> + Send, PgArguments>,
    ) -> sqlx::Result<Vec<T>> {
        let reading = async {
            let (mut connection, mut items) = (self.connections.acquire().await?, Vec::new());
            let keep = |item: T| {
                let bytes = item.encoded_len();
                items.push(item);
                Ok(bytes)
            };
            self.drain(query.fetch(&mut *connection), keep).await?;
            connection.keep();
            Ok(items)
        };
        reading.instrument(trace::database(summary)).await
    }

    /// Hands each row to `take` as it arrives, which returns how many bytes it has made of it.
    pub async fn for_each(
        &self,
        summary: &'static str,
        query: Query<'_, Postgres, PgArguments>,
        take: impl FnMut(PgRow) -> sqlx::Result<usize>,
    ) -> sqlx::Result<()> {
        let reading = async {
            let mut connection = self.connections.acquire().await?;
            self.drain(query.fetch(&mut *connection), take).await?;
            connection.keep();
            Ok(())
        };
        reading.instrument(trace::database(summary)).await
    }

    async fn drain<T>(
        &self,
        mut rows: BoxStream<'_, sqlx::Result<T>>,
        mut take: impl FnMut(T) -> sqlx::Result<usize>,
    ) -> sqlx::Result<()> {
        let (mut kept, mut permit) = (0, None);
        while let Some(row) = rows.try_next().await? {
            let bytes = take(row)?;
            kept += bytes;
            if bytes > LARGE_ROW {
                // Lets the caller that `take` has answered send the row on before the next is read.
                tokio::task::yield_now().await;
            }
            if kept > LARGE_RESULT && permit.is_none() {
                permit = Some(self.large_results.acquire().await);
            }
        }
        Ok(())
    }
}
