//! A place where calls wait until the test lets them go.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::timeout;

#[derive(Clone, Debug, Default)]
pub struct Gate(watch::Sender<Passage>);

#[derive(Debug, Default)]
struct Passage {
    arrivals: usize,
    open: bool,
}

impl Gate {
    /// Waits until so many calls have arrived.
    pub async fn reached_by(&self, calls: usize) {
        let mut passage = self.0.subscribe();
        let reached = passage.wait_for(|passage| passage.arrivals >= calls);
        let reached = timeout(Duration::from_secs(120), reached).await.is_ok();
        assert!(reached, "{} of {calls} calls reached the gate", self.0.borrow().arrivals);
    }

    pub async fn reached(&self) {
        self.reached_by(1).await;
    }

    pub fn open(&self) {
        self.0.send_modify(|passage| passage.open = true);
    }

    pub(super) async fn pass(&self) {
        self.0.send_modify(|passage| passage.arrivals += 1);
        self.0.subscribe().wait_for(|passage| passage.open).await.unwrap();
    }
}
