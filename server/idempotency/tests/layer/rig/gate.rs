//! Holds handlers at a chosen point.

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use super::in_time;

#[derive(Clone, Default)]
pub struct Gate {
    arrivals: watch::Sender<usize>,
    opened: CancellationToken,
}

impl Gate {
    /// Waits until the gate is open.
    pub async fn pass(&self) {
        self.arrivals.send_modify(|arrivals| *arrivals += 1);
        self.opened.cancelled().await;
    }

    pub async fn reached_by(&self, count: usize) {
        let mut arrivals = self.arrivals.subscribe();
        in_time("arrivals at a gate", arrivals.wait_for(|&n| n >= count)).await.unwrap();
    }

    pub fn arrivals(&self) -> usize {
        *self.arrivals.borrow()
    }

    pub fn open(&self) {
        self.opened.cancel();
    }
}
