//! Serves one connection, from its handshake to its end.

use std::{convert::Infallible, io, pin::pin, sync::Arc, time::Duration};

use futures_util::future::OptionFuture;
use hyper::{body::Incoming, server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tonic::body::Body;

use super::{
    coalescing::Coalescing, connections::Connection, pipeline::Pipeline, traffic::Traffic,
};

/// For the first byte, and again for the TLS handshake.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const IDLE_TIMEOUT: Duration = Duration::from_secs(300);
const BETWEEN_PINGS: Duration = Duration::from_secs(60);
/// The least that HTTP/2 recommends, and what clients assume until they are told.
const MIN_STREAMS: u32 = 100;
/// One TLS record.
const TLS_BUFFER: usize = 16 << 10;

pub struct Http2 {
    pub pipeline: Pipeline,
    pub tls: Option<TlsAcceptor>,
    pub max_in_flight: u32,
    pub max_age: Option<Duration>,
    pub send_timeout: Duration,
    pub traffic: Traffic,
    pub closing: CancellationToken,
}

impl Http2 {
    pub async fn serve(
        self: Arc<Self>,
        socket: TcpStream,
        connection: Arc<Connection>,
    ) -> io::Result<()> {
        socket.set_nodelay(true)?;
        // Otherwise the kernel takes megabytes for each reader that has stalled, out of our sight.
        #[cfg(target_os = "linux")]
        socket2::SockRef::from(&socket).set_tcp_notsent_lowat(128 << 10)?;
        timeout(HANDSHAKE_TIMEOUT, socket.peek(&mut [0])).await??;

        let socket = Coalescing::new(socket, self.traffic.clone());
        match &self.tls {
            None => self.serve_calls(socket, &connection).await,
            Some(tls) => {
                let handshake =
                    tls.accept_with(socket, |tls| tls.set_buffer_limit(Some(TLS_BUFFER)));
                let socket = timeout(HANDSHAKE_TIMEOUT, handshake).await??;
                self.serve_calls(socket, &connection).await;
            }
        }
        Ok(())
    }

    async fn serve_calls(
        self: &Arc<Self>,
        socket: impl AsyncRead + AsyncWrite + Unpin,
        connection: &Arc<Connection>,
    ) {
        let service = service_fn(|request: http::Request<Incoming>| {
            let (server, connection) = (self.clone(), connection.clone());
            let mut arrival = self.traffic.arrive();
            // Boxed, since hyper and tokio would each move several kilobytes.
            Box::pin(async move {
                arrival.start();
                let request = request.map(Body::new);
                Ok::<_, Infallible>(server.pipeline.handle(request, &connection).await)
            })
        });
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder
            .timer(TokioTimer::new())
            .auto_date_header(false)
            // Pings find the callers that have vanished, and free their streams.
            .keep_alive_interval(BETWEEN_PINGS)
            // This is above a client's share, so that the excess is refused and not left to queue.
            .max_concurrent_streams(self.max_in_flight.max(MIN_STREAMS));
        let mut serving = pin!(builder.serve_connection(TokioIo::new(socket), service));

        // GOAWAY sends new calls to a new connection, and lets those in flight finish.
        let grace = self.send_timeout / 2;
        // The spread keeps clients that connected together from reconnecting together.
        let max_age = self.max_age.map(|age| age.mul_f64(0.9 + 0.2 * fastrand::f64()));
        let time_to_go_away = async {
            tokio::select! {
                () = self.closing.cancelled() => {}
                Some(()) = OptionFuture::from(max_age.map(sleep)) => {}
                () = connection.until_idle(IDLE_TIMEOUT) => {}
                () = connection.until_stalled(grace) => {}
            }
        };
        tokio::select! {
            _ = &mut serving => return,
            () = time_to_go_away => serving.as_mut().graceful_shutdown(),
        }
        // hyper cannot reset one stream whose data it has taken, so the whole connection ends.
        tokio::select! {
            _ = serving => {}
            () = connection.until_stalled(self.send_timeout) => {}
            () = connection.until_idle(grace) => {}
        }
    }
}
