//! Puts the database a millisecond away.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    thread,
    time::Duration,
};

const DELAY: Duration = Duration::from_millis(1);

/// PostgreSQL then sleeps for a millisecond before each flush of a commit, holding the lock that
/// flushing needs.
pub const SLOW_FLUSH: [(&str, &str); 2] = [("commit_delay", "1000"), ("commit_siblings", "0")];

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Distance {
    Near,
    Far,
}

/// Starts a proxy for a port on loopback that delays each request, and returns the proxy's port.
/// It uses threads, because tokio's timers round up to whole milliseconds.
pub fn delaying_proxy(port: u16) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let own_port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for client in listener.incoming().map(Result::unwrap) {
            let server = TcpStream::connect(("127.0.0.1", port)).unwrap();
            let (to_client, to_server) = (client.try_clone().unwrap(), server.try_clone().unwrap());
            thread::spawn(move || forward(client, to_server, DELAY));
            thread::spawn(move || forward(server, to_client, Duration::ZERO));
        }
    });
    own_port
}

fn forward(mut from: TcpStream, mut to: TcpStream, delay: Duration) -> io::Result<()> {
    to.set_nodelay(true)?;
    let mut buffer = vec![0; 2 << 20];
    loop {
        // A request is read after the delay, so that one in several segments is delayed once.
        if !delay.is_zero() && from.peek(&mut [0]).is_ok() {
            thread::sleep(delay);
        }
        match from.read(&mut buffer) {
            Ok(length @ 1..) => to.write_all(&buffer[..length])?,
            _ => return to.shutdown(Shutdown::Both),
        }
    }
}
