//! Finds `pg_dump`, `pg_restore` and `psql`, which may be installed without a server.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::binaries::{Choice, choice, major_version, usual_dirs};
use crate::{Error, download};

/// The folder of the client programs for a server of version `major`. It downloads nothing.
///
/// Programs older than the server refuse to work with it, and much newer ones write SQL that it
/// does not know, so these are the oldest that will do.
pub fn client_programs(major: u32) -> Result<PathBuf, Error> {
    let downloaded = download::bin_dir().ok();
    let dirs = match choice() {
        Some(Choice::Download) => Vec::from_iter(downloaded),
        Some(Choice::Dir(dir)) => vec![dir],
        None => usual_dirs().chain(downloaded).collect(),
    };
    let found = dirs.into_iter().filter_map(|dir| Some((version_in(&dir)?, dir)));
    let oldest = found.filter(|(version, _)| *version >= major).min_by_key(|(version, _)| *version);
    oldest.map(|(_, dir)| dir).ok_or(Error::NoClientPrograms { major })
}

fn version_in(dir: &Path) -> Option<u32> {
    let output = Command::new(dir.join("pg_dump")).arg("--version").output().ok()?;
    major_version(&String::from_utf8_lossy(&output.stdout))
}
