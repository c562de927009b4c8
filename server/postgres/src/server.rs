//! Creates, starts and stops one PostgreSQL server. Callers take turns: see [`crate::share`].
//!
//! Every program that works on the cluster gets `running.lock`, locked, as its standard input, and
//! its children inherit it. So the lock is free exactly when all of them are gone, which a process
//! id cannot tell: ids are reused, and backends outlive a killed postmaster.

use std::fs::{self, DirBuilder, File};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};

use crate::account::Account;
use crate::binaries::Binaries;
use crate::error::{Error, cannot};
use crate::lock::{self, Lock};
use crate::socket::{POSTGRES, Socket};
use crate::{folder, wait};

pub(crate) const CLUSTER: &str = "postgres";
/// With TCP off, the port only names the socket.
pub(crate) const DEFAULT_PORT: u16 = 5432;

const RUNNING: &str = "running.lock";
const LOG: &str = "postgres.log";

/// Written to `postgresql.conf` once, so that the owner can change them.
const SETTINGS: [(&str, &str); 9] = [
    ("listen_addresses", ""),
    ("unix_socket_directories", "."),
    ("unix_socket_permissions", "0700"),
    ("fsync", "on"),
    ("shared_buffers", "256MB"),
    ("max_wal_size", "2GB"),
    ("random_page_cost", "1.1"),
    ("timezone", "UTC"),
    ("log_checkpoints", "off"),
];

/// PostgreSQL's shutdown modes.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Shutdown {
    /// Ends every session and writes a checkpoint.
    Fast,
    /// Quits on the spot, leaving the next start to recover.
    Immediate,
}

#[derive(Debug)]
pub(crate) struct Server {
    pub dir: PathBuf,
    pub account: Account,
    pub socket: Socket,
}

impl Server {
    /// The server whose cluster is, or will be, a subfolder of `dir`.
    pub fn at(dir: &Path, port: u16) -> Result<Self, Error> {
        let dir = dir.canonicalize().map_err(cannot("find", dir))?;
        let cluster = dir.join(CLUSTER);
        let account = Account::for_cluster(&cluster)?;
        folder::check(&dir, account)?;
        Ok(Self { socket: Socket::new(&cluster, port)?, dir, account })
    }

    pub fn cluster(&self) -> PathBuf {
        self.dir.join(CLUSTER)
    }

    pub fn is_running(&self) -> Result<bool, Error> {
        Ok(Lock::try_exclusive(&self.dir.join(RUNNING))?.is_none())
    }

    /// Makes an empty cluster. `flags` go to `initdb`.
    pub fn init(
        &self,
        binaries: &Binaries,
        flags: &[&str],
        settings: &[(&str, &str)],
    ) -> Result<(), Error> {
        let settings = [&SETTINGS, settings].concat();
        self.create_with(binaries, "initdb", &settings, |initdb| {
            // The C locale exists everywhere, and no system upgrade reorders its indexes.
            initdb.args(["--encoding=UTF8", "--locale=C", "--username", POSTGRES]);
            initdb.args(["--auth-local=trust", "--auth-host=scram-sha-256"]).args(flags);
        })
    }

    /// Has `program` fill a scratch folder, which becomes the cluster only once it is whole.
    pub fn create_with(
        &self,
        binaries: &Binaries,
        program: &'static str,
        settings: &[(&str, &str)],
        arguments: impl FnOnce(&mut Command),
    ) -> Result<(), Error> {
        // This waits for an `initdb` whose parent was killed.
        let running = lock::for_child(&self.dir.join(RUNNING))?;
        let staged = self.dir.join("postgres.incomplete");
        folder::remove(&staged)?;
        DirBuilder::new()
            .mode(0o700)
            .create(&staged)
            .and_then(|()| self.account.give(&File::open(&staged)?))
            .map_err(cannot("create", &staged))?;

        let mut child = self.spawn(binaries, program, &staged, running, arguments)?;
        if !child.wait().is_ok_and(|status| status.success()) {
            return Err(self.failure(program));
        }
        self.append(&staged.join("postgresql.conf"), conf_lines(settings).as_bytes())?;
        folder::publish(&staged, &self.cluster())
    }

    /// Adds to a file directly inside a cluster, which only the server's user may then read.
    pub fn append(&self, path: &Path, contents: &[u8]) -> Result<(), Error> {
        let mut options = File::options();
        // Root must not follow a link that the unprivileged user has put there.
        options.append(true).create(true).mode(0o600).custom_flags(nix::libc::O_NOFOLLOW);
        let written = options.open(path).and_then(|mut file| {
            self.account.give(&file)?;
            file.write_all(contents)?;
            file.sync_all()
        });
        written.map_err(cannot("write", path))
    }

    /// Returns once the server accepts connections, having started it if need be.
    pub fn start(&self) -> Result<(), Error> {
        // A server may be on its way up or down, left so by a process that was killed.
        let ready = wait::until("PostgreSQL to finish starting or stopping", &self.dir, || {
            let ready = self.socket.is_ready();
            Ok((ready || !self.is_running()?).then_some(ready))
        })?;
        if ready {
            return Ok(());
        }

        let cluster = self.cluster();
        let binaries = Binaries::find(self.account, Some(self.major()?))?;
        let running = lock::for_child(&self.dir.join(RUNNING))?;
        // PostgreSQL would refuse to start if the id in these had passed to another process.
        for stale in [cluster.join("postmaster.pid"), self.socket.lock_file()] {
            folder::ignore_missing(fs::remove_file(&stale)).map_err(cannot("remove", &stale))?;
        }
        let mut postgres = self.spawn(&binaries, "postgres", &cluster, running, |postgres| {
            postgres.args(["-p", &self.socket.port.to_string()]);
            if cfg!(target_os = "macos") {
                // There, the default method leaves a commit in the drive's cache.
                postgres.args(["-c", "wal_sync_method=fsync_writethrough"]);
            }
        })?;
        let reaper = std::thread::spawn(move || postgres.wait());
        wait::until("PostgreSQL to start", &self.dir, || match reaper.is_finished() {
            true => Err(self.failure("postgres")),
            false => Ok(self.socket.is_ready().then_some(())),
        })
    }

    /// Returns once every process of the server has exited.
    pub fn stop(&self, mode: Shutdown) -> Result<(), Error> {
        let mut signalled = false;
        wait::until("PostgreSQL to stop", &self.dir, || {
            if !self.is_running()? {
                return Ok(Some(()));
            }
            signalled = signalled || self.signal(mode);
            Ok(None)
        })
    }

    /// Signals as the server's own user, who wrote the id, so that root cannot be misled by it.
    fn signal(&self, mode: Shutdown) -> bool {
        let Some(pid) = first_number(&self.cluster().join("postmaster.pid")) else { return false };
        let signal = match mode {
            Shutdown::Fast => "INT",
            Shutdown::Immediate => "QUIT",
        };
        let kill = format!("kill -s {signal} {pid}");
        self.account.command("/bin/sh").args(["-c", &kill]).status().is_ok()
    }

    fn major(&self) -> Result<u32, Error> {
        let dir = self.cluster();
        first_number(&dir.join("PG_VERSION")).ok_or(Error::Damaged { dir })
    }

    /// Starts `program` on `cluster` with a fresh log, and keeps the log before it.
    fn spawn(
        &self,
        binaries: &Binaries,
        program: &str,
        cluster: &Path,
        running: File,
        arguments: impl FnOnce(&mut Command),
    ) -> Result<Child, Error> {
        let path = self.dir.join(LOG);
        let log = folder::ignore_missing(fs::rename(&path, path.with_added_extension("old")))
            .and_then(|()| File::options().append(true).create(true).mode(0o600).open(&path))
            .map_err(cannot("write", &path))?;
        let program = binaries.dir.join(program);
        let child = self.account.cluster_command(&program, cluster, log).and_then(|mut command| {
            arguments(&mut command);
            command.stdin(running).spawn()
        });
        child.map_err(cannot("run", &program))
    }

    fn failure(&self, program: &'static str) -> Error {
        let log = self.dir.join(LOG);
        let text = fs::read(&log).unwrap_or_default();
        let text = String::from_utf8_lossy(&text);
        let lines: Vec<_> = text.lines().filter(|line| !line.is_empty()).collect();
        let tail = lines[lines.len().saturating_sub(8)..].join("\n");
        Error::ProgramFailed { program, log, tail }
    }
}

/// Settings in the syntax of `postgresql.conf`, where the last line for a name wins.
pub(crate) fn conf_lines(settings: &[(&str, &str)]) -> String {
    let line = |&(name, value): &(&str, &str)| {
        let value = value.replace('\\', r"\\").replace('\'', "''").replace('\n', r"\n");
        format!("{name} = '{value}'\n")
    };
    settings.iter().map(line).collect()
}

fn first_number(file: &Path) -> Option<u32> {
    fs::read_to_string(file).ok()?.lines().next()?.parse().ok().filter(|&number| number > 0)
}
