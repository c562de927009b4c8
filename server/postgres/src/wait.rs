//! Bounded, blocking waits for things that give no signal: file locks, and other processes.

use std::path::Path;
use std::time::{Duration, Instant};

use crate::Error;

/// Long enough to replay a full write-ahead log on a slow disk.
pub(crate) const TIME_LIMIT: Duration = Duration::from_secs(600);
pub(crate) const INTERVAL: Duration = Duration::from_millis(20);
const LOG_AFTER: Duration = Duration::from_secs(5);

/// Repeats `attempt` until it yields a value.
pub(crate) fn until<T>(
    what: &'static str,
    dir: &Path,
    mut attempt: impl FnMut() -> Result<Option<T>, Error>,
) -> Result<T, Error> {
    let began = Instant::now();
    let mut announced = false;
    while began.elapsed() < TIME_LIMIT {
        if let Some(value) = attempt()? {
            return Ok(value);
        }
        if !announced && began.elapsed() > LOG_AFTER {
            tracing::info!(dir = %dir.display(), "waiting for {what}");
            announced = true;
        }
        std::thread::sleep(INTERVAL);
    }
    Err(Error::TimedOut { what, dir: dir.to_owned() })
}

/// Runs blocking work off the runtime. The work finishes even if the caller is cancelled, so
/// whatever it returns is dropped in good order.
pub(crate) async fn off_runtime<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match tokio::task::spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(value) => value,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is shutting down, and is about to drop this future.
        Err(Err(_)) => std::future::pending().await,
    }
}
