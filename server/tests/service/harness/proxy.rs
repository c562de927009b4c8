//! A TCP proxy that can lose what one side says, and cut its connections.

use std::{
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{OwnedReadHalf, OwnedWriteHalf},
    },
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    ToServer,
    ToClient,
}

type Filter = Box<dyn FnMut(Direction, &[u8]) -> bool + Send>;

pub struct Proxy {
    pub address: SocketAddr,
    state: Arc<Mutex<State>>,
    _accepting: AbortOnDropHandle<()>,
}

struct State {
    target: SocketAddr,
    passes: Filter,
    cut: CancellationToken,
}

impl Proxy {
    pub async fn to(target: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let state = State { target, passes: Box::new(|_, _| true), cut: CancellationToken::new() };
        let state = Arc::new(Mutex::new(state));
        let shared = state.clone();
        let accepting = tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let cut = shared.lock().unwrap().cut.clone();
                tokio::spawn(cut.run_until_cancelled_owned(connect(client, shared.clone())));
            }
        });
        Self { address, state, _accepting: AbortOnDropHandle::new(accepting) }
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    /// Sends new connections somewhere else.
    pub fn retarget(&self, target: SocketAddr) {
        self.state.lock().unwrap().target = target;
    }

    /// Shows `passes` each chunk. One that it rejects is lost, and its connection is cut.
    pub fn filter(&self, passes: impl FnMut(Direction, &[u8]) -> bool + Send + 'static) {
        self.state.lock().unwrap().passes = Box::new(passes);
    }

    /// Loses the next chunk in `direction` that contains `marker`, and cuts its connection.
    pub fn lose_next(&self, direction: Direction, marker: &str) {
        let mut marker = Some(marker.as_bytes().to_vec());
        self.filter(move |going, chunk| {
            let is_it =
                |marker: &mut Vec<u8>| chunk.windows(marker.len()).any(|part| part == marker);
            going != direction || marker.take_if(is_it).is_none()
        });
    }

    /// Cuts every open connection.
    pub fn cut(&self) {
        std::mem::take(&mut self.state.lock().unwrap().cut).cancel();
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.cut();
    }
}

async fn connect(client: TcpStream, state: Arc<Mutex<State>>) -> std::io::Result<()> {
    let target = state.lock().unwrap().target;
    let server = TcpStream::connect(target).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((from_client, to_client), (from_server, to_server)) =
        (client.into_split(), server.into_split());
    tokio::select! {
        ended = relay(from_client, to_server, Direction::ToServer, &state) => ended,
        ended = relay(from_server, to_client, Direction::ToClient, &state) => ended,
    }
}

async fn relay(
    mut from: OwnedReadHalf,
    mut to: OwnedWriteHalf,
    direction: Direction,
    state: &Mutex<State>,
) -> std::io::Result<()> {
    let mut buffer = vec![0; 64 * 1024];
    loop {
        let length = from.read(&mut buffer).await?;
        if length == 0 || !(state.lock().unwrap().passes)(direction, &buffer[..length]) {
            return Ok(());
        }
        to.write_all(&buffer[..length]).await?;
    }
}
