//! One database for each test, in a server that they share.

use std::sync::{Mutex, MutexGuard, PoisonError, mpsc};
use std::thread::{self, JoinHandle};

use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::unistd::Pid;
use sqlx::{Connection, PgConnection};
use tokio::task::JoinSet;
use uuid::Uuid;

use super::{INITDB_FLAGS, execute, or_panic, workspace};
use crate::server::{Server, Shutdown};
use crate::share::Share;
use crate::socket::POSTGRES;
use crate::wait::off_runtime;
use crate::{Error, folder};

/// `DROP DATABASE` forces a checkpoint, and drops that run together share one.
const DROPS_AT_ONCE: usize = 16;

/// Kept until the process exits, so that the server does not stop and start between tests.
static SHARED: Mutex<Option<Shared>> = Mutex::new(None);

/// An empty database of its own, in a cluster that all of this user's test processes share.
///
/// Dropping it removes the database in the background. The last test process to exit stops and
/// removes the cluster.
#[derive(Debug)]
pub struct TestDatabase {
    name: String,
    url: String,
}

impl TestDatabase {
    /// Creates the database, and the cluster if it is not running.
    pub async fn new() -> Self {
        let name = format!("test_{}_{}", std::process::id(), Uuid::new_v4().simple());
        let server = or_panic(off_runtime(Shared::server).await);
        let database = Self { url: server.socket.url(&name), name };
        let create = format!("CREATE DATABASE {} TEMPLATE template0", database.name);
        or_panic(execute(&server.socket.url(POSTGRES), create).await);
        database
    }

    /// A superuser's URL, over a Unix socket. It already has a query string.
    pub fn url(&self) -> &str {
        &self.url
    }
}

impl Drop for TestDatabase {
    fn drop(&mut self) {
        if let Some(shared) = &*Shared::lock() {
            let _ = shared.to_drop.send(std::mem::take(&mut self.name));
        }
    }
}

struct Shared {
    share: Share,
    to_drop: mpsc::Sender<String>,
    cleaner: JoinHandle<()>,
}

impl Shared {
    fn lock() -> MutexGuard<'static, Option<Self>> {
        SHARED.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn server() -> Result<std::sync::Arc<Server>, Error> {
        let mut slot = Self::lock();
        let shared = match slot.take() {
            Some(shared) => shared,
            None => Self::join()?,
        };
        Ok(slot.insert(shared).share.server.clone())
    }

    fn join() -> Result<Self, Error> {
        let (workspace, binaries) = workspace()?;
        let dir = workspace.join(format!("shared-{}", binaries.major));
        folder::create(&dir)?;
        let recreate = |server: &Server| {
            discard(server)?;
            server.init(&binaries, &INITDB_FLAGS, &[("max_connections", "400")])
        };
        let share = Share::join(&dir, recreate, discard)?;

        let (to_drop, names) = mpsc::channel();
        let url = share.server.socket.url(POSTGRES);
        let cleaner = thread::spawn(move || remove_databases(&url, &names));
        // SAFETY: `atexit` only stores the pointer, which is to a function that cannot unwind.
        #[expect(
            unsafe_code,
            reason = "statics are not dropped, and tests have no other exit hook"
        )]
        unsafe {
            nix::libc::atexit(Self::leave)
        };
        Ok(Self { share, to_drop, cleaner })
    }

    extern "C" fn leave() {
        let Some(Self { share, to_drop, cleaner }) = Self::lock().take() else { return };
        // Off the exiting thread, whose thread-locals are already gone.
        let leaving = thread::spawn(move || {
            drop(to_drop);
            let _ = cleaner.join();
            drop(share);
        });
        let _ = leaving.join();
    }
}

fn discard(server: &Server) -> Result<(), Error> {
    server.stop(Shutdown::Immediate)?;
    folder::remove(&server.cluster())
}

/// Drops what dead test processes left behind, then each database named, until `names` is closed.
/// One that cannot be dropped goes with the cluster.
fn remove_databases(url: &str, names: &mpsc::Receiver<String>) {
    let runtime = or_panic(tokio::runtime::Builder::new_current_thread().enable_all().build());
    let mut pending = runtime.block_on(orphans(url)).unwrap_or_default();
    loop {
        for batch in pending.chunks(DROPS_AT_ONCE) {
            let mut drops = JoinSet::new();
            for name in batch {
                let (url, sql) = (url.to_owned(), format!("DROP DATABASE {name} WITH (FORCE)"));
                drops.spawn_on(async move { execute(&url, sql).await }, runtime.handle());
            }
            runtime.block_on(drops.join_all());
        }
        let Ok(name) = names.recv() else { return };
        pending = names.try_iter().chain([name]).collect();
    }
}

async fn orphans(url: &str) -> sqlx::Result<Vec<String>> {
    let mut connection = PgConnection::connect(url).await?;
    let databases: Vec<(String, i32)> = sqlx::query_as(
        "SELECT datname::text, split_part(datname, '_', 2)::int FROM pg_database
         WHERE datname ~ '^test_[0-9]{1,9}_[0-9a-f]{32}$'",
    )
    .fetch_all(&mut connection)
    .await?;
    connection.close().await?;
    let is_dead = |pid| kill(Pid::from_raw(pid), None) == Err(Errno::ESRCH);
    Ok(databases.into_iter().filter(|&(_, pid)| is_dead(pid)).map(|(name, _)| name).collect())
}
