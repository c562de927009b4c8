//! Cuts the connections to a host that has vanished.
//!
//! sqlx sets no TCP keepalive and does not expose its sockets, so they are found by number, which
//! needs `unsafe`. A query whose host vanished would otherwise wait for ever, and keep its place in
//! the pool, its group's worker and its key. A timeout does not help, because the pool then waits on
//! the ping that takes the connection back. In the test of a vanished host, a write succeeds after
//! 6 seconds with this, and is still failing after 60 without it.

use std::{
    fs::{self, DirEntry},
    net::{Shutdown, SocketAddr, TcpStream},
    os::{fd::BorrowedFd, unix::fs::FileTypeExt},
};

/// Makes everything that waits on a connection of this process to one of `peers` fail at once.
pub fn cut(peers: &[SocketAddr]) {
    let descriptors = fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    for socket in descriptors.filter_map(duplicate) {
        if socket.peer_addr().is_ok_and(|peer| peers.contains(&peer)) {
            socket.shutdown(Shutdown::Both).ok();
        }
    }
}

/// A duplicate stays the same socket, even if its owner closes the original meanwhile.
#[expect(unsafe_code, reason = "the sockets are known only by their numbers")]
fn duplicate(descriptor: DirEntry) -> Option<TcpStream> {
    fs::metadata(descriptor.path()).ok().filter(|file| file.file_type().is_socket())?;
    let number = descriptor.file_name().to_str()?.parse().ok()?;
    // SAFETY: the number is only duplicated. If it was closed that fails, and if it was reused
    // the caller checks the duplicate's peer before it does anything else.
    let borrowed = unsafe { BorrowedFd::borrow_raw(number) };
    borrowed.try_clone_to_owned().ok().map(TcpStream::from)
}
