//! Parses a database URL, so that it checks certificates as strictly as it would with `psql`.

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

    let mut authority = env::var("PGSSLROOTCERT").ok();
    let mut has_mode = env::var_os("PGSSLMODE").is_some();
    for (name, value) in url.query_pairs() {
        has_mode |= matches!(&*name, "sslmode" | "ssl-mode");
        if ROOT_CERTIFICATE.contains(&&*name) {
            authority = Some(value.into_owned());
        } else if !PARAMETERS.split(' ').any(|known| name.split('[').next() == Some(known)) {
            tracing::warn!(parameter = &*name, "the database URL has a parameter with no effect");
        }
    }
    if authority.as_deref() == Some("system") {
        ensure!(
            !has_mode || matches!(options.get_ssl_mode(), PgSslMode::VerifyFull),
            "sslrootcert=system needs sslmode=verify-full, since anyone can get a certificate from \
             a public authority"
        );
        // sqlx always trusts the system's authorities, and would take this for a file's name.
        options = options.ssl_mode(PgSslMode::VerifyFull).ssl_root_cert_from_pem(Vec::new());
    }
    // libpq checks the certificate in this case, and sqlx would accept any.
    if authority.is_some() && matches!(options.get_ssl_mode(), PgSslMode::Require) {
        options = options.ssl_mode(PgSslMode::VerifyCa);
    }
    // PostgreSQL's default is exact already, and PgBouncer refuses a connection that sets this.
    options = options.extra_float_digits(None);
    Ok(match options.get_application_name() {
        Some(_) => options,
        None => options.application_name("onceward"),
    })
}
