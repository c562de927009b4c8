//! The socket, TLS and HTTP/2.

use std::{
    convert::Infallible,
    fs, io,
    net::{SocketAddr, ToSocketAddrs},
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, ensure};
use futures_util::TryStreamExt;
use tokio_util::sync::CancellationToken;
use tonic::transport::{Identity, Server, ServerTlsConfig, server::TcpIncoming};

use super::{
    coalescing::{Coalescing, Traffic},
    pipeline::Pipeline,
};

/// The least that HTTP/2 recommends, and what clients assume until they are told.
const MIN_STREAMS: u32 = 100;

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Listener")]
pub struct Settings {
    /// The address to serve gRPC on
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
}

pub fn address(text: &str) -> io::Result<SocketAddr> {
    let addresses = text.to_socket_addrs().map_err(|error| {
        io::Error::other(format!("{error}; an address looks like 127.0.0.1:50051"))
    })?;
    addresses.min_by_key(SocketAddr::is_ipv6).ok_or_else(|| io::Error::other("no such host"))
}

pub struct Listener {
    server: Server,
    incoming: TcpIncoming,
    pub address: SocketAddr,
    pub certificate: Option<PathBuf>,
}

impl Listener {
    pub fn bind(settings: &Settings, is_local: bool, max_in_flight: u32) -> anyhow::Result<Self> {
        let Settings { listen, tls_cert, tls_key, allow_plaintext } = settings;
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
        }
        let mut server = Server::builder()
            // Pings find the callers that have vanished, and free their streams.
            .http2_keepalive_interval(Some(Duration::from_secs(60)))
            // Bounds what admission does not count: calls without a token, and unread answers. It
            // is above a client's share, so that the excess is refused and not left to queue.
            .max_concurrent_streams(max_in_flight.max(MIN_STREAMS));
        if let (Some(certificate), Some(key)) = (tls_cert, tls_key) {
            let identity = Identity::from_pem(read(certificate)?, read(key)?);
            let tls = ServerTlsConfig::new().identity(identity).timeout(Duration::from_secs(10));
            server =
                server.tls_config(tls).context("--tls-cert and --tls-key are not a usable pair")?;
        }
        let incoming = TcpIncoming::bind(*listen)
            .with_context(|| format!("could not listen on {listen}; choose another with --listen"))?
            .with_nodelay(Some(true));
        let certificate = tls_cert.as_deref().map(std::path::absolute).transpose()?;
        Ok(Self { server, address: incoming.local_addr()?, incoming, certificate })
    }

    pub fn url(&self) -> String {
        format!("{}://{}", if self.certificate.is_some() { "https" } else { "http" }, self.address)
    }

    /// Serves until `closing`, and then until the open connections have finished their calls.
    pub async fn serve(self, pipeline: Pipeline, closing: CancellationToken) -> anyhow::Result<()> {
        let (pipeline, traffic) = (Arc::new(pipeline), Traffic::default());
        let incoming = self.incoming.map_ok({
            let traffic = traffic.clone();
            move |socket| Coalescing::new(socket, traffic.clone())
        });
        let service = tower::service_fn(move |request| {
            let pipeline = pipeline.clone();
            let call = async move { Ok::<_, Infallible>(pipeline.handle(request).await) };
            // Boxed, since the layers of tonic would each move several kilobytes.
            Box::pin(traffic.count(call))
        });
        let closed = closing.cancelled_owned();
        Ok(self.server.serve_with_incoming_shutdown(service, incoming, closed).await?)
    }
}

fn read(path: &Path) -> anyhow::Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("could not read {}", path.display()))
}
