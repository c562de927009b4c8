//! Serves until a signal comes, and then takes the server down in order.

use std::{io, time::Duration};

use anyhow::Context;
use onceward_idempotency::IdempotencyLayer;
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    time::sleep,
};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{listener::Listener, pipeline::Pipeline};

/// Time for the last answers to reach their sockets.
const LINGER: Duration = Duration::from_millis(500);

#[derive(Default)]
pub struct Lifecycle {
    /// Turns health off and ends streams.
    pub draining: CancellationToken,
    /// Ends the background work, once the calls are answered.
    pub stop: CancellationToken,
    pub tasks: TaskTracker,
    drain_delay: Duration,
    shutdown_timeout: Duration,
}

impl Lifecycle {
    pub fn new(drain_delay: Duration, shutdown_timeout: Duration) -> Self {
        Self { drain_delay, shutdown_timeout, ..Self::default() }
    }

    pub async fn run(
        self,
        listener: Listener,
        pipeline: Pipeline,
        layer: IdempotencyLayer,
        mut signals: Signals,
    ) -> anyhow::Result<()> {
        let (admission, closing) = (pipeline.admission.clone(), CancellationToken::new());
        let mut server = tokio::spawn(listener.serve(pipeline, closing.clone()));
        tokio::select! {
            () = signals.next() => tracing::info!("stopping"),
            ended = &mut server => return ended.context("the server stopped"),
        }

        let drain = async {
            // Health goes off first, so that balancers turn away before the listener closes.
            self.draining.cancel();
            sleep(self.drain_delay).await;
            closing.cancel();
            // A connection with a stalled stream never closes by itself, and its reader can resume.
            let answered = async {
                admission.until_idle().await;
                sleep(LINGER).await
            };
            tokio::select! {
                _ = server => {}
                () = answered => {}
            }
            self.stop.cancel();
            self.tasks.close();
            tokio::join!(layer.shutdown(), self.tasks.wait());
        };
        tokio::select! {
            () = drain => return Ok(()),
            () = sleep(self.drain_delay.saturating_add(self.shutdown_timeout)) => {}
            () = signals.next() => {}
        }
        tracing::warn!("stopped with work in flight; retries and recovery will finish it");
        Ok(())
    }
}

/// SIGTERM and SIGINT. Until this exists, either ends the process on the spot.
pub struct Signals(Signal, Signal);

impl Signals {
    pub fn listen() -> io::Result<Self> {
        Ok(Self(signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?))
    }

    async fn next(&mut self) {
        tokio::select! {
            _ = self.0.recv() => {}
            _ = self.1.recv() => {}
        }
    }
}
