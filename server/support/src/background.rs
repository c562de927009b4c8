//! The one runner of every background loop.

use std::{fmt::Display, panic::AssertUnwindSafe, time::Duration};

use futures_util::FutureExt;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(1);

/// When a loop's next pass should run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// There is more to do.
    Now,
    /// After this pause.
    After(Duration),
}

/// Runs `pass` again and again until `stop`, through errors and panics. A pass is never cut short.
pub async fn repeat<E: Display, F: Future<Output = Result<Next, E>>>(
    name: &str,
    stop: CancellationToken,
    mut pass: impl FnMut() -> F,
) {
    let mut failing = false;
    while !stop.is_cancelled() {
        let result = match AssertUnwindSafe(pass()).catch_unwind().await {
            Ok(result) => result.map_err(|error| error.to_string()),
            Err(_) => Err("it panicked".to_owned()),
        };
        match (&result, failing) {
            (Err(error), false) => tracing::warn!(%error, "{name} failed and will keep trying"),
            (Ok(_), true) => tracing::info!("{name} works again"),
            _ => {}
        }
        failing = result.is_err();
        if let Next::After(pause) = result.unwrap_or(Next::After(PAUSE_AFTER_FAILURE)) {
            stop.run_until_cancelled(sleep(pause)).await;
        }
    }
}
