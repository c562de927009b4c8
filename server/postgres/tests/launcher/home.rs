//! A scratch folder that belongs to one user, and the commands that run in it as that user.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{env, thread};

use nix::sys::signal::kill;
use nix::unistd::{Pid, User, geteuid};
use onceward_postgres::testing::Cluster;
use tempfile::TempDir;

use crate::holder::Holder;

/// The real binaries. Holders are told where they are, so that none of them starts a download.
pub static BIN_DIR: LazyLock<PathBuf> = LazyLock::new(|| {
    let runtime = tokio::runtime::Runtime::new().unwrap();
    runtime.block_on(Cluster::new()).bin_dir().to_owned()
});

pub struct Home {
    dir: TempDir,
    /// `None` is whoever runs the tests.
    user: Option<User>,
}

impl Home {
    pub fn new() -> Self {
        Self::of(None)
    }

    /// The home of a user who is not root.
    pub fn ordinary() -> Self {
        Self::of(geteuid().is_root().then(|| User::from_name("nobody").unwrap().unwrap()))
    }

    /// An ordinary user's home, and root's too if root runs the tests.
    pub fn of_each_user() -> Vec<Self> {
        [Self::ordinary()].into_iter().chain(geteuid().is_root().then(Self::new)).collect()
    }

    fn of(user: Option<User>) -> Self {
        let home = Self { dir: tempfile::tempdir_in("/tmp").unwrap(), user };
        home.own(home.dir.path(), 0o755);
        home
    }

    pub fn is_root(&self) -> bool {
        self.user.is_none() && geteuid().is_root()
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.dir.path().canonicalize().unwrap().join(name)
    }

    /// Makes a folder for the home's user.
    pub fn folder(&self, name: &str, mode: u32) -> PathBuf {
        fs::create_dir(self.path(name)).unwrap();
        self.own(&self.path(name), mode);
        self.path(name)
    }

    pub fn script(&self, name: &str, body: &str) {
        // A shell writes it. Were it open here while another test forked, it could not be run.
        let write = r#"printf '#!/bin/sh\n%s\n' "$1" > "$0""#;
        let mut shell = Command::new("/bin/sh");
        assert!(
            shell.args(["-c", write]).arg(self.path(name)).arg(body).status().unwrap().success()
        );
        self.own(&self.path(name), 0o755);
    }

    pub fn own(&self, path: &Path, mode: u32) {
        fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
        chown(path, self.user.as_ref().map(|user| user.uid.as_raw()), None).unwrap();
    }

    /// A [`Holder`]'s command. Its database is in `data`, unless `HOLDER_DIR` is set again.
    pub fn command(&self, action: &str) -> Command {
        let mut command = Command::new(env::current_exe().unwrap());
        command.env_clear().process_group(0).current_dir(self.dir.path());
        command.envs(env::var_os("LD_LIBRARY_PATH").map(|path| ("LD_LIBRARY_PATH", path)));
        command.env("HOME", self.path("")).env("TMPDIR", self.path(""));
        command.env("ONCEWARD_POSTGRES_BIN", &*BIN_DIR);
        command.env("HOLDER_ACTION", action).env("HOLDER_DIR", self.path("data"));
        if let Some(user) = &self.user {
            command.env("HOLDER_USER", format!("{}:{}", user.uid, user.gid));
        }
        command
    }

    pub fn hold(&self, action: &str) -> Holder {
        Holder::start(&mut self.command(action))
    }

    /// Where this home's holders keep their test clusters.
    pub fn test_workspace(&self) -> PathBuf {
        self.path(format!("onceward-tests-{}", self.user.as_ref().map_or(geteuid(), |u| u.uid)))
    }

    pub fn postmaster(&self) -> Pid {
        postmaster(&self.path("data/postgres"))
    }

    /// PostgreSQL removes this file as it exits.
    pub fn is_stopped(&self) -> bool {
        !self.path("data/postgres/postmaster.pid").exists()
    }
}

pub fn postmaster(cluster: &Path) -> Pid {
    let file = fs::read_to_string(cluster.join("postmaster.pid")).unwrap();
    Pid::from_raw(file.lines().next().unwrap().parse().unwrap())
}

/// A process that has exited but has not been reaped counts as gone.
pub fn is_gone(pid: Pid) -> bool {
    kill(pid, None).is_err()
        || fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|stat| stat.contains(") Z "))
}

/// Waits for something in another process that gives no signal.
#[track_caller]
pub fn eventually(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !condition() {
        assert!(Instant::now() < deadline, "the condition never came true");
        thread::sleep(Duration::from_millis(20));
    }
}

#[track_caller]
pub fn assert_says(message: &str, parts: &[&str]) {
    assert!(parts.iter().all(|part| message.contains(part)), "{message:?} lacks one of {parts:?}");
}
