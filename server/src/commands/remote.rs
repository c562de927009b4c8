//! Finds the server that a command talks to, and its token.

use std::{fs, io::ErrorKind, path::PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use onceward_client::{BuildError, Client};

use crate::serve::local::{ADDRESS_FILE, TOKEN_FILE};

#[derive(clap::Args)]
#[command(next_help_heading = "Server")]
pub struct Remote {
    /// The server to talk to [default: the local one]
    #[arg(long, value_name = "URL")]
    server: Option<String>,

    /// A token with blog.write [default: the local one, for the local server only]
    #[arg(long)]
    token: Option<String>,

    /// Where the local server keeps its address and token [default: the platform's data folder]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,

    /// PEM certificates to trust instead of the system's
    #[arg(long, value_name = "FILE")]
    tls_ca: Option<PathBuf>,

    /// Allow http:// to another machine, where a mesh or tunnel encrypts the connection
    #[arg(long)]
    allow_plaintext: bool,
}

impl Remote {
    pub fn client(self) -> Result<Client> {
        let server = match &self.server {
            Some(server) => server.clone(),
            None => self.local(ADDRESS_FILE)?.context(
                "no local server is running: start `onceward serve`, or name one with --server",
            )?,
        };
        let token = match &self.token {
            Some(token) => token.clone(),
            None => self.local_token(&server)?,
        };
        let mut builder =
            Client::builder(&server).token(token).allow_plaintext(self.allow_plaintext);
        if let Some(path) = &self.tls_ca {
            let pem = fs::read(path).with_context(|| format!("cannot read {}", path.display()))?;
            builder = builder.ca_certificate(pem);
        }
        let client = builder.build().map_err(|error| match error {
            BuildError::Plaintext(_) => anyhow!("{error} (--allow-plaintext)"),
            _ => error.into(),
        })?;
        eprintln!("Using the server at {server}");
        Ok(client)
    }

    fn local_token(&self, server: &str) -> Result<String> {
        ensure!(
            self.local(ADDRESS_FILE)?.is_some_and(|local| local == server.trim_end_matches('/')),
            "--server needs --token or ONCEWARD_TOKEN, since the local token goes to the local \
             server's own address only: `onceward client add NAME --scope blog.write` makes one"
        );
        self.local(TOKEN_FILE)?.context("the local token is missing: give --token")
    }

    /// A line that the local server has left in its folder.
    fn local(&self, name: &str) -> Result<Option<String>> {
        let path =
            self.data_dir.clone().map_or_else(onceward_postgres::default_dir, Ok)?.join(name);
        match fs::read_to_string(&path) {
            Ok(line) => Ok(Some(line.trim().to_owned())),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
        }
    }
}
