//! A whole PostgreSQL server for one test.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use sqlx::{Connection, PgConnection};
use uuid::Uuid;

use super::{INITDB_FLAGS, execute, or_panic, workspace};
use crate::binaries::Binaries;
use crate::error::{Error, cannot};
use crate::folder;
use crate::lock::Lock;
use crate::server::{DEFAULT_PORT, Server, Shutdown, conf_lines};
use crate::socket::POSTGRES;
use crate::wait::{INTERVAL, TIME_LIMIT, off_runtime};

const PREFIX: &str = "cluster-";
const OWNER: &str = "owner.lock";

/// Below the ports that systems hand out unasked, so that none takes a stopped cluster's port.
const PORTS: Range<u16> = 15_000..32_000;

const SETTINGS: [(&str, &str); 3] = [
    ("listen_addresses", "127.0.0.1"),
    ("max_connections", "400"),
    // Lets a standby that was stopped catch up.
    ("wal_keep_size", "256MB"),
];

/// A private server on loopback TCP, for tests that break things and for benchmarks. It is
/// stopped and removed on drop, and nothing restarts it but [`start`](Self::start).
#[derive(Debug)]
pub struct Cluster {
    server: Arc<Server>,
    binaries: Binaries,
    password: String,
    url: String,
    _owner: Lock,
}

impl Cluster {
    /// A running cluster with the local database's settings.
    pub async fn new() -> Self {
        Self::with_settings(&[]).await
    }

    /// Adds `settings` to `postgresql.conf`, where `ALTER SYSTEM` can still override them.
    pub async fn with_settings(settings: &[(&str, &str)]) -> Self {
        Self::with_files(&[], settings).await
    }

    /// Like [`with_settings`](Self::with_settings), but first [writes](Self::write_file) `files`.
    /// For TLS, pass `server.crt` and `server.key`, and set `ssl` to `on`.
    pub async fn with_files(files: &[(&str, &str)], settings: &[(&str, &str)]) -> Self {
        let cluster = or_panic(
            off_runtime(|| {
                let cluster = Self::reserve(Uuid::new_v4().simple().to_string())?;
                cluster.server.init(&cluster.binaries, &INITDB_FLAGS, &SETTINGS)?;
                Ok::<_, Error>(cluster)
            })
            .await,
        );
        for (name, contents) in files {
            cluster.write_file(name, contents);
        }
        cluster.configure("postgresql.conf", settings);
        cluster.start().await;
        // The settings may name a synchronous standby, which cannot exist yet.
        let password = &cluster.password;
        let sql =
            format!("SET synchronous_commit = local; ALTER ROLE {POSTGRES} PASSWORD '{password}'");
        or_panic(execute(&cluster.server.socket.url(POSTGRES), sql).await);
        cluster
    }

    /// A superuser's URL, with its password and no query string.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The port on 127.0.0.1, which stays the same across restarts.
    pub fn port(&self) -> u16 {
        self.server.socket.port
    }

    /// The folder that holds `psql`, `pgbench` and the rest, in the server's version.
    pub fn bin_dir(&self) -> &Path {
        &self.binaries.dir
    }

    /// Writes a file that only the server's user can read, as a TLS key must be, and returns its
    /// path. It is in the data directory, so settings can refer to it by `name` alone.
    pub fn write_file(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.server.cluster().join(name);
        or_panic(folder::ignore_missing(fs::remove_file(&path)));
        or_panic(self.server.append(&path, contents.as_ref()));
        path
    }

    /// Starts the server if it is not running, and returns once it accepts connections.
    pub async fn start(&self) {
        self.run(Server::start).await;
    }

    /// Shuts the server down cleanly, ending every session.
    pub async fn stop(&self) {
        self.run(|server| server.stop(Shutdown::Fast)).await;
    }

    /// Ends the server on the spot, so that the next start has to recover from its log.
    pub async fn crash(&self) {
        self.run(|server| server.stop(Shutdown::Immediate)).await;
    }

    /// A hot standby that is already streaming from this cluster, under the `application_name`
    /// `standby`. It has the same password.
    pub async fn standby(&self) -> Self {
        let password = self.password.clone();
        let port = self.port();
        let standby = off_runtime(move || {
            let standby = Self::reserve(password)?;
            let primary =
                format!("host=127.0.0.1 port={port} user={POSTGRES} application_name=standby");
            standby.server.create_with(&standby.binaries, "pg_basebackup", &[], |backup| {
                backup.args(["--write-recovery-conf", "--checkpoint=fast", "--no-sync"]);
                backup.args(["--dbname", &primary]).env("PGPASSWORD", &standby.password);
            })?;
            Ok::<_, Error>(standby)
        });
        let standby = or_panic(standby.await);
        // Once promoted, it must not wait for a standby of its own.
        standby.configure("postgresql.auto.conf", &[("synchronous_standby_names", "")]);
        standby.start().await;
        standby
            .until("SELECT EXISTS (SELECT FROM pg_stat_wal_receiver WHERE status = 'streaming')")
            .await;
        self.until(
            "SELECT EXISTS (SELECT FROM pg_stat_replication
             WHERE application_name = 'standby' AND state = 'streaming' AND flush_lsn IS NOT NULL)",
        )
        .await;
        standby
    }

    /// Turns this standby into a primary, and returns once it accepts writes.
    pub async fn promote(&self) {
        let url = self.server.socket.url(POSTGRES);
        or_panic(execute(&url, "SELECT pg_promote(wait => false)".to_owned()).await);
        self.until("SELECT NOT pg_is_in_recovery()").await;
    }

    /// Claims a folder and a port, after clearing away the clusters of processes that were killed.
    fn reserve(password: String) -> Result<Self, Error> {
        let (workspace, binaries) = workspace()?;
        // Otherwise a folder whose lock is not taken yet could be removed as abandoned.
        let _turn = Lock::exclusive(&workspace.join("clusters.lock"))?;
        remove_abandoned(&workspace)?;
        let dir = workspace.join(format!("{PREFIX}{:08x}", Uuid::new_v4().as_fields().0));
        folder::create(&dir)?;
        let _owner = Lock::exclusive(&dir.join(OWNER))?;
        let port = free_port();
        let url = format!("postgres://{POSTGRES}:{password}@127.0.0.1:{port}/{POSTGRES}");
        Ok(Self { server: Arc::new(Server::at(&dir, port)?), binaries, password, url, _owner })
    }

    fn configure(&self, file: &str, settings: &[(&str, &str)]) {
        let path = self.server.cluster().join(file);
        or_panic(self.server.append(&path, conf_lines(settings).as_bytes()));
    }

    async fn run(&self, step: fn(&Server) -> Result<(), Error>) {
        let server = self.server.clone();
        or_panic(off_runtime(move || step(&server)).await);
    }

    async fn until(&self, condition: &'static str) {
        let poll = async {
            let mut connection = PgConnection::connect(&self.server.socket.url(POSTGRES)).await?;
            while !sqlx::query_scalar::<_, bool>(condition).fetch_one(&mut connection).await? {
                tokio::time::sleep(INTERVAL).await;
            }
            connection.close().await
        };
        let outcome = tokio::time::timeout(TIME_LIMIT, poll).await;
        or_panic(or_panic(outcome.map_err(|_| format!("never became true: {condition}"))));
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        // What cannot be removed now is removed later, as abandoned.
        let _ = destroy(&self.server);
    }
}

fn destroy(server: &Server) -> Result<(), Error> {
    server.stop(Shutdown::Immediate)?;
    folder::remove(&server.dir)
}

fn remove_abandoned(workspace: &Path) -> Result<(), Error> {
    for entry in fs::read_dir(workspace).map_err(cannot("read", workspace))?.flatten() {
        let dir = entry.path();
        if entry.file_name().to_string_lossy().starts_with(PREFIX)
            && let Ok(Some(_abandoned)) = Lock::try_exclusive(&dir.join(OWNER))
        {
            // Its owner may be removing it at this moment.
            let _ = Server::at(&dir, DEFAULT_PORT).and_then(|server| destroy(&server));
        }
    }
    Ok(())
}

fn free_port() -> u16 {
    let random = || PORTS.start + Uuid::new_v4().as_fields().1 % (PORTS.end - PORTS.start);
    let is_free = |&port: &u16| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).is_ok();
    or_panic(std::iter::repeat_with(random).take(100).find(is_free).ok_or("no free loopback port"))
}
