//! Watches the primary, so that calls fail fast while it is down and recover when it is back.

use std::{
    convert::Infallible,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use onceward_idempotency::support::{Next, repeat};
use sqlx::{
    ConnectOptions, PgConnection, PgPool, pool::PoolConnectionMetadata, postgres::PgConnectOptions,
};
use tokio::{sync::watch, time::timeout};
use tokio_util::sync::CancellationToken;

const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
const WHILE_WELL: Duration = Duration::from_millis(250);
const WHILE_UNWELL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Writable,
    ReadOnly,
    Down,
}

pub struct Monitor {
    options: PgConnectOptions,
    condition: watch::Sender<Condition>,
    /// Connections made before this may be broken, or may lead to a server that is not the primary
    /// any more.
    trusted_since: Mutex<Instant>,
    /// A new connection was read-only, which the probe's older one may not show.
    saw_read_only: AtomicBool,
    probe: tokio::sync::Mutex<Option<PgConnection>>,
}

impl Monitor {
    pub fn new(options: PgConnectOptions) -> Arc<Self> {
        Arc::new(Self {
            options,
            condition: watch::Sender::new(Condition::Writable),
            trusted_since: Mutex::new(Instant::now()),
            saw_read_only: AtomicBool::new(false),
            probe: tokio::sync::Mutex::default(),
        })
    }

    pub fn condition(&self) -> watch::Receiver<Condition> {
        self.condition.subscribe()
    }

    /// A pool on the primary that drops its connections whenever the primary has changed.
    pub fn pool(self: &Arc<Self>, size: u32) -> PgPool {
        let (on_connect, on_acquire, on_release) = (self.clone(), self.clone(), self.clone());
        super::pool_options(size)
            .after_connect(move |connection, _| {
                let monitor = on_connect.clone();
                Box::pin(async move {
                    if is_read_only(connection).await? {
                        monitor.saw_read_only.store(true, Ordering::Relaxed);
                    }
                    super::start_session(connection).await
                })
            })
            .before_acquire(move |_, connection| {
                Box::pin(std::future::ready(Ok(on_acquire.trusts(&connection))))
            })
            .after_release(move |_, connection| {
                Box::pin(std::future::ready(Ok(on_release.trusts(&connection))))
            })
            .connect_lazy_with(self.options.clone())
    }

    pub async fn run(self: Arc<Self>, stop: CancellationToken) {
        let probing = repeat("the database probe", stop.clone(), || self.pass());
        stop.run_until_cancelled(probing).await;
    }

    async fn pass(&self) -> Result<Next, Infallible> {
        let mut probe = self.probe.lock().await;
        let suspect = self.saw_read_only.swap(false, Ordering::Relaxed);
        if let Some(connection) = probe.as_mut()
            && !suspect
            && matches!(timeout(PROBE_TIMEOUT, is_read_only(connection)).await, Ok(Ok(false)))
        {
            return Ok(Next::After(WHILE_WELL));
        }
        if probe.take().is_some() {
            self.distrust_connections();
        }

        // A fresh connection looks the host up again, and so finds a primary that has moved.
        let fresh = async {
            let mut connection = self.options.connect().await?;
            Ok::<_, sqlx::Error>((is_read_only(&mut connection).await?, connection))
        };
        let (condition, cause) = match timeout(PROBE_TIMEOUT, fresh).await {
            Ok(Ok((false, connection))) => {
                *probe = Some(connection);
                (Condition::Writable, String::new())
            }
            Ok(Ok((true, _))) => (Condition::ReadOnly, "it is read-only".to_owned()),
            Ok(Err(error)) => (Condition::Down, error.to_string()),
            Err(_) => (Condition::Down, "it does not answer".to_owned()),
        };
        if condition != *self.condition.borrow() {
            self.distrust_connections();
            self.condition.send_replace(condition);
            match condition {
                Condition::Writable => tracing::info!("the database is back"),
                _ => tracing::error!(cause, "the database cannot take writes"),
            }
        }
        Ok(Next::After(WHILE_UNWELL))
    }

    fn distrust_connections(&self) {
        *self.trusted_since.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now();
    }

    fn trusts(&self, connection: &PoolConnectionMetadata) -> bool {
        connection.age < self.trusted_since.lock().unwrap_or_else(PoisonError::into_inner).elapsed()
    }
}

async fn is_read_only(connection: &mut PgConnection) -> sqlx::Result<bool> {
    let sql = "SELECT current_setting('transaction_read_only')::boolean";
    sqlx::query_scalar(sql).fetch_one(connection).await
}
