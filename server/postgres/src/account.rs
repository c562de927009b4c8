//! The user that PostgreSQL's programs run as.

use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::fs::{MetadataExt, fchown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Command, Stdio};

use nix::unistd::{User, geteuid};

use crate::Error;

const WRITE: u32 = 0o2;
const SEARCH: u32 = 0o1;
const STICKY: u32 = 0o1000;

#[derive(Clone, Copy, Debug)]
pub(crate) enum Account {
    /// Whoever runs this process.
    Caller,
    /// Stands in for root, whom PostgreSQL refuses.
    Unprivileged { uid: u32, gid: u32 },
}

impl Account {
    /// The account for a cluster that does not exist yet.
    pub fn for_new_cluster() -> Result<Self, Error> {
        if !geteuid().is_root() {
            return Ok(Self::Caller);
        }
        let user =
            ["postgres", "nobody"].into_iter().find_map(|name| User::from_name(name).ok()?);
        let user = user.ok_or(Error::NoAccount)?;
        Ok(Self::Unprivileged { uid: user.uid.as_raw(), gid: user.gid.as_raw() })
    }

    /// A cluster stays with its first owner, even if a better account has been added since.
    pub fn for_cluster(cluster: &Path) -> Result<Self, Error> {
        match fs::metadata(cluster) {
            Ok(owner) if geteuid().is_root() && owner.uid() != 0 => {
                Ok(Self::Unprivileged { uid: owner.uid(), gid: owner.gid() })
            }
            _ => Self::for_new_cluster(),
        }
    }

    /// A command that takes nothing from the caller: no variables (they hold `PG*` settings, the
    /// locale and secrets), no working folder, no pipes, and no Ctrl-C, which goes to a process group.
    pub fn command(self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.env_clear().env("LC_ALL", "C").current_dir("/").process_group(0);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        if let Some(libraries) = std::env::var_os("LD_LIBRARY_PATH") {
            command.env("LD_LIBRARY_PATH", libraries);
        }
        if let Self::Unprivileged { uid, gid } = self {
            command.uid(uid).gid(gid);
        }
        command
    }

    /// A command that runs `program -D cluster`, with its output going to `log`.
    pub fn cluster_command(self, program: &Path, cluster: &Path, log: File) -> io::Result<Command> {
        let mut command;
        if self.can_reach(cluster) {
            command = self.command(program);
            command.arg("-D").arg(cluster).stdout(log.try_clone()?);
        } else {
            // Linux lets a process into a folder through an open descriptor, whatever lies above
            // it. That grants this one folder, where `chmod` would open /root to everyone. The
            // shell only moves the descriptor to a number that the program leaves alone.
            command = self.command("/bin/sh");
            command.args(["-c", r#"exec "$0" -D /proc/self/fd/3 "$@" 3<&1 >&2"#]).arg(program);
            command.stdout(File::open(cluster)?);
        }
        command.stderr(log);
        Ok(command)
    }

    /// Makes this account the owner of an open file or folder.
    pub fn give(self, file: &File) -> io::Result<()> {
        match self {
            Self::Caller => Ok(()),
            Self::Unprivileged { uid, gid } => fchown(file, Some(uid), Some(gid)),
        }
    }

    /// Whether the account may pass through `dir` and every folder above it.
    pub fn can_reach(self, dir: &Path) -> bool {
        let Self::Unprivileged { uid, gid } = self else { return true };
        dir.ancestors().all(|dir| fs::metadata(dir).is_ok_and(|dir| allows(&dir, uid, gid, SEARCH)))
    }

    /// A folder, from `dir` upwards, in which the unprivileged user could rename root's files.
    pub fn could_swap(self, dir: &Path) -> Option<&Path> {
        let Self::Unprivileged { uid, gid } = self else { return None };
        dir.ancestors().find(|dir| {
            fs::metadata(dir).is_ok_and(|dir| {
                dir.uid() == uid || (allows(&dir, uid, gid, WRITE) && dir.mode() & STICKY == 0)
            })
        })
    }
}

fn allows(file: &Metadata, uid: u32, gid: u32, permission: u32) -> bool {
    let shift = match (file.uid() == uid, file.gid() == gid) {
        (true, _) => 6,
        (false, true) => 3,
        (false, false) => 0,
    };
    (file.mode() >> shift) & permission != 0
}
