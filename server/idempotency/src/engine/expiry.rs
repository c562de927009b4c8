//! Deletes the keys whose retention has passed, and keeps the clock current while there are no writes.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use onceward_support::{Next, PollWindow, repeat};

use super::{core::Core, settings::DEFAULT_RETENTION};
use crate::store::expiry;

/// While there is a backlog, the pause after a batch is this many times as long as the batch took.
const PAUSE_PER_BATCH: u32 = 4;
const SHORTEST_IDLE_PAUSE: Duration = Duration::from_millis(25);
const USUAL_PAUSE: Duration = Duration::from_secs(2);

pub(super) async fn run(core: Arc<Core>) {
    let window = PollWindow::default();
    repeat("key expiry", core.stop.clone(), || pass(&core, &window)).await;
}

async fn pass(core: &Core, window: &PollWindow) -> sqlx::Result<Next> {
    read_clock(core).await?;
    let (retention, start) = (core.settings.retention, Instant::now());
    // Nothing says under which retention 0.1.0 recorded a key, so a short one here must not apply.
    let unknown_retention = retention.max(DEFAULT_RETENTION);
    let more = expiry::delete(
        &core.pool,
        core.schema(),
        window,
        core.clock.confirmed_time(),
        unknown_retention,
    )
    .await?;
    let pause = if more {
        start.elapsed() * PAUSE_PER_BATCH
    } else {
        (retention / 4).max(SHORTEST_IDLE_PAUSE)
    };
    Ok(Next::After(pause.min(USUAL_PAUSE)))
}

pub(super) async fn read_clock(core: &Core) -> sqlx::Result<()> {
    let mut connection = core.pool.acquire().await?;
    let sent = Instant::now();
    core.clock.observe(expiry::database_time(&mut connection).await?, sent);
    core.metrics.clock_offset(core.clock.offset());
    Ok(())
}
