//! Shares one server among processes, with two file locks.
//!
//! Every user holds `users.lock` shared, so whoever can take it exclusively is alone. Joining,
//! leaving and restarting happen under `turn.lock`, so nobody joins a server that is being stopped.

use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crate::Error;
use crate::lock::Lock;
use crate::server::{DEFAULT_PORT, Server};

pub(crate) const TURN: &str = "turn.lock";
const USERS: &str = "users.lock";

const WATCH_INTERVAL: Duration = Duration::from_secs(1);
const RESTART_PAUSE: Duration = Duration::from_secs(15);

type Step = fn(&Server) -> Result<(), Error>;

/// One user's share in a running server.
#[derive(Debug)]
pub(crate) struct Share {
    pub server: Arc<Server>,
    on_last_leave: Step,
    users_lock: Option<Lock>,
    watcher: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

impl Share {
    /// Joins the server in `dir`, and starts it if need be. `on_first_join` runs beforehand if it has
    /// no other user, and `on_last_leave` runs on drop if it then has none.
    pub fn join(
        dir: &Path,
        on_first_join: impl FnOnce(&Server) -> Result<(), Error>,
        on_last_leave: Step,
    ) -> Result<Self, Error> {
        let server = Arc::new(Server::at(dir, DEFAULT_PORT)?);
        // Declared before the lock, so that after an error the lock is free by the time that
        // dropping this takes it again.
        let mut share =
            Self { server: server.clone(), on_last_leave, users_lock: None, watcher: None };
        let _turn = Lock::exclusive(&server.dir.join(TURN))?;
        if is_unused(&server)? {
            on_first_join(&server)?;
        }
        share.users_lock = Some(Lock::shared(&server.dir.join(USERS))?);
        server.start()?;

        let (sender, leaving) = mpsc::channel();
        share.watcher = Some((sender, thread::spawn(move || watch(&server, &leaving))));
        Ok(share)
    }

    fn leave(&mut self) -> Result<(), Error> {
        if let Some((sender, watcher)) = self.watcher.take() {
            drop(sender);
            let _ = watcher.join();
        }
        let Some(users_lock) = self.users_lock.take() else { return Ok(()) };
        let _turn = Lock::exclusive(&self.server.dir.join(TURN))?;
        drop(users_lock);
        if is_unused(&self.server)? { (self.on_last_leave)(&self.server) } else { Ok(()) }
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        if let Err(error) = self.leave() {
            tracing::warn!(%error, "the local database may still be running");
        }
    }
}

fn is_unused(server: &Server) -> Result<bool, Error> {
    Ok(Lock::try_exclusive(&server.dir.join(USERS))?.is_some())
}

/// Brings the server back whenever it dies, until `leaving` is closed.
fn watch(server: &Server, leaving: &mpsc::Receiver<()>) {
    let mut pause = WATCH_INTERVAL;
    while leaving.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
        pause = WATCH_INTERVAL;
        if let Err(error) = restart_if_stopped(server) {
            tracing::error!(%error, "cannot restart the local database");
            pause = RESTART_PAUSE;
        }
    }
}

fn restart_if_stopped(server: &Server) -> Result<(), Error> {
    let Some(_turn) = Lock::try_exclusive(&server.dir.join(TURN))? else { return Ok(()) };
    if server.is_running()? || server.socket.is_ready() {
        return Ok(());
    }
    tracing::warn!("the local database has stopped, and is being restarted");
    server.start()
}
