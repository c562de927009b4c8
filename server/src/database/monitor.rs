//! Watches a database, so that calls fail fast while it is down and recover when it is back.

use std::{
    convert::Infallible,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use onceward_support::{Next, lock, repeat};
use sqlx::{
    Connection, Executor, PgConnection, PgPool,
    pool::PoolConnectionMetadata,
    postgres::{PgConnectOptions, PgPoolOptions},
};
use tokio::{
    sync::{OnceCell, watch},
    time::timeout,
};
use tokio_util::sync::CancellationToken;

use super::{
    SESSION, pooler,
    probe::{self, Condition, Probe},
    sockets,
};
use crate::site::Site;

const ACQUIRE_TIMEOUT: Duration = Duration::from_secs(5);
const PROBE_TIMEOUT: Duration = Duration::from_secs(5);
const BETWEEN_PROBES: Duration = Duration::from_millis(250);
const BETWEEN_DISK_PROBES: Duration = Duration::from_secs(2);
/// An administrator or a proxy may end an idle connection. Under load none is idle this long, so
/// the ping costs busy servers nothing.
const PING_AFTER_IDLE: Duration = Duration::from_millis(100);

pub struct Monitor {
    name: &'static str,
    options: PgConnectOptions,
    site: Site,
    /// The condition of this database when all is well.
    expected: Condition,
    condition: watch::Sender<Condition>,
    has_own_sessions: OnceCell<()>,
    /// Connections made before this may be broken, or may lead to a server whose role has changed.
    trusted_since: Mutex<Instant>,
    /// A new connection found a primary where a standby was expected, or the reverse. The probe's
    /// older connection may still lead to the former server.
    saw_wrong_role: AtomicBool,
    write_failed: AtomicBool,
    next_disk_probe: Mutex<Instant>,
    probe: tokio::sync::Mutex<Option<Probe>>,
}

impl Monitor {
    pub fn new(options: PgConnectOptions, site: Site) -> Arc<Self> {
        Self::expecting("the database", options, site, Condition::Writable)
    }

    pub(super) fn of_standby(options: PgConnectOptions, site: Site) -> Arc<Self> {
        Self::expecting("the standby", options, site, Condition::ReadOnly)
    }

    fn expecting(
        name: &'static str,
        options: PgConnectOptions,
        site: Site,
        expected: Condition,
    ) -> Arc<Self> {
        Arc::new(Self {
            name,
            options,
            site,
            expected,
            condition: watch::Sender::new(expected),
            has_own_sessions: OnceCell::new(),
            trusted_since: Mutex::new(Instant::now()),
            saw_wrong_role: AtomicBool::new(false),
            write_failed: AtomicBool::new(false),
            next_disk_probe: Mutex::new(Instant::now()),
            probe: tokio::sync::Mutex::default(),
        })
    }

    pub fn condition(&self) -> Condition {
        *self.condition.borrow()
    }

    pub fn subscribe(&self) -> watch::Receiver<Condition> {
        self.condition.subscribe()
    }

    /// Makes the next probe check for a full disk, which costs too much to do every time.
    pub fn note_failed_write(&self) {
        self.write_failed.store(true, Ordering::Relaxed);
    }

    /// A pool that drops its connections whenever the database has changed, and so need not ping
    /// each before use.
    pub fn pool(self: &Arc<Self>, size: u32) -> PgPool {
        let (on_connect, on_acquire, on_release) = (self.clone(), self.clone(), self.clone());
        PgPoolOptions::new()
            .max_connections(size)
            .acquire_timeout(ACQUIRE_TIMEOUT)
            .test_before_acquire(false)
            .after_connect(move |connection, _| Box::pin(on_connect.clone().set_up(connection)))
            .before_acquire(move |connection, metadata| {
                let is_trusted = on_acquire.trusts(&metadata);
                Box::pin(async move {
                    if is_trusted && metadata.idle_for >= PING_AFTER_IDLE {
                        connection.ping().await?;
                    }
                    Ok(is_trusted)
                })
            })
            .after_release(move |connection, metadata| {
                // Otherwise it keeps buffers as large as its largest statement and row.
                connection.shrink_buffers();
                Box::pin(std::future::ready(Ok(on_release.trusts(&metadata))))
            })
            .connect_lazy_with(self.options.clone())
    }

    async fn set_up(self: Arc<Self>, connection: &mut PgConnection) -> sqlx::Result<()> {
        self.require_own_sessions().await?;
        if probe::is_read_only(connection).await? != (self.expected == Condition::ReadOnly) {
            self.saw_wrong_role.store(true, Ordering::Relaxed);
        }
        self.site.enter(connection).await?;
        connection.execute(SESSION).await.map(drop)
    }

    async fn require_own_sessions(&self) -> sqlx::Result<()> {
        let check = || pooler::require_own_sessions(&self.options);
        self.has_own_sessions.get_or_try_init(check).await.copied()
    }

    pub async fn run(self: Arc<Self>, stop: CancellationToken) {
        let probing = repeat("probing a database", stop.clone(), || self.pass());
        stop.run_until_cancelled(probing).await;
    }

    async fn pass(&self) -> Result<Next, Infallible> {
        let mut slot = self.probe.lock().await;
        let saw_wrong_role = self.saw_wrong_role.swap(false, Ordering::Relaxed);
        let mut lost = None;
        if let Some(mut probe) = slot.take() {
            match timeout(PROBE_TIMEOUT, self.examine(&mut probe)).await {
                Ok(Ok(condition)) if self.has_expected_role(condition) && !saw_wrong_role => {
                    *slot = Some(probe);
                    self.report(condition, "");
                    return Ok(Next::After(BETWEEN_PROBES));
                }
                Ok(Ok(_)) if self.has_expected_role(self.condition()) => {
                    self.distrust_connections()
                }
                Ok(Ok(_)) => {}
                Ok(Err(_)) => lost = Some(probe),
                Err(_) => self.cut_connections(&probe),
            }
        }

        // A fresh connection looks the host up again, and so finds a server that has moved.
        let fresh = timeout(PROBE_TIMEOUT, self.connect()).await;
        let fresh = fresh.map_or(Err("it does not answer".into()), |result| {
            result.map_err(|error| error.to_string())
        });
        // If the same server still answers, only the probe's own session was ended.
        let start_time = fresh.as_ref().ok().map(|(_, probe)| &probe.start_time);
        if let Some(lost) = lost.filter(|lost| Some(&lost.start_time) != start_time) {
            self.cut_connections(&lost);
        }
        match fresh {
            Ok((condition, probe)) => {
                *slot = Some(probe);
                self.report(condition, "");
            }
            Err(cause) => self.report(Condition::Down, &cause),
        }
        Ok(Next::After(BETWEEN_PROBES))
    }

    async fn connect(&self) -> sqlx::Result<(Condition, Probe)> {
        self.require_own_sessions().await?;
        let mut probe = Probe::connect(&self.options, &self.site).await?;
        Ok((self.examine(&mut probe).await?, probe))
    }

    /// A full disk counts as full until it is probed again.
    async fn examine(&self, probe: &mut Probe) -> sqlx::Result<Condition> {
        let was_full = self.condition() == Condition::DiskFull;
        let with_disk = *lock(&self.next_disk_probe) <= Instant::now()
            && (self.write_failed.swap(false, Ordering::Relaxed) || was_full);
        if with_disk {
            *lock(&self.next_disk_probe) = Instant::now() + BETWEEN_DISK_PROBES;
        }
        Ok(match probe.examine(with_disk).await? {
            Condition::Writable if was_full && !with_disk => Condition::DiskFull,
            condition => condition,
        })
    }

    /// Whether it is up, and a primary or a standby as it should be.
    fn has_expected_role(&self, condition: Condition) -> bool {
        condition != Condition::Down
            && (condition == Condition::ReadOnly) == (self.expected == Condition::ReadOnly)
    }

    fn report(&self, condition: Condition, cause: &str) {
        let before = self.condition();
        if condition == before {
            return;
        }
        if !(self.has_expected_role(before) && self.has_expected_role(condition)) {
            self.distrust_connections();
        }
        self.condition.send_replace(condition);
        let name = self.name;
        match condition {
            _ if condition == self.expected => tracing::info!("{name} is back"),
            Condition::Writable => tracing::error!("{name} takes writes"),
            Condition::ReadOnly => tracing::error!("{name} is read-only"),
            Condition::DiskFull => tracing::error!("{name} is out of disk space"),
            Condition::Unreplicated => tracing::error!("{name} waits for a synchronous standby"),
            Condition::Down => tracing::error!(cause, "{name} is down"),
        }
    }

    fn cut_connections(&self, probe: &Probe) {
        self.distrust_connections();
        sockets::cut(&probe.peers);
    }

    fn distrust_connections(&self) {
        *lock(&self.trusted_since) = Instant::now();
    }

    fn trusts(&self, connection: &PoolConnectionMetadata) -> bool {
        connection.age < lock(&self.trusted_since).elapsed()
    }
}
