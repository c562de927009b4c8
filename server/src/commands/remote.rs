//! Finds the server that a command talks to, and its token.

use std::{fs, path::PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use onceward_client::{BuildError, Client};

use crate::{serve::local, site::Site};

#[derive(clap::Args)]
#[command(next_help_heading = "Server")]
pub struct Remote {
    /// The server to talk to [default: the local one]
    #[arg(long, value_name = "URL")]
    server: Option<String>,

    /// A client's token [default: the local one, for the local server only]
    #[arg(long)]
    token: Option<String>,

    /// Where the local server keeps its address and token [default: the platform's data folder]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,

    /// The site whose local server to talk to [default: the one without a name]
    #[arg(long, value_name = "NAME")]
    site: Option<Site>,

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
            None => local::address(&self.dir()?)?.context(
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
            local::address(&self.dir()?)?
                .is_some_and(|local| local == server.trim_end_matches('/')),
            "--server needs --token or ONCEWARD_TOKEN, since the local token goes to the local \
             server's own address only: `onceward client add NAME --scope SCOPE` makes one"
        );
        local::token(&self.dir()?)?.context("the local token is missing: give --token")
    }

    fn dir(&self) -> Result<PathBuf> {
        let data_dir = self.data_dir.clone().map_or_else(onceward_postgres::default_dir, Ok)?;
        Ok(local::site_dir(&data_dir, &self.site.clone().unwrap_or_default()))
    }
}
