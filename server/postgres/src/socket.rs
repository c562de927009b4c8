//! The way in to a server: a Unix socket inside its cluster's folder, which only the owner may enter.

use std::fs::{File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tempfile::TempDir;
use url::form_urlencoded::byte_serialize;

use crate::error::{Error, cannot};

/// The superuser, and the database that `initdb` makes.
pub(crate) const POSTGRES: &str = "postgres";

/// An address holds 104 bytes on macOS and 108 on Linux, with the socket's name and a final zero.
const LONGEST_DIR: usize = 103 - "/.s.PGSQL.65535".len();
const ANSWER_LIMIT: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(crate) struct Socket {
    dir: String,
    pub port: u16,
    _link: Option<(TempDir, File)>,
}

impl Socket {
    /// The server binds a relative path, so only clients mind what the folder is called. One that
    /// they could not name is reached through a link.
    pub fn new(cluster: &Path, port: u16) -> Result<Self, Error> {
        // To libpq, a comma separates hosts.
        match cluster.to_str().filter(|dir| dir.len() <= LONGEST_DIR && !dir.contains(',')) {
            Some(dir) => Ok(Self { dir: dir.to_owned(), port, _link: None }),
            None => Self::linked(cluster, port).map_err(cannot("make a link in /tmp to", cluster)),
        }
    }

    fn linked(cluster: &Path, port: u16) -> io::Result<Self> {
        // Not $TMPDIR, which may be long itself.
        let private = tempfile::Builder::new()
            .prefix("onceward-socket-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir_in("/tmp")?;
        // systemd's cleaner spares a folder that is locked, however old.
        let in_use = File::open(private.path())?;
        in_use.lock_shared()?;
        let link = private.path().join(POSTGRES);
        symlink(cluster, &link)?;
        Ok(Self { dir: link.display().to_string(), port, _link: Some((private, in_use)) })
    }

    /// Spells out every part, so that none is taken from `PGHOST`, `PGPORT`, `PGSSLMODE` and so on.
    pub fn url(&self, database: &str) -> String {
        let host = byte_serialize(self.dir.as_bytes()).collect::<String>().replace('+', "%20");
        format!("postgres://{POSTGRES}@{host}:{}/{database}?sslmode=disable", self.port)
    }

    /// The file beside the socket in which the server notes its process id.
    pub fn lock_file(&self) -> PathBuf {
        self.path().with_added_extension("lock")
    }

    fn path(&self) -> PathBuf {
        Path::new(&self.dir).join(format!(".s.PGSQL.{}", self.port))
    }

    /// Whether a server is listening, and is neither starting, recovering nor stopping.
    pub fn is_ready(&self) -> bool {
        const CANNOT_CONNECT_NOW: &[u8] = b"C57P03\0";
        self.startup_answer().is_ok_and(|answer| {
            !answer.is_empty()
                && !answer.windows(CANNOT_CONNECT_NOW.len()).any(|part| part == CANNOT_CONNECT_NOW)
        })
    }

    /// Opens a session and ends it, as `pg_isready` does, and returns what the server said.
    fn startup_answer(&self) -> io::Result<Vec<u8>> {
        const STARTUP: &[u8] = b"\0\0\0\x17\0\x03\0\0user\0postgres\0\0";
        let mut stream = UnixStream::connect(self.path())?;
        stream.set_read_timeout(Some(ANSWER_LIMIT))?;
        stream.write_all(STARTUP)?;
        stream.shutdown(std::net::Shutdown::Write)?;
        let mut answer = Vec::new();
        stream.take(4096).read_to_end(&mut answer)?;
        Ok(answer)
    }
}
