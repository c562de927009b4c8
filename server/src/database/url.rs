//! Reads a database URL, and does not let one mean less here than it does to `psql`.

use std::env;

use anyhow::{Context, ensure};
use sqlx::{
    ConnectOptions,
    postgres::{PgConnectOptions, PgSslMode},
};
use url::Url;

const FORM: &str = "a database URL looks like postgres://USER:PASSWORD@HOST:5432/NAME, with one \
                    host, and any special character in the password percent-encoded";

/// sqlx's names for the file of a certificate authority.
const ROOT_CERTIFICATE: [&str; 3] = ["sslrootcert", "ssl-root-cert", "ssl-ca"];
/// The rest that sqlx knows. Its own warning about others is silenced, since it shows their values.
const PARAMETERS: &str = "host hostaddr port dbname user password application_name options \
    sslmode ssl-mode sslcert ssl-cert sslkey ssl-key statement-cache-capacity";

/// The error never repeats the URL, which may hold a password.
pub fn parse_url(text: &str) -> anyhow::Result<PgConnectOptions> {
    let url = Url::parse(text).context(FORM)?;
    ensure!(matches!(url.scheme(), "postgres" | "postgresql"), FORM);
    let mut options = PgConnectOptions::from_url(&url).context(FORM)?.disable_statement_logging();
    ensure!(!options.get_host().contains(','), FORM);

    let mut has_authority = env::var_os("PGSSLROOTCERT").is_some();
    for (name, _) in url.query_pairs() {
        if ROOT_CERTIFICATE.contains(&&*name) {
            has_authority = true;
        } else if !PARAMETERS.split(' ').any(|known| name.split('[').next() == Some(known)) {
            tracing::warn!(parameter = &*name, "the database URL has a parameter with no effect");
        }
    }
    // libpq checks the certificate in this case, and sqlx would accept any.
    if has_authority && matches!(options.get_ssl_mode(), PgSslMode::Require) {
        options = options.ssl_mode(PgSslMode::VerifyCa);
    }
    // PostgreSQL's default is exact already, and PgBouncer refuses a connection that sets this.
    options = options.extra_float_digits(None);
    Ok(match options.get_application_name() {
        Some(_) => options,
        None => options.application_name("onceward"),
    })
}
