//! A client's settings, and the checks that they are safe.

use std::{sync::Arc, time::Duration};

use http::Uri;
use tonic::{
    metadata::AsciiMetadataValue,
    transport::{Certificate, ClientTlsConfig, Endpoint},
};

use crate::{Client, is_loopback, retry};

/// A connection that goes silent during a call is pinged after this long, and dropped after as long
/// again. Otherwise every retry would go down the same dead connection.
const KEEP_ALIVE: Duration = Duration::from_secs(5);

/// HTTP/2's flow control is per stream and per connection. With the default 5 MiB for the
/// connection, three streams that nobody is reading would block every other call of the client.
const CONNECTION_WINDOW: u32 = 1 << 30;

/// The settings of a [`Client`].
///
/// ```no_run
/// # use std::time::Duration;
/// # fn example(token: &str) -> Result<(), Box<dyn std::error::Error>> {
/// let client = onceward_client::Client::builder("https://shop.example:50051")
///     .token(token)
///     .ca_certificate(std::fs::read("ca.pem")?)
///     .deadline(Duration::from_secs(60))
///     .build()?;
/// # Ok(())
/// # }
/// ```
#[must_use]
pub struct Builder {
    url: String,
    /// `None` for a server that takes none.
    token: Option<String>,
    deadline: Duration,
    attempt_timeout: Duration,
    ca_certificate: Option<Certificate>,
    allow_plaintext: bool,
}

/// Why a [`Client`] could not be made.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BuildError {
    /// The URL is not `http://` or `https://`, a host and an optional port.
    #[error("the server's URL must look like https://shop.example:50051 or http://127.0.0.1:50051")]
    Url,
    /// The token is missing, or could not be one.
    #[error("the token must be printable ASCII without spaces, as `onceward client add` prints it")]
    Token,
    /// The URL is `http://`, and its host is not this machine.
    #[error(
        "the token would cross the network to {0} in the clear: use https://, or allow plaintext \
         if something else encrypts the connection"
    )]
    Plaintext(String),
    /// There is a CA certificate, but the URL is `http://`.
    #[error("a CA certificate was given, but the server's URL is not https://")]
    CertificateWithoutTls,
    /// The CA certificate, or the system's, could not be read.
    #[error("cannot set up TLS")]
    Tls(#[source] tonic::transport::Error),
}

impl Builder {
    pub(crate) fn new(url: String) -> Self {
        Self {
            url,
            token: Some(String::new()),
            deadline: Duration::from_secs(30),
            attempt_timeout: Duration::from_secs(10),
            ca_certificate: None,
            allow_plaintext: false,
        }
    }

    /// The token from `onceward client add`. Required. White space around it is ignored.
    pub fn token(mut self, token: impl AsRef<str>) -> Self {
        self.token = Some(token.as_ref().trim().to_owned());
        self
    }

    /// Sends no token, for [a service of your own](Client::write) that authenticates in another way.
    pub fn without_token(mut self) -> Self {
        self.token = None;
        self
    }

    /// How long a call may take, all its attempts and waits included: 30 s by default. For a
    /// stream, this is how long it may take to get the next batch.
    pub fn deadline(mut self, deadline: Duration) -> Self {
        self.deadline = deadline;
        self
    }

    /// How long one attempt may go unanswered before it is sent again: 10 s by default.
    pub fn attempt_timeout(mut self, timeout: Duration) -> Self {
        self.attempt_timeout = timeout;
        self
    }

    /// Trusts the certificates in this PEM text instead of the system's.
    pub fn ca_certificate(mut self, pem: impl AsRef<[u8]>) -> Self {
        self.ca_certificate = Some(Certificate::from_pem(pem));
        self
    }

    /// Allows `http://` to another machine, for a mesh or tunnel that encrypts by itself. Without
    /// this, only `localhost` and loopback addresses may be plaintext.
    pub fn allow_plaintext(mut self, allow: bool) -> Self {
        self.allow_plaintext = allow;
        self
    }

    /// Makes the client. It connects at its first call, and again whenever it must.
    ///
    /// # Panics
    ///
    /// Outside a Tokio runtime.
    pub fn build(self) -> Result<Client, BuildError> {
        let endpoint = self
            .endpoint()?
            .connect_timeout(self.attempt_timeout)
            .http2_keep_alive_interval(KEEP_ALIVE)
            .keep_alive_timeout(KEEP_ALIVE)
            .initial_connection_window_size(CONNECTION_WINDOW);
        Ok(Client {
            authorization: self.token.as_deref().map(Self::authorization).transpose()?,
            channel: endpoint.connect_lazy(),
            deadline: self.deadline,
            attempt_timeout: self.attempt_timeout,
            budget: Arc::new(retry::budget()),
        })
    }

    fn authorization(token: &str) -> Result<AsciiMetadataValue, BuildError> {
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(BuildError::Token);
        }
        let mut value: AsciiMetadataValue =
            format!("Bearer {token}").parse().map_err(|_| BuildError::Token)?;
        value.set_sensitive(true);
        Ok(value)
    }

    fn endpoint(&self) -> Result<Endpoint, BuildError> {
        let uri: Uri = self.url.parse().map_err(|_| BuildError::Url)?;
        let host = host(&uri).ok_or(BuildError::Url)?;
        let endpoint = Endpoint::from(uri.clone());
        match (uri.scheme_str(), self.ca_certificate.clone()) {
            (Some("https"), certificate) => {
                let tls = ClientTlsConfig::new();
                let tls = match certificate {
                    Some(certificate) => tls.ca_certificate(certificate),
                    None => tls.with_native_roots(),
                };
                endpoint.tls_config(tls).map_err(BuildError::Tls)
            }
            (Some("http"), Some(_)) => Err(BuildError::CertificateWithoutTls),
            (Some("http"), None) if self.allow_plaintext || is_loopback(host) => Ok(endpoint),
            (Some("http"), None) => Err(BuildError::Plaintext(host.to_owned())),
            _ => Err(BuildError::Url),
        }
    }
}

/// The host without IPv6's brackets. `Uri` lets through a user name, and a port that is no number,
/// which would silently become the scheme's default.
fn host(uri: &Uri) -> Option<&str> {
    let host = uri.host().filter(|host| !host.is_empty())?;
    let port = uri.authority()?.as_str().strip_prefix(host)?;
    let well_formed = port.is_empty() || (uri.port().is_some() && !port.contains('@'));
    well_formed.then(|| host.trim_matches(['[', ']']))
}

#[cfg(test)]
mod tests {
    use super::*;

    // Building a client opens no connection, so no test here reaches these hosts.
    fn builder(url: &str) -> Builder {
        Client::builder(url).token("secret\n")
    }

    #[tokio::test]
    async fn plaintext_to_this_machine_needs_no_opt_in() {
        for url in ["http://127.0.0.1:1", "http://127.8.8.8", "http://[::1]:1", "http://LOCALHOST"]
        {
            assert!(builder(url).build().is_ok(), "{url}");
        }
    }

    #[tokio::test]
    async fn plaintext_to_another_machine_needs_an_opt_in() {
        for url in ["http://192.0.2.1:1", "http://localhost.example", "http://127.0.0.1.example"] {
            assert!(matches!(builder(url).build(), Err(BuildError::Plaintext(_))), "{url}");
            assert!(builder(url).allow_plaintext(true).build().is_ok(), "{url}");
        }
    }

    #[tokio::test]
    async fn a_malformed_url_is_refused() {
        for url in [
            "",
            "127.0.0.1:1",
            "ftp://localhost",
            "http://:1",
            "http://localhost:99999",
            "http://localhost@shop.example",
            "http://localhost:1@localhost:2",
        ] {
            assert!(matches!(builder(url).build(), Err(BuildError::Url)), "{url}");
        }
    }

    #[tokio::test]
    async fn a_certificate_is_never_silently_unused() {
        let built = builder("http://127.0.0.1:1").ca_certificate("pem").build();
        assert!(matches!(built, Err(BuildError::CertificateWithoutTls)));
    }

    #[tokio::test]
    async fn a_token_that_could_not_be_one_is_refused() {
        for token in ["", "two words", "a\r\nheader: b", "naïve"] {
            assert!(matches!(Client::new("http://127.0.0.1:1", token), Err(BuildError::Token)));
        }
    }

    #[tokio::test]
    async fn debug_output_hides_the_token() {
        let client = builder("http://127.0.0.1:1").build().unwrap();
        assert!(!format!("{client:?}").contains("secret"));
    }
}
