//! Serves one connection of HTTP/2 or HTTP/1.1, from its handshake to its end.

use std::{
    convert::Infallible,
    io,
    pin::{Pin, pin},
    sync::Arc,
    time::Duration,
};

use futures_util::future::{BoxFuture, OptionFuture};
use http::{Request, Response, Version};
use hyper::{
    body::Incoming,
    server::conn::{http1, http2},
    service::Service,
};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncWrite},
    net::TcpStream,
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tonic::body::Body;

use super::{
    coalescing::Coalescing, connections::Connection, pipeline::Pipeline, traffic::Traffic,
    unread::DiscardIfUnread,
};

/// For the first bytes, and again for the TLS handshake.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
const IDLE_TIMEOUT: Duration = Duration::from_mins(5);
const BETWEEN_PINGS: Duration = Duration::from_secs(60);
/// The least that HTTP/2 recommends, and what clients assume until they are told.
const MIN_STREAMS: u32 = 100;
/// One TLS record.
const TLS_BUFFER: usize = 16 << 10;
/// It bounds a request's line and headers, to as much as HTTP/2 allows.
const HTTP1_BUFFER: usize = 16 << 10;
/// How HTTP/2's preface starts, and no request of HTTP/1.1 does.
const PREFACE: [u8; 3] = *b"PRI";
const BETWEEN_PEEKS: Duration = Duration::from_millis(100);

pub struct Transport {
    pub pipeline: Pipeline,
    pub tls: Option<TlsAcceptor>,
    pub max_in_flight: u32,
    pub max_age: Option<Duration>,
    pub send_timeout: Duration,
    pub traffic: Traffic,
    pub closing: CancellationToken,
}

impl Transport {
    pub async fn serve(
        self: Arc<Self>,
        socket: TcpStream,
        connection: Arc<Connection>,
    ) -> io::Result<()> {
        socket.set_nodelay(true)?;
        // Otherwise the kernel buffers megabytes for each stalled reader, which nothing counts.
        #[cfg(target_os = "linux")]
        socket2::SockRef::from(&socket).set_tcp_notsent_lowat(128 << 10)?;
        let starts_with_preface = timeout(HANDSHAKE_TIMEOUT, peek_preface(&socket)).await??;

        let mut socket = Coalescing::new(socket, self.traffic.clone());
        let Some(tls) = &self.tls else {
            if starts_with_preface {
                socket.delay_flushes();
                self.serve_http2(socket, &connection).await;
            } else {
                self.serve_http1(socket, &connection).await;
            }
            return Ok(());
        };
        let handshake = tls.accept_with(socket, |tls| tls.set_buffer_limit(Some(TLS_BUFFER)));
        let mut socket = timeout(HANDSHAKE_TIMEOUT, handshake).await??;
        // Proxies that are set up for one version do not always name it in the handshake.
        if socket.get_ref().1.alpn_protocol() == Some(b"h2")
            || timeout(IDLE_TIMEOUT, socket.fill_buf()).await??.starts_with(&PREFACE)
        {
            socket.get_mut().0.delay_flushes();
            self.serve_http2(socket, &connection).await;
        } else {
            self.serve_http1(socket, &connection).await;
        }
        Ok(())
    }

    async fn serve_http2(
        self: &Arc<Self>,
        socket: impl AsyncRead + AsyncWrite + Unpin,
        connection: &Arc<Connection>,
    ) {
        let service = Calls { transport: self.clone(), connection: connection.clone() };
        let mut builder = http2::Builder::new(TokioExecutor::new());
        builder
            .timer(TokioTimer::new())
            .auto_date_header(false)
            // Pings find the callers that have vanished, and free their streams.
            .keep_alive_interval(BETWEEN_PINGS)
            // This is above a client's share, so that the excess is refused and not left to queue.
            .max_concurrent_streams(self.max_in_flight.max(MIN_STREAMS));
        let serving = pin!(builder.serve_connection(TokioIo::new(socket), service));
        self.supervise(serving, |serving| serving.graceful_shutdown(), connection).await;
    }

    async fn serve_http1(
        self: &Arc<Self>,
        socket: impl AsyncRead + AsyncWrite + Unpin,
        connection: &Arc<Connection>,
    ) {
        let service = Calls { transport: self.clone(), connection: connection.clone() };
        let mut builder = http1::Builder::new();
        builder
            .max_buf_size(HTTP1_BUFFER)
            // Otherwise hyper copies each answer, which then stops being counted and timed.
            .writev(true)
            // A connection that is slow with its headers counts as idle, as it does in HTTP/2.
            .header_read_timeout(None);
        let serving = pin!(builder.serve_connection(TokioIo::new(socket), service));
        self.supervise(serving, |serving| serving.graceful_shutdown(), connection).await;
    }

    /// Runs a connection until it ends, or is too old, idle or slow to read.
    async fn supervise<F: Future>(
        &self,
        mut serving: Pin<&mut F>,
        wind_down: fn(Pin<&mut F>),
        connection: &Connection,
    ) {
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
            // This sends new calls to a new connection, and lets those in flight finish.
            () = time_to_go_away => wind_down(serving.as_mut()),
        }
        // hyper cannot reset one stream whose data it has taken, so the whole connection ends.
        tokio::select! {
            _ = serving => {}
            () = connection.until_stalled(self.send_timeout) => {}
            () = connection.until_idle(grace) => {}
        }
    }
}

/// Passes one connection's requests to the pipeline.
struct Calls {
    transport: Arc<Transport>,
    connection: Arc<Connection>,
}

impl Service<Request<Incoming>> for Calls {
    type Response = Response<Body>;
    type Error = Infallible;
    /// Boxed, since hyper and tokio would each move several kilobytes.
    type Future = BoxFuture<'static, Result<Response<Body>, Infallible>>;

    fn call(&self, request: Request<Incoming>) -> Self::Future {
        let (transport, connection) = (self.transport.clone(), self.connection.clone());
        let mut arrival = transport.traffic.arrive();
        let request = match request.version() {
            Version::HTTP_2 => request.map(Body::new),
            _ => request.map(|body| Body::new(DiscardIfUnread(Some(body)))),
        };
        Box::pin(async move {
            arrival.start();
            Ok(transport.pipeline.handle(request, &connection).await)
        })
    }
}

/// Waits for enough bytes to tell whether a connection starts as HTTP/2 does.
async fn peek_preface(socket: &TcpStream) -> io::Result<bool> {
    let mut start = [0; PREFACE.len()];
    loop {
        let length = socket.peek(&mut start).await?;
        if length == 0 || length == start.len() || !PREFACE.starts_with(&start[..length]) {
            return Ok(start == PREFACE);
        }
        // Peeking does not wait while there is anything to see.
        sleep(BETWEEN_PEEKS).await;
    }
}
