//! Where the local database lives, and which folders are safe for it.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use etcetera::base_strategy::{BaseStrategy, choose_native_strategy};
use nix::unistd::geteuid;

use crate::account::Account;
use crate::error::{Error, cannot};

const NAME: &str = "onceward";

/// The platform's data folder for Onceward. Root's is `/var/lib/onceward`, since root's home is
/// closed to the user that PostgreSQL runs as.
pub fn default_dir() -> Result<PathBuf, Error> {
    if geteuid().is_root() {
        return Ok(Path::new("/var/lib").join(NAME));
    }
    Ok(choose_native_strategy().map_err(|_| Error::NoHome)?.data_dir().join(NAME))
}

pub(crate) fn cache_dir() -> Result<PathBuf, Error> {
    if geteuid().is_root() {
        return Ok(Path::new("/var/cache").join(NAME));
    }
    Ok(choose_native_strategy().map_err(|_| Error::NoHome)?.cache_dir().join(NAME))
}

/// Creates `dir` and its missing parents, private to the caller. Root's can be passed through,
/// though not listed. A folder that exists keeps its permissions.
pub(crate) fn create(dir: &Path) -> Result<(), Error> {
    let mode = if geteuid().is_root() { 0o711 } else { 0o700 };
    let dir = std::path::absolute(dir).map_err(cannot("find", dir))?;
    let missing: Vec<_> = dir.ancestors().take_while(|dir| !dir.exists()).collect();
    for dir in missing.into_iter().rev() {
        match DirBuilder::new().mode(mode).create(dir) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
            // The umask may have taken away what the unprivileged user needs.
            made => made.and_then(|()| fs::set_permissions(dir, Permissions::from_mode(mode))),
        }
        .map_err(cannot("create", dir))?;
    }
    Ok(())
}

/// Refuses a folder in which somebody else could replace the caller's files. `dir` is canonical.
pub(crate) fn check(dir: &Path, account: Account) -> Result<(), Error> {
    let metadata = fs::metadata(dir).map_err(cannot("read", dir))?;
    let reason = if !metadata.is_dir() {
        "it is not a folder".to_owned()
    } else if metadata.uid() != geteuid().as_raw() {
        format!("it belongs to another user (uid {})", metadata.uid())
    } else if metadata.mode() & 0o002 != 0 {
        "every user may write to it".to_owned()
    } else if let Some(above) = account.could_swap(dir) {
        format!("the user that PostgreSQL runs as could replace files in {}", above.display())
    } else if !cfg!(target_os = "linux") && !account.can_reach(dir) {
        "PostgreSQL does not run as root, and other users cannot reach this folder".to_owned()
    } else {
        return Ok(());
    };
    Err(Error::UnsuitableFolder { dir: dir.to_owned(), reason })
}

/// Takes the result of a removal, for which a path that is already gone is a success.
pub(crate) fn ignore_missing(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

pub(crate) fn remove(dir: &Path) -> Result<(), Error> {
    ignore_missing(fs::remove_dir_all(dir)).map_err(cannot("remove", dir))
}

/// Renames a finished folder into place, durably.
pub(crate) fn publish(staged: &Path, dir: &Path) -> Result<(), Error> {
    fs::rename(staged, dir)
        .and_then(|()| fs::File::open(dir.parent().unwrap_or(dir))?.sync_all())
        .map_err(cannot("create", dir))
}
