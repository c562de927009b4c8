//! File locks. The kernel frees them however a process ends, so none is ever stale.

use std::fs::{File, TryLockError};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use crate::error::{Error, cannot};
use crate::wait;

/// A lock that is held until it is dropped.
#[derive(Debug)]
pub(crate) struct Lock(File);

impl Lock {
    /// Takes the lock if nobody holds it in any mode.
    pub fn try_exclusive(path: &Path) -> Result<Option<Self>, Error> {
        Ok(try_take(path, File::try_lock)?.map(Self))
    }

    pub fn exclusive(path: &Path) -> Result<Self, Error> {
        take(path, File::try_lock).map(Self)
    }

    pub fn shared(path: &Path) -> Result<Self, Error> {
        take(path, File::try_lock_shared).map(Self)
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough: a child that another thread has just forked shares the
        // descriptor, and with it the lock, until it calls exec.
        let _ = self.0.unlock();
    }
}

/// Takes an exclusive lock to hand to a child process. It lasts until the child and all of its
/// descendants have exited.
pub(crate) fn for_child(path: &Path) -> Result<File, Error> {
    take(path, File::try_lock)
}

type Mode = fn(&File) -> Result<(), TryLockError>;

fn take(path: &Path, mode: Mode) -> Result<File, Error> {
    let dir = path.parent().unwrap_or(path);
    wait::until("another process to release its lock", dir, || try_take(path, mode))
}

fn try_take(path: &Path, mode: Mode) -> Result<Option<File>, Error> {
    let file = File::options().read(true).append(true).create(true).mode(0o600).open(path);
    let file = file.map_err(cannot("open", path))?;
    match mode(&file) {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(cause)) => Err(cannot("lock", path)(cause)),
    }
}
