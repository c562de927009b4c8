//! Runs PostgreSQL's client programs on the database that a command has opened.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
};

use anyhow::{Context, ensure};
use percent_encoding::percent_decode_str;
use sqlx::{
    ConnectOptions, Connection, PgConnection,
    postgres::{PgConnectOptions, PgSslMode},
};

use crate::database::Database;

pub struct Programs {
    dir: PathBuf,
    /// The connection's settings, as environment variables: a command line is visible to all users.
    variables: Vec<(String, OsString)>,
}

impl Programs {
    /// The programs that suit the version of the server behind `connection`.
    pub async fn find(database: &Database, mut connection: PgConnection) -> anyhow::Result<Self> {
        let major = sqlx::query_scalar("SELECT current_setting('server_version_num')::int / 10000");
        let major: i32 = major.fetch_one(&mut connection).await?;
        connection.close().await?;
        let dir = onceward_postgres::client_programs(major.try_into()?)?;
        Ok(Self { dir, variables: variables(&database.options) })
    }

    pub fn command(&self, program: &str) -> Command {
        let mut command = Command::new(self.dir.join(program));
        // Either variable could send the program to a different server.
        command.env_remove("PGSERVICE").env_remove("PGHOSTADDR");
        command.envs(self.variables.iter().cloned()).stdin(Stdio::null());
        command
    }
}

/// Waits for a program, and returns its output unless that goes elsewhere.
pub fn run(command: &mut Command) -> anyhow::Result<Vec<u8>> {
    let program = Path::new(command.get_program()).display().to_string();
    outcome(command.output().with_context(|| format!("cannot run {program}"))?)
}

/// The error is whatever the program said.
pub fn outcome(Output { status, stdout, stderr }: Output) -> anyhow::Result<Vec<u8>> {
    let message = String::from_utf8_lossy(&stderr);
    let message = message.trim().trim_start_matches("ERROR:").trim_start();
    ensure!(
        status.success(),
        if message.is_empty() { status.to_string() } else { message.to_owned() }
    );
    Ok(stdout)
}

/// libpq's variables for the same connection.
fn variables(options: &PgConnectOptions) -> Vec<(String, OsString)> {
    let host = options.get_host().trim_matches(['[', ']']);
    let mut variables = vec![
        ("PGHOST".to_owned(), options.get_socket().map_or_else(|| host.into(), Into::into)),
        ("PGPORT".into(), options.get_port().to_string().into()),
        ("PGUSER".into(), options.get_username().into()),
        ("PGDATABASE".into(), options.get_database().unwrap_or(options.get_username()).into()),
    ];
    let mut set = |name: &str, value: OsString| variables.push((name.to_owned(), value));
    if let Some(settings) = options.get_options() {
        set("PGOPTIONS", settings.into());
    }

    // sqlx shows the rest only in a URL, and panics at a host or a user that does not fit in one.
    let url = options.clone().host("host").username("user").to_url_lossy();
    if let Some(password) = url.password() {
        set("PGPASSWORD", percent_decode_str(password).decode_utf8_lossy().into_owned().into());
    }
    // Unless a file of authorities is named below, sqlx trusts the system's and libpq trusts none.
    if matches!(options.get_ssl_mode(), PgSslMode::VerifyCa | PgSslMode::VerifyFull)
        && let Some(authorities) = openssl_probe::probe().cert_file
    {
        set("PGSSLROOTCERT", authorities.into());
    }
    for (name, value) in url.query_pairs() {
        let value = match &*name {
            "hostaddr" | "sslmode" => Some(&*value),
            "sslrootcert" | "sslcert" | "sslkey" => value.strip_prefix("file: "),
            _ => None,
        };
        if let Some(value) = value {
            set(&format!("PG{}", name.to_uppercase()), value.into());
        }
    }
    variables
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::database::parse_url;

    #[test]
    fn every_part_of_a_url_reaches_the_programs() {
        let url = "postgres://a%40b:p%2F%25%20w@[::1]:6432/my%20shop\
                   ?sslmode=require&sslrootcert=/ca.pem&sslcert=/me.pem&sslkey=/me.key";
        let variables = HashMap::<_, _>::from_iter(variables(&parse_url(url).unwrap()));

        for (name, value) in [
            ("PGHOST", "::1"),
            ("PGPORT", "6432"),
            ("PGUSER", "a@b"),
            ("PGPASSWORD", "p/% w"),
            ("PGDATABASE", "my shop"),
            ("PGSSLMODE", "verify-ca"),
            ("PGSSLROOTCERT", "/ca.pem"),
            ("PGSSLCERT", "/me.pem"),
            ("PGSSLKEY", "/me.key"),
        ] {
            assert_eq!(variables[name], value, "{name}");
        }
    }
}
