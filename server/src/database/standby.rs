//! Sends reads that may be slightly stale to a standby, while it keeps up.

use std::{
    collections::VecDeque,
    convert::Infallible,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use onceward_support::{Next, lock, repeat};
use sqlx::{PgPool, postgres::PgConnectOptions};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::{Monitor, Reader};
use crate::site::Site;

/// How long a read waits for the standby before it goes to the primary.
const STANDBY_TIMEOUT: Duration = Duration::from_secs(2);

/// The databases that reads can use.
#[derive(Clone)]
pub struct Readers {
    pub primary: Reader,
    pub pool_size: usize,
    standby: Option<Arc<Standby>>,
}

struct Standby {
    monitor: Arc<Monitor>,
    pool: PgPool,
    reader: Reader,
    max_lag: Duration,
    /// A moment such that the standby has everything that was committed before it.
    complete_through: Mutex<Option<Instant>>,
    /// Where the primary's WAL stood at recent moments that the standby has not reached.
    positions: tokio::sync::Mutex<VecDeque<(Instant, i64)>>,
}

impl Readers {
    pub fn new(
        primary: PgPool,
        standby: Option<PgConnectOptions>,
        site: &Site,
        max_lag: Duration,
    ) -> Self {
        let pool_size = primary.options().get_max_connections();
        let standby = standby.map(|options| {
            let monitor = Monitor::of_standby(options, site.clone());
            let pool = monitor.pool(pool_size);
            let (complete_through, positions) = Default::default();
            let reader = Reader::new(pool.clone());
            Arc::new(Standby { monitor, pool, reader, max_lag, complete_through, positions })
        });
        Self { primary: Reader::new(primary), pool_size: pool_size as usize, standby }
    }

    /// Runs `read` on the standby if it is up and close behind, and otherwise on the primary.
    pub async fn tolerating_lag<'a, T, F: Future<Output = sqlx::Result<T>>>(
        &'a self,
        read: impl Fn(&'a Reader) -> F,
    ) -> sqlx::Result<T> {
        if let Some(standby) = self.standby.as_deref().filter(|standby| standby.is_usable()) {
            match timeout(STANDBY_TIMEOUT, read(&standby.reader)).await {
                Ok(Ok(result)) => return Ok(result),
                _ => standby.set_complete_through(None),
            }
        }
        read(&self.primary).await
    }

    /// Measures the standby's lag until `stop`. `control` leads to the primary, and must not be the
    /// pool of the requests: a busy primary would look like a lagging standby, and get more to do.
    pub async fn watch(self, control: PgPool, stop: CancellationToken) {
        let Some(standby) = &self.standby else { return };
        let pause = (standby.max_lag / 4).clamp(Duration::from_millis(20), Duration::from_secs(1));
        let logged_usable = Mutex::new(None);
        let pass = || async {
            let measured = timeout(STANDBY_TIMEOUT, standby.measure(&control)).await;
            let usable = standby.is_usable();
            let logged = lock(&logged_usable).replace(usable);
            match measured {
                _ if logged == Some(usable) => {}
                _ if usable => tracing::info!("public listings use the standby"),
                Ok(Ok(())) => tracing::warn!("the standby lags, so listings use the primary"),
                Ok(Err(error)) => tracing::warn!(%error, "listings use the primary"),
                Err(_) => tracing::warn!("the standby is silent, so listings use the primary"),
            }
            Ok::<_, Infallible>(Next::After(pause))
        };
        tokio::join!(
            stop.run_until_cancelled(repeat("measuring the standby's lag", stop.clone(), pass)),
            standby.monitor.clone().run(stop.clone()),
        );
    }
}

impl Standby {
    /// Compares WAL positions. Replay times would mistake an idle primary for lag, and a standby
    /// that has lost its primary believes that it is up to date.
    async fn measure(&self, primary: &PgPool) -> anyhow::Result<()> {
        let mut positions = self.positions.lock().await;
        let now = Instant::now();
        let written = sqlx::query_scalar("SELECT (pg_current_wal_flush_lsn() - '0/0')::bigint");
        positions.retain(|(moment, _)| moment.elapsed() <= self.max_lag);
        positions.push_back((now, written.fetch_one(primary).await?));

        let replayed: Option<i64> = sqlx::query_scalar(
            "SELECT CASE WHEN pg_is_in_recovery()
                 THEN (pg_last_wal_replay_lsn() - '0/0')::bigint END",
        )
        .fetch_one(&self.pool)
        .await?;
        let replayed =
            replayed.ok_or_else(|| anyhow::anyhow!("the read database is no standby"))?;
        while let Some((moment, _)) = positions.pop_front_if(|(_, position)| *position <= replayed)
        {
            self.set_complete_through(Some(moment));
        }
        Ok(())
    }

    fn is_usable(&self) -> bool {
        let through = *lock(&self.complete_through);
        through.is_some_and(|moment| moment.elapsed() <= self.max_lag)
    }

    fn set_complete_through(&self, moment: Option<Instant>) {
        *lock(&self.complete_through) = moment;
    }
}
