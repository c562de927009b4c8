//! Sends the answers that are ready on a connection in one system call.
//!
//! h2 flushes after all but the smallest frames of data, and whenever it runs out of frames. That
//! comes to about two system calls for each answer, and as many reads for the caller.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
};

use bytes::BytesMut;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::TcpStream,
};
use tokio_util::io::poll_write_buf;

use super::traffic::Traffic;

const MAX_UNSENT: usize = 32 * 1024;

/// A socket that gathers what is written until it is flushed.
pub struct Coalescing {
    socket: TcpStream,
    traffic: Traffic,
    unsent: BytesMut,
    delays_flushes: bool,
    /// Whether bytes were added since the last flush. Waking for older ones would spin while the
    /// socket is full.
    has_new_bytes: bool,
}

impl Coalescing {
    pub fn new(socket: TcpStream, traffic: Traffic) -> Self {
        Self {
            socket,
            traffic,
            unsent: BytesMut::new(),
            delays_flushes: false,
            has_new_bytes: false,
        }
    }

    /// From now on, heavy traffic puts a flush off until the task is next polled, which it asks for
    /// at once. The bytes leave at the next read, so this only suits a protocol that never waits
    /// without reading. HTTP/2 is one, and HTTP/1.1 is not.
    pub fn delay_flushes(&mut self) {
        self.delays_flushes = true;
    }

    fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while !self.unsent.is_empty() {
            ready!(poll_write_buf(Pin::new(&mut self.socket), cx, &mut self.unsent))?;
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncRead for Coalescing {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        // A peer that takes nothing is not read either, or refusals of its calls would pile up.
        if self.poll_send(cx)?.is_pending() && self.unsent.len() == MAX_UNSENT {
            return Poll::Pending;
        }
        ready!(self.traffic.poll_may_read(cx));
        Pin::new(&mut self.socket).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Coalescing {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        if self.unsent.len() == MAX_UNSENT {
            ready!(self.poll_send(cx))?;
        }
        let taken = bytes.len().min(MAX_UNSENT - self.unsent.len());
        self.unsent.extend_from_slice(&bytes[..taken]);
        self.has_new_bytes = true;
        Poll::Ready(Ok(taken))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if !self.delays_flushes || !self.traffic.is_heavy() {
            return self.poll_send(cx);
        }
        if std::mem::take(&mut self.has_new_bytes) {
            cx.waker().wake_by_ref();
        }
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_send(cx))?;
        Pin::new(&mut self.socket).poll_shutdown(cx)
    }
}

impl Drop for Coalescing {
    /// A failed handshake writes its reason and drops the socket.
    fn drop(&mut self) {
        if !self.unsent.is_empty() {
            self.socket.try_write(&self.unsent).ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::{
        sync::{
            Arc,
            atomic::{AtomicUsize, Ordering},
        },
        task::Wake,
    };

    use tokio::{
        io::{AsyncReadExt, AsyncWriteExt},
        net::TcpListener,
    };

    use super::*;

    /// A socket in heavy traffic, and its peer.
    async fn pair() -> (Coalescing, TcpStream) {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let peer = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let traffic = Traffic::default();
        drop([traffic.arrive(), traffic.arrive()]);
        let mut socket = Coalescing::new(listener.accept().await.unwrap().0, traffic);
        socket.delay_flushes();
        (socket, peer)
    }

    #[tokio::test]
    async fn every_byte_arrives_in_order_by_the_next_read_or_the_end() {
        let mut random = fastrand::Rng::with_seed(1);
        for size in [1, MAX_UNSENT, 100 * MAX_UNSENT + 1] {
            let bytes = Vec::from_iter(std::iter::repeat_with(|| random.u8(..)).take(size));
            let (mut socket, mut peer) = pair().await;
            let send = async {
                for piece in bytes.chunks(5000) {
                    socket.write_all(piece).await?;
                    socket.flush().await?;
                }
                socket.read_u8().await?;
                socket.write_all(b"bye").await?;
                socket.shutdown().await
            };
            let receive = async {
                let mut received = vec![0; size];
                peer.read_exact(&mut received).await?;
                peer.write_u8(0).await?;
                peer.read_to_end(&mut received).await.map(|_| received)
            };
            let ((), received) = tokio::try_join!(send, receive).unwrap();
            assert!(received == [&bytes[..], b"bye"].concat(), "{size} bytes");
        }
    }

    #[tokio::test]
    async fn only_a_flush_with_new_bytes_asks_for_another_poll() {
        struct Wakes(AtomicUsize);
        impl Wake for Wakes {
            fn wake(self: Arc<Self>) {
                self.0.fetch_add(1, Ordering::Relaxed);
            }
        }
        let wakes = Arc::new(Wakes(AtomicUsize::new(0)));
        let waker = wakes.clone().into();
        let (mut socket, _peer) = pair().await;
        socket.write_all(b"answer").await.unwrap();

        for _ in 0..3 {
            assert!(Pin::new(&mut socket).poll_flush(&mut Context::from_waker(&waker)).is_ready());
        }
        assert_eq!(wakes.0.load(Ordering::Relaxed), 1);
    }
}
