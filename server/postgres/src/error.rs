//! Why the local database cannot be used.

use std::io;
use std::path::{Path, PathBuf};

/// Why the local database cannot be used. Each message holds its cause and says what to do next.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    #[error(
        "there is no local database in {dir}: run `onceward serve` to create one, or name another \
         with --data-dir or --database-url"
    )]
    NotCreated { dir: PathBuf },

    #[error("there is no home folder to keep the local database in: set HOME, or pass --data-dir")]
    NoHome,

    #[error(
        "{dir} cannot hold the local database: {reason}. Change that, or pass another --data-dir"
    )]
    UnsuitableFolder { dir: PathBuf, reason: String },

    #[error(
        "PostgreSQL does not run as root, and there is no user `postgres` or `nobody` to run it \
         as: add one with `useradd --system postgres`, or run this as an ordinary user"
    )]
    NoAccount,

    #[error(
        "{dir} is not a whole PostgreSQL cluster, for it has no valid PG_VERSION file: restore it \
         from a backup, or move it away to start afresh"
    )]
    Damaged { dir: PathBuf },

    #[error(
        "ONCEWARD_POSTGRES_BIN names {dir}, but {reason}: set it to the folder that holds `initdb` \
         and `postgres`, or unset it"
    )]
    BadBinaries { dir: PathBuf, reason: String },

    #[error(
        "the local database was made by PostgreSQL {major}, and no other major version can open \
         it, but {reason}. Install PostgreSQL {major} (on Debian or Ubuntu, `sudo apt install \
         postgresql-{major}`), or set ONCEWARD_POSTGRES_BIN to its `bin` folder"
    )]
    VersionMissing { major: u32, reason: String },

    #[error(
        "no PostgreSQL server of version 15 to 18 was found, and {reason}. Install one:\n  \
         Debian, Ubuntu:  sudo apt install postgresql\n  \
         Fedora, RHEL:    sudo dnf install postgresql-server\n  \
         macOS:           brew install postgresql@18\n\
         or pass --database-url to use one that runs elsewhere"
    )]
    NotInstalled { reason: String },

    #[error(
        "no pg_dump of version {major} or later was found. Install PostgreSQL's client programs \
         (on Debian or Ubuntu, `sudo apt install postgresql-client-{major}`), or set \
         ONCEWARD_POSTGRES_BIN to their folder"
    )]
    NoClientPrograms { major: u32 },

    #[error(
        "`{program}` failed. Mend what it reports and try again; its log, {log}, ends:\n{tail}"
    )]
    ProgramFailed { program: &'static str, log: PathBuf, tail: String },

    #[error(
        "gave up waiting for {what} in {dir}: look for a suspended or stuck process that uses \
         that folder, and try again"
    )]
    TimedOut { what: &'static str, dir: PathBuf },

    #[error("cannot {action} {path}: {cause}. Check the path, its permissions and the free space")]
    Io { action: &'static str, path: PathBuf, cause: io::Error },
}

/// For `map_err`: says what was being done, and to which file.
pub(crate) fn cannot(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Error {
    move |cause| Error::Io { action, path: path.to_owned(), cause }
}
