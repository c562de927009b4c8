//! The example calls that a server on the local database prints when it starts.

use std::{
    fmt,
    fs::File,
    path::{Path, PathBuf},
};

use sqlx::PgConnection;

use super::{
    listener::Listener,
    local::{self, TOKEN_FILE},
};
use crate::database::Database;

/// Displays as calls to try. Other commands can find the server until this is dropped.
pub struct Welcome {
    dir: PathBuf,
    _address_lock: File,
    url: String,
    /// Quoted for a shell.
    certificate: Option<String>,
}

impl Welcome {
    /// Saves the token and the address. Does nothing unless the database is the local one.
    pub async fn prepare(
        database: &Database,
        mut connection: PgConnection,
        listener: &Listener,
    ) -> anyhow::Result<Option<Self>> {
        let Some(dir) = local::dir_of(database) else { return Ok(None) };
        local::ensure_client(&dir, &mut connection).await?;
        Ok(Some(Self {
            _address_lock: local::save_address(&dir, &listener.url())?,
            dir,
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

/// Quotes a path for a POSIX shell.
fn quoted(path: &Path) -> String {
    format!("'{}'", path.display().to_string().replace('\'', r"'\''"))
}
