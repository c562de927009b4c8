//! What a server on the local database leaves in its folder for people and for other commands.

use std::{
    fmt,
    fs::{DirBuilder, File, TryLockError},
    io::{self, Write},
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
};

use anyhow::Context;
use sqlx::{Connection, PgConnection};
use tempfile::NamedTempFile;

use super::listener::Listener;
use crate::{
    auth::{Scope, Token, clients},
    database::Database,
    site::Site,
};

/// The first client, which has every scope.
pub const CLIENT: &str = "local";
pub const TOKEN_FILE: &str = "token";
/// Holds the server's URL: the only place where the token may be sent unasked. It counts only while
/// the server has it locked, since any program may take the port of one that was killed.
const ADDRESS_FILE: &str = "address";

/// Displays as calls to try. Dropping it withdraws the address.
pub struct Welcome {
    dir: PathBuf,
    _address_lock: File,
    url: String,
    /// Quoted for a shell.
    certificate: Option<String>,
}

impl Welcome {
    /// Does nothing unless the database is the local one.
    pub(super) async fn prepare(
        database: &Database,
        mut connection: PgConnection,
        listener: &Listener,
    ) -> anyhow::Result<Option<Self>> {
        let Some(local) = &database.local else { return Ok(None) };
        let dir = &site_dir(local.dir(), &database.site);
        ensure_client(dir, &mut connection).await?;
        let address = write_private(dir, ADDRESS_FILE, &listener.url())?;
        address.lock()?;
        Ok(Some(Self {
            dir: dir.to_owned(),
            _address_lock: address,
            url: listener.url(),
            certificate: listener.certificate.as_deref().map(quoted),
        }))
    }
}

impl fmt::Display for Welcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { url, certificate, .. } = self;
        let (_, target) = url.split_once("://").ok_or(fmt::Error)?;
        let (curl, grpcurl) = match certificate {
            Some(file) => {
                (format!("curl -i --cacert {file}"), format!("grpcurl -v -cacert {file}"))
            }
            None => ("curl -i".into(), "grpcurl -v -plaintext".into()),
        };
        let token = quoted(&self.dir.join(TOKEN_FILE));
        let name = format!("hello-{:08x}", fastrand::u32(..));
        let request = format!(
            r#"-H "authorization: Bearer $(cat {token})" \
  -H 'idempotency-key: {name}' \
  -d '{{"post": {{"slug": "{name}", "title": "Hello, once", "published": true}}}}'"#
        );
        write!(
            f,
            r"
Publish a post over HTTP or gRPC. Paste either again to get the same post, with
`idempotent-replayed: true`:

{curl} -H 'content-type: application/json' \
  {request} \
  '{url}/onceward.v1.BlogService/CreatePost'

{grpcurl} \
  {request} \
  '{target}' onceward.v1.BlogService/CreatePost
"
        )
    }
}

/// The folder for a site's token and address.
pub fn site_dir(data_dir: &Path, site: &Site) -> PathBuf {
    site.name().map_or_else(|| data_dir.to_owned(), |name| data_dir.join("sites").join(name))
}

/// The URL of the server that runs on `dir`, if one does.
pub fn address(dir: &Path) -> anyhow::Result<Option<String>> {
    read(dir, ADDRESS_FILE, |file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

pub fn token(dir: &Path) -> anyhow::Result<Option<String>> {
    read(dir, TOKEN_FILE, |_| true)
}

fn read(dir: &Path, name: &str, counts: fn(&File) -> bool) -> anyhow::Result<Option<String>> {
    let path = dir.join(name);
    let line = match File::open(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
        Ok(file) if !counts(&file) => return Ok(None),
        file => file.and_then(io::read_to_string),
    };
    Ok(Some(line.with_context(|| format!("cannot read {}", path.display()))?.trim().to_owned()))
}

/// Makes the first client, or gives it a new token if the file has lost the current one. A client
/// that the operator has revoked stays revoked.
async fn ensure_client(dir: &Path, connection: &mut PgConnection) -> anyhow::Result<()> {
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
    write_private(dir, TOKEN_FILE, token.expose())?;
    Ok(transaction.commit().await?)
}

/// Replaces a file in one step. A temporary file has mode 0600.
pub fn write_private(dir: &Path, name: &str, line: &str) -> anyhow::Result<File> {
    let path = dir.join(name);
    let write = || {
        DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
        let mut file = NamedTempFile::new_in(dir)?;
        writeln!(file, "{line}")?;
        file.persist(&path).map_err(io::Error::from)
    };
    write().with_context(|| format!("could not write {}", path.display()))
}

/// Quotes a path for a POSIX shell.
fn quoted(path: &Path) -> String {
    format!("'{}'", path.display().to_string().replace('\'', r"'\''"))
}
