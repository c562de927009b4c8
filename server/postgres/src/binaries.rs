//! Finds a PostgreSQL installation.

use std::env;
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use crate::account::Account;
use crate::{Error, download};

const SUPPORTED: RangeInclusive<u32> = 15..=18;

/// Where packages put the server's programs, which is seldom on `PATH`. `{}` is the major version.
const LAYOUTS: [&str; 7] = [
    "/usr/lib/postgresql/{}/bin",                          // Debian, Ubuntu
    "/usr/pgsql-{}/bin",                                   // Red Hat
    "/usr/libexec/postgresql{}",                           // Alpine
    "/opt/homebrew/opt/postgresql@{}/bin",                 // Homebrew on Apple silicon
    "/usr/local/opt/postgresql@{}/bin",                    // Homebrew on Intel
    "/home/linuxbrew/.linuxbrew/opt/postgresql@{}/bin",    // Homebrew on Linux
    "/Applications/Postgres.app/Contents/Versions/{}/bin", // Postgres.app
];

#[derive(Clone, Debug)]
pub(crate) struct Binaries {
    pub dir: PathBuf,
    pub major: u32,
}

impl Binaries {
    /// Binaries that `account` can run: of version `major`, if a cluster already has one.
    pub fn find(account: Account, major: Option<u32>) -> Result<Self, Error> {
        let missing = |reason| match major {
            Some(major) => Error::VersionMissing { major, reason },
            None => Error::NotInstalled { reason },
        };
        let fits = |found: &Self| major.is_none_or(|major| major == found.major);

        let found = match choice() {
            Some(Choice::Download) => Self::downloaded(account).map_err(missing)?,
            Some(Choice::Dir(dir)) => {
                Self::inspect(&dir, account).map_err(|reason| Error::BadBinaries { dir, reason })?
            }
            None => match Self::installed(account).find(fits) {
                Some(found) => found,
                None if major.is_none_or(|major| major == download::MAJOR) => {
                    Self::downloaded(account).map_err(missing)?
                }
                None => return Err(missing("it is not installed".to_owned())),
            },
        };
        if !fits(&found) {
            return Err(missing(format!("{} holds version {}", found.dir.display(), found.major)));
        }
        Ok(found)
    }

    fn installed(account: Account) -> impl Iterator<Item = Self> {
        usual_dirs().filter_map(move |dir| Self::inspect(&dir, account).ok())
    }

    fn downloaded(account: Account) -> Result<Self, String> {
        let dir = download::once().map_err(|reason| format!("downloading it failed: {reason}"))?;
        Self::inspect(&dir, account).map_err(|reason| {
            format!("the copy downloaded to {} is of no use: {reason}", dir.display())
        })
    }

    /// Runs the server's `--version` as `account`, which also proves that it may, and that the
    /// libraries are there.
    fn inspect(dir: &Path, account: Account) -> Result<Self, String> {
        // A folder on `PATH` may hold links to only some of an installation's programs.
        let postgres = dir.join("postgres").canonicalize().ok();
        let postgres = postgres
            .filter(|postgres| postgres.with_file_name("initdb").is_file())
            .ok_or("it holds no PostgreSQL server")?;

        let mut command = account.command(&postgres);
        let output =
            command.arg("--version").stdout(Stdio::piped()).stderr(Stdio::piped()).output();
        let output = output.map_err(|error| {
            format!("the user that PostgreSQL runs as cannot run `postgres` there ({error})")
        })?;
        match major_version(&String::from_utf8_lossy(&output.stdout)) {
            Some(major) if SUPPORTED.contains(&major) => {
                Ok(Self { dir: postgres.parent().unwrap_or(dir).to_owned(), major })
            }
            Some(major) => Err(format!("it holds version {major}, and 15 to 18 are supported")),
            None => Err(format!(
                "`postgres --version` fails there ({})",
                String::from_utf8_lossy(&output.stderr).trim()
            )),
        }
    }
}

/// What the user has set `ONCEWARD_POSTGRES_BIN` to.
pub(crate) enum Choice {
    Download,
    Dir(PathBuf),
}

pub(crate) fn choice() -> Option<Choice> {
    let value = env::var_os("ONCEWARD_POSTGRES_BIN").filter(|value| !value.is_empty())?;
    Some(if value == "download" { Choice::Download } else { Choice::Dir(value.into()) })
}

/// The folders on `PATH`, and then those of packages, newest first.
pub(crate) fn usual_dirs() -> impl Iterator<Item = PathBuf> {
    let path = env::var_os("PATH").unwrap_or_default();
    let on_path: Vec<_> = env::split_paths(&path).filter(|dir| dir.is_absolute()).collect();
    let packaged = SUPPORTED.rev().flat_map(|major| {
        LAYOUTS.map(|layout| PathBuf::from(layout.replace("{}", &major.to_string())))
    });
    on_path.into_iter().chain(packaged)
}

/// Reads `postgres (PostgreSQL) 15.14 (Debian 15.14-0+deb12u1)`, or `postgres (PostgreSQL) 18rc1`.
pub(crate) fn major_version(output: &str) -> Option<u32> {
    let (_, version) = output.split_once("(PostgreSQL) ")?;
    version.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}
