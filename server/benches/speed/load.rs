//! Callers that each send their next request as soon as the last is answered.

use std::{
    cell::RefCell,
    fs,
    time::{Duration, Instant},
};

use futures_util::{StreamExt, stream::FuturesUnordered};
use hdrhistogram::Histogram;

use crate::harness::Api;

/// Long enough to open connections and prepare statements.
pub const WARM_UP: Duration = Duration::from_millis(400);
pub const CALLERS_PER_CONNECTION: usize = 16;

/// What one run measured.
pub struct Run {
    pub per_second: f64,
    /// In microseconds.
    pub latency: Histogram<u64>,
}

impl Run {
    pub fn milliseconds(&self, quantile: f64) -> f64 {
        self.latency.value_at_quantile(quantile) as f64 / 1000.0
    }
}

pub fn connections(url: &str, token: &str, callers: usize) -> Vec<Api> {
    (0..callers.div_ceil(CALLERS_PER_CONNECTION)).map(|_| Api::new(url, token)).collect()
}

/// Runs `callers` loops of `call`, spread over `through`, for `duration` after a warm-up.
pub async fn drive<C>(
    through: &[C],
    callers: usize,
    duration: Duration,
    call: impl AsyncFn(&C),
) -> Run {
    let start = Instant::now() + WARM_UP;
    let end = start + duration;
    let latency = RefCell::new(Histogram::new(3).unwrap());
    let caller = async |connection| {
        let mut sent = Instant::now();
        while sent < end {
            call(connection).await;
            let answered = Instant::now();
            if (start..end).contains(&answered) {
                latency.borrow_mut().record((answered - sent).as_micros() as u64).unwrap();
            }
            sent = answered;
        }
    };
    FuturesUnordered::from_iter(through.iter().cycle().take(callers).map(caller)).count().await;
    let latency = latency.into_inner();
    Run { per_second: latency.len() as f64 / duration.as_secs_f64(), latency }
}

/// The most memory that a process has had resident so far, in MiB, or zero once it has exited.
pub fn peak_memory(pid: u32) -> f64 {
    memory(pid, "VmHWM:")
}

/// One of the figures in a process's status, in MiB. Linux only.
pub fn memory(pid: u32, label: &str) -> f64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(label)).unwrap_or("0");
    line.trim_end_matches("kB").trim().parse::<f64>().unwrap() / 1024.0
}

/// How long one call takes.
pub async fn milliseconds(call: impl Future<Output = ()>) -> f64 {
    let start = Instant::now();
    call.await;
    start.elapsed().as_secs_f64() * 1000.0
}
