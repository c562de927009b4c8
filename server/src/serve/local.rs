//! The token and the address that a server on the local database keeps in its folder, for people
//! and for other commands.

use std::{
    fs::{DirBuilder, File, TryLockError},
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::Context;
use sqlx::{Connection, PgConnection};
use tempfile::NamedTempFile;

use crate::{
    auth::{Scope, Token, clients},
    database::Database,
    site::Site,
};

/// The first client, which has every scope.
pub const CLIENT: &str = "local";
pub(super) const TOKEN_FILE: &str = "token";
/// Holds the server's URL: the only place where the token may be sent unasked. It is valid only
/// while the server has it locked, since any program may take the port of one that was killed.
const ADDRESS_FILE: &str = "address";

/// The folder for a site's token and address.
pub fn site_dir(data_dir: &Path, site: &Site) -> PathBuf {
    site.name().map_or_else(|| data_dir.to_owned(), |name| data_dir.join("sites").join(name))
}

/// The folder of this database's site, or `None` unless the database is the local one.
pub fn dir_of(database: &Database) -> Option<PathBuf> {
    Some(site_dir(database.local.as_ref()?.dir(), &database.site))
}

/// The URL of the server that runs on `dir`, if one does.
pub fn address(dir: &Path) -> anyhow::Result<Option<String>> {
    read(dir, ADDRESS_FILE, |file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// The address is valid until the returned file is dropped.
pub(super) fn save_address(dir: &Path, url: &str) -> anyhow::Result<File> {
    let file = write_private(dir, ADDRESS_FILE, url)?;
    file.lock()?;
    Ok(file)
}

pub fn token(dir: &Path) -> anyhow::Result<Option<String>> {
    read(dir, TOKEN_FILE, |_| true)
}

pub fn save_token(dir: &Path, token: &Token) -> anyhow::Result<()> {
    write_private(dir, TOKEN_FILE, token.expose()).map(drop)
}

fn read(dir: &Path, name: &str, is_valid: fn(&File) -> bool) -> anyhow::Result<Option<String>> {
    let path = dir.join(name);
    let line = match File::open(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        Ok(file) if !is_valid(&file) => return Ok(None),
        file => file.and_then(io::read_to_string),
    };
    Ok(Some(line.with_context(|| format!("cannot read {}", path.display()))?.trim().to_owned()))
}

/// Makes the first client, or gives it a new token if the file has lost the current one. A client
/// that the operator has revoked stays revoked.
pub(super) async fn ensure_client(dir: &Path, connection: &mut PgConnection) -> anyhow::Result<()> {
    let mut transaction = connection.begin().await?;
    // Servers that start together take turns.
    sqlx::query("LOCK clients IN EXCLUSIVE MODE").execute(&mut *transaction).await?;
    let kept = token(dir).ok().flatten().map(|text| Token::new(&text));
    let mut same_name = clients::list(&mut transaction).await?;
    same_name.retain(|client| client.name == CLIENT);

    let token = Token::generate();
    match same_name.last() {
        None => clients::add(&mut transaction, CLIENT, &[Scope::All], &token).await?,
        Some(client) if client.revoke_time.is_some() => return Ok(()),
        Some(client) if kept.is_some_and(|kept| client.has(&kept)) => return Ok(()),
        Some(_) => clients::rotate(&mut transaction, CLIENT, &token, None).await?,
    }
    save_token(dir, &token)?;
    Ok(transaction.commit().await?)
}

/// After a restore, gives the local database's folder a token if it lacks the right one. A backup
/// has only hashes, and services may still hold the old token, so that keeps working too.
pub async fn renew_token(database: &Database, connection: &mut PgConnection) -> anyhow::Result<()> {
    const INDEFINITELY: Duration = Duration::from_hours(100 * 365 * 24);
    let Some(dir) = dir_of(database) else { return Ok(()) };
    let kept = token(&dir)?.map(|text| Token::new(&text));
    let needs_token = |client: &clients::Client| {
        client.name == CLIENT
            && client.revoke_time.is_none()
            && kept.as_ref().is_none_or(|kept| !client.has(kept))
    };
    if clients::list(connection).await?.iter().any(needs_token) {
        let token = Token::generate();
        clients::rotate(connection, CLIENT, &token, Some(INDEFINITELY)).await?;
        save_token(&dir, &token)?;
    }
    Ok(())
}

/// Replaces a file in one step. A temporary file has mode 0600.
fn write_private(dir: &Path, name: &str, line: &str) -> anyhow::Result<File> {
    let path = dir.join(name);
    let write = || {
        DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
        let mut file = NamedTempFile::new_in(dir)?;
        writeln!(file, "{line}")?;
        file.persist(&path).map_err(io::Error::from)
    };
    write().with_context(|| format!("could not write {}", path.display()))
}
