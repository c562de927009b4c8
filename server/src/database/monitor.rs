//! Watches a database, so that calls fail fast while it is down and recover when it is back.

use std::{
    convert::Infallible,
    net::SocketAddr,
    sync::{
        Arc, Mutex, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use onceward_support::{Next, repeat};
use sqlx::{
    ConnectOptions, Executor, PgConnection, PgPool,
    pool::PoolConnectionMetadata,
    postgres::{PgConnectOptions, PgPoolOptions},
};
use tokio::{net::lookup_host, sync::watch, time::timeout};
use tokio_util::sync::CancellationToken;

use super::{SESSION, sockets};

const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(5);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
const BETWEEN_PROBES: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    Writable,
    ReadOnly,
    Down,
}

pub struct Monitor {
    name: &'static str,
    options: PgConnectOptions,
    /// The condition of this database when all is well.
    expected: Condition,
    condition: watch::Sender<Condition>,
    /// Connections made before this may be broken, or may lead to a server whose role has changed.
    trusted_since: Mutex<Instant>,
    /// A new connection was not as expected, which the probe's older one may not show.
    is_suspect: AtomicBool,
    probe: tokio::sync::Mutex<Option<Probe>>,
}

struct Probe {
    connection: PgConnection,
    /// Where the host's name led when the connection was made.
    peers: Vec<SocketAddr>,
}

impl Monitor {
    pub fn new(options: PgConnectOptions) -> Arc<Self> {
        Self::expecting("the database", options, Condition::Writable)
    }

    pub(super) fn of_standby(options: PgConnectOptions) -> Arc<Self> {
        Self::expecting("the standby", options, Condition::ReadOnly)
    }

    fn expecting(name: &'static str, options: PgConnectOptions, expected: Condition) -> Arc<Self> {
        Arc::new(Self {
            name,
            options,
            expected,
            condition: watch::Sender::new(expected),
            trusted_since: Mutex::new(Instant::now()),
            is_suspect: AtomicBool::new(false),
            probe: tokio::sync::Mutex::default(),
        })
    }

    pub fn condition(&self) -> watch::Receiver<Condition> {
        self.condition.subscribe()
    }

    /// A pool that drops its connections whenever the database has changed, and so need not ping
    /// them before use.
    pub fn pool(self: &Arc<Self>, size: u32) -> PgPool {
        let (on_connect, on_acquire, on_release) = (self.clone(), self.clone(), self.clone());
        PgPoolOptions::new()
            .max_connections(size)
            .acquire_timeout(ACQUIRE_TIMEOUT)
            .test_before_acquire(false)
            .after_connect(move |connection, _| {
                let monitor = on_connect.clone();
                Box::pin(async move {
                    if examine(connection).await? != monitor.expected {
                        monitor.is_suspect.store(true, Ordering::Relaxed);
                    }
                    connection.execute(SESSION).await.map(drop)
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
        let probing = repeat("probing a database", stop.clone(), || self.pass());
        stop.run_until_cancelled(probing).await;
    }

    async fn pass(&self) -> Result<Next, Infallible> {
        let mut slot = self.probe.lock().await;
        let is_suspect = self.is_suspect.swap(false, Ordering::Relaxed);
        if let Some(probe) = slot.as_mut() {
            let was_well = *self.condition.borrow() == self.expected;
            match timeout(PROBE_TIMEOUT, examine(&mut probe.connection)).await {
                Ok(Ok(_)) if !was_well => {}
                Ok(Ok(condition)) if condition == self.expected && !is_suspect => {
                    return Ok(Next::After(BETWEEN_PROBES));
                }
                Ok(Ok(_)) => self.distrust_connections(),
                _ => {
                    self.distrust_connections();
                    sockets::cut(&probe.peers);
                }
            }
        }

        // A fresh connection looks the host up again, and so finds a server that has moved.
        *slot = None;
        match timeout(PROBE_TIMEOUT, self.connect()).await {
            Ok(Ok((condition, probe))) => {
                *slot = Some(probe);
                self.report(condition, "");
            }
            Ok(Err(error)) => self.report(Condition::Down, &error.to_string()),
            Err(_) => self.report(Condition::Down, "it does not answer"),
        }
        Ok(Next::After(BETWEEN_PROBES))
    }

    async fn connect(&self) -> sqlx::Result<(Condition, Probe)> {
        let mut connection = self.options.connect().await?;
        let peers = match self.options.get_socket() {
            Some(_) => None,
            None => {
                let host = self.options.get_host().trim_matches(['[', ']']);
                lookup_host((host, self.options.get_port())).await.ok()
            }
        };
        let peers = peers.into_iter().flatten().collect();
        Ok((examine(&mut connection).await?, Probe { connection, peers }))
    }

    fn report(&self, condition: Condition, cause: &str) {
        if condition == *self.condition.borrow() {
            return;
        }
        self.distrust_connections();
        self.condition.send_replace(condition);
        let name = self.name;
        match condition {
            _ if condition == self.expected => tracing::info!("{name} is back"),
            Condition::Writable => tracing::error!("{name} takes writes"),
            Condition::ReadOnly => tracing::error!("{name} is read-only"),
            Condition::Down => tracing::error!(cause, "{name} is down"),
        }
    }

    fn distrust_connections(&self) {
        *self.trusted_since.lock().unwrap_or_else(PoisonError::into_inner) = Instant::now();
    }

    fn trusts(&self, connection: &PoolConnectionMetadata) -> bool {
        connection.age < self.trusted_since.lock().unwrap_or_else(PoisonError::into_inner).elapsed()
    }
}

async fn examine(connection: &mut PgConnection) -> sqlx::Result<Condition> {
    let sql = "SELECT current_setting('transaction_read_only')::boolean";
    let is_read_only = sqlx::query_scalar(sql).fetch_one(connection).await?;
    Ok(if is_read_only { Condition::ReadOnly } else { Condition::Writable })
}
