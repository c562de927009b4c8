//! The listening socket, its settings, and the loop that accepts connections.

use std::{
    io,
    net::{SocketAddr, ToSocketAddrs},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, ensure};
use clap::value_parser;
use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, setrlimit};
use onceward_support::FaultLog;
use rustls::{
    crypto::CryptoProvider,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};
use tokio::net::{TcpListener, TcpSocket};
use tokio_rustls::TlsAcceptor;
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{connections::Connections, pipeline::Pipeline, transport::Transport};
use crate::flags::duration;

const BACKLOG: u32 = 1024;
const PAUSE_AFTER_ERROR: Duration = Duration::from_millis(100);
const MAX_AGE: Duration = Duration::from_mins(10);

#[derive(Clone, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Listener")]
pub struct Settings {
    /// The address to serve gRPC and HTTP on
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:50051", value_parser = address)]
    listen: SocketAddr,

    /// A certificate chain in PEM, which turns TLS on
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,

    /// The certificate's private key in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,

    /// Serve a network without TLS, because a mesh or a proxy encrypts it
    #[arg(long)]
    allow_plaintext: bool,

    /// How many connections may be open. A new one then replaces the one idle longest
    #[arg(long, value_name = "N", default_value_t = 1024, value_parser = value_parser!(u32).range(1..))]
    max_connections: u32,

    /// When a connection is asked to reconnect, so that new replicas get callers [default: 10m,
    /// and never on loopback]
    #[arg(long, value_name = "TIME", value_parser = duration)]
    max_connection_age: Option<Duration>,

    /// How long an answer may stay unread before its connection is closed
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = duration)]
    send_timeout: Duration,
}

pub fn address(text: &str) -> io::Result<SocketAddr> {
    let addresses = text.to_socket_addrs().map_err(|error| {
        io::Error::other(format!("{error}; an address looks like 127.0.0.1:50051"))
    })?;
    addresses.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| io::Error::other("no such host"))
}

pub struct Listener {
    settings: Settings,
    socket: TcpListener,
    tls: Option<TlsAcceptor>,
    max_in_flight: u32,
    pub address: SocketAddr,
    pub certificate: Option<PathBuf>,
}

impl Listener {
    pub fn bind(
        mut settings: Settings,
        is_local: bool,
        max_in_flight: u32,
    ) -> anyhow::Result<Self> {
        let Settings { listen, tls_cert, tls_key, allow_plaintext, max_connection_age, .. } =
            &mut settings;
        if !listen.ip().to_canonical().is_loopback() {
            ensure!(
                !is_local,
                "a server on the local database listens on loopback only; set DATABASE_URL to \
                 serve {listen}"
            );
            ensure!(
                tls_cert.is_some() || *allow_plaintext,
                "tokens would cross the network in the clear on {listen}; set --tls-cert and \
                 --tls-key, or --allow-plaintext if a mesh encrypts the traffic"
            );
            // Only off loopback is there a balancer, which is worth the cost of reconnecting: a
            // plain tonic client fails the call that it is about to send.
            max_connection_age.get_or_insert(MAX_AGE);
        }
        let tls = tls_cert.as_ref().zip(tls_key.as_ref());
        let tls = tls.map(|(certificate, key)| acceptor(certificate, key)).transpose()?;
        let socket = listen_on(*listen).with_context(|| {
            format!("could not listen on {listen}; choose another with --listen")
        })?;
        let certificate = tls_cert.as_deref().map(std::path::absolute).transpose()?;
        settings.max_connections = fit_file_limit(settings.max_connections)?;
        Ok(Self {
            address: socket.local_addr()?,
            settings,
            socket,
            tls,
            max_in_flight,
            certificate,
        })
    }

    pub fn url(&self) -> String {
        format!("{}://{}", if self.certificate.is_some() { "https" } else { "http" }, self.address)
    }

    /// Serves until `closing`, and then until the open connections have finished their calls.
    pub async fn serve(self, pipeline: Pipeline, closing: CancellationToken) {
        let Self { settings, socket, tls, max_in_flight, .. } = self;
        let transport = Arc::new(Transport {
            pipeline,
            tls,
            max_in_flight,
            max_age: settings.max_connection_age,
            send_timeout: settings.send_timeout,
            traffic: Default::default(),
            closing: closing.clone(),
        });
        let mut connections = Connections::new(settings.max_connections as usize);
        let (tasks, failing, full) = (TaskTracker::new(), FaultLog::default(), FaultLog::default());
        while let Some(accepted) = closing.run_until_cancelled(socket.accept()).await {
            let socket = match accepted {
                Ok((socket, _)) => socket,
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => continue,
                Err(error) => {
                    if failing.failed() {
                        tracing::error!(%error, "connections cannot be accepted");
                    }
                    tokio::time::sleep(PAUSE_AFTER_ERROR).await;
                    continue;
                }
            };
            failing.succeeded();
            if !connections.is_full() {
                full.succeeded();
            } else if full.failed() {
                let limit = settings.max_connections;
                tracing::warn!(limit, "connections are at their limit, so idle ones are closed");
            }
            if let Some(connection) = connections.add() {
                let evicted = connection.evicted.clone();
                tasks.spawn(
                    evicted.run_until_cancelled_owned(transport.clone().serve(socket, connection)),
                );
            }
        }
        drop(socket);
        tasks.close();
        tasks.wait().await;
    }
}

fn listen_on(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Callers get at most half of the file descriptors, so that the database, the payment provider and
/// receivers can still be reached. The soft limit is raised if it must and can be.
fn fit_file_limit(wanted: u32) -> io::Result<u32> {
    let (soft, hard) = getrlimit(RLIMIT_NOFILE)?;
    let raised = (2 * u64::from(wanted)).clamp(soft, hard);
    let files = setrlimit(RLIMIT_NOFILE, raised, hard).map_or(soft, |()| raised);
    let limit = u64::from(wanted).min(files / 2) as u32;
    if limit < wanted {
        tracing::warn!("`ulimit -n` is {files}, which allows {limit} connections and not {wanted}");
    }
    Ok(limit)
}

fn acceptor(certificate: &Path, key: &Path) -> anyhow::Result<TlsAcceptor> {
    let (chain, key) = (read(certificate)?, read(key)?);
    let configure = || {
        let chain = CertificateDer::pem_slice_iter(&chain).collect::<Result<_, _>>()?;
        let provider = CryptoProvider::get_default().context("TLS has no provider")?;
        let config = rustls::ServerConfig::builder_with_provider(provider.clone());
        let config = config.with_safe_default_protocol_versions()?.with_no_client_auth();
        anyhow::Ok(config.with_single_cert(chain, PrivateKeyDer::from_pem_slice(&key)?)?)
    };
    let mut config = configure().context("--tls-cert and --tls-key are not a usable pair")?;
    config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
    Ok(Arc::new(config).into())
}

fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    std::fs::read(path).with_context(|| format!("could not read {}", path.display()))
}
