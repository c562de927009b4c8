//! The database that a server or a command uses when it is given no URL.

use std::path::Path;

use crate::binaries::Binaries;
use crate::server::{CLUSTER, Server, Shutdown};
use crate::share::{Share, TURN};
use crate::socket::POSTGRES;
use crate::wait::off_runtime;
use crate::{Error, folder};

/// A failed statement's text and values are users' data. The client hears of its own errors, so
/// the log keeps only what happens to the server, and stays small.
const QUIET_LOG: [(&str, &str); 3] = [
    ("log_min_messages", "log"),
    ("log_min_error_statement", "panic"),
    ("log_error_verbosity", "terse"),
];

/// A share in the PostgreSQL server that runs from a folder.
///
/// The server runs, and is restarted if it dies, for as long as any process holds a share. Dropping
/// the last one stops it, and blocks until it has stopped.
#[derive(Debug)]
pub struct LocalDatabase {
    url: String,
    share: Share,
}

impl LocalDatabase {
    /// Opens the database in `dir`, first creating the folder and the database if need be.
    pub async fn create_or_open(dir: &Path) -> Result<Self, Error> {
        let dir = dir.to_owned();
        off_runtime(move || {
            folder::create(&dir)?;
            Self::join(&dir, |server| {
                tracing::info!(dir = %server.dir.display(), "creating the local database");
                server.init(&Binaries::find(server.account, None)?, &[], &QUIET_LOG)
            })
        })
        .await
    }

    /// Opens the database in `dir`, and fails with [`Error::NotCreated`] if there is none.
    pub async fn open(dir: &Path) -> Result<Self, Error> {
        let dir = dir.to_owned();
        off_runtime(move || {
            let not_created = || Error::NotCreated { dir: dir.clone() };
            // A lock without a cluster may be another process creating it, which is worth the wait.
            let absent = |name| matches!(dir.join(name).try_exists(), Ok(false));
            if absent(CLUSTER) && absent(TURN) {
                return Err(not_created());
            }
            Self::join(&dir, |_| Err(not_created()))
        })
        .await
    }

    fn join(
        dir: &Path,
        if_missing: impl FnOnce(&Server) -> Result<(), Error>,
    ) -> Result<Self, Error> {
        let share = Share::join(
            dir,
            |server| if server.cluster().exists() { Ok(()) } else { if_missing(server) },
            |server| server.stop(Shutdown::Fast),
        )?;
        Ok(Self { url: share.server.socket.url(POSTGRES), share })
    }

    /// A `postgres://` URL for sqlx or `psql`, good for as long as this value lives. It holds no secret.
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The folder, as an absolute path. The caller may keep files of its own directly in it: the
    /// user that PostgreSQL runs as for root cannot replace them.
    pub fn dir(&self) -> &Path {
        &self.share.server.dir
    }
}
