//! The attempts of one call: what each carries, how long it has, and whether another follows.

use std::time::{Duration, SystemTime};

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};
use tokio::time::{Instant, sleep, timeout};
use tonic::{Code, Request, Status, metadata::AsciiMetadataValue};
use tower::retry::budget::{Budget, TpsBudget};

use crate::{
    Client, Error, trace,
    verdict::{self, Effect, Verdict, local_error},
};

/// The server's limits. It may cut off a request beyond them, which looks like a fault to retry.
const MAX_REQUEST_BYTES: usize = 4 << 20;
const MAX_KEY_BYTES: usize = 255;

/// No retry starts with less time than this. It could hardly be answered, and its timeout would
/// hide the real cause and make a known outcome unknown.
const SHORTEST_ATTEMPT: Duration = Duration::from_millis(100);

/// Bounds `grpc-timeout`, which tonic cannot write for the longest durations.
const LONGEST_ATTEMPT: Duration = Duration::from_secs(24 * 60 * 60);

/// Each answer adds two retries to the budget, and a new call adds none. So retries stay few during
/// an outage, and after it their number doubles with each round trip.
pub(crate) fn budget() -> TpsBudget {
    TpsBudget::new(Duration::from_secs(1), 20, 2.0)
}

pub(crate) struct Attempts<'a> {
    client: &'a Client,
    key: Option<&'a str>,
    start: Instant,
    first_sent_time: SystemTime,
    failed: u32,
    backoff: ExponentialBackoff,
    /// Whether some attempt may have taken effect, or yet may.
    in_doubt: bool,
}

impl<'a> Attempts<'a> {
    pub(crate) fn new(client: &'a Client, key: Option<&'a str>) -> Self {
        let backoff = ExponentialBuilder::new()
            .with_min_delay(Duration::from_millis(20))
            .with_max_delay(Duration::from_millis(500))
            .with_jitter()
            .without_max_times();
        Self {
            client,
            key,
            start: Instant::now(),
            first_sent_time: SystemTime::now(),
            failed: 0,
            backoff: backoff.build(),
            in_doubt: false,
        }
    }

    /// The next attempt's request, unless it is one that no server would take.
    pub(crate) fn request<M: prost::Message>(&self, message: M) -> Result<Request<M>, Error> {
        let size = message.encoded_len();
        if size > MAX_REQUEST_BYTES {
            let why = format!("the request is {size} bytes, and the limit is 4 MiB");
            return Err(self.error(local_error(Code::ResourceExhausted, "REQUEST_TOO_LARGE", why)));
        }
        let mut request = Request::new(message);
        let metadata = request.metadata_mut();
        if let Some(authorization) = &self.client.authorization {
            metadata.insert("authorization", authorization.clone());
        }
        if let Some(key) = self.key {
            let key = key_header(key).ok_or_else(|| {
                let why = "an idempotency key must be 1 to 255 printable ASCII characters";
                self.error(local_error(Code::InvalidArgument, "IDEMPOTENCY_KEY_INVALID", why))
            })?;
            metadata.insert("idempotency-key", key);
        }
        if self.failed > 0 {
            metadata.insert("grpc-previous-rpc-attempts", self.failed.into());
        }
        trace::inject(metadata);
        Ok(request)
    }

    /// How long the next attempt has.
    pub(crate) fn timeout(&self) -> Duration {
        self.client.attempt_timeout.min(self.time_left()).min(LONGEST_ATTEMPT)
    }

    /// Runs one attempt. `None` means that it failed, and that the time for the next has come.
    pub(crate) async fn run<T>(
        &mut self,
        attempt: impl Future<Output = Result<T, Status>>,
    ) -> Result<Option<T>, Error> {
        let status = match timeout(self.timeout(), attempt).await {
            Ok(Ok(answer)) => {
                self.client.budget.deposit();
                return Ok(Some(answer));
            }
            Ok(Err(status)) if !verdict::is_timeout(&status) => status,
            _ => Status::deadline_exceeded("the server did not answer in time"),
        };
        self.failed = self.failed.saturating_add(1);

        let Verdict { effect, retry_after } = Verdict::of(&status);
        match effect {
            Effect::Recorded => self.in_doubt = false,
            Effect::Unknown => self.in_doubt = true,
            Effect::Nothing => {}
        }
        match retry_after {
            Some(pushback) if self.wait(pushback).await => {
                tracing::debug!(code = ?status.code(), failed = self.failed, "retrying");
                return Ok(None);
            }
            Some(_) => {}
            None => self.client.budget.deposit(),
        }
        Err(self.error(status))
    }

    /// Waits until a retry is due and the budget allows it. False if the deadline comes first.
    async fn wait(&mut self, mut pushback: Duration) -> bool {
        while let Some(slack) = self.time_left().checked_sub(pushback + SHORTEST_ATTEMPT) {
            // Added to the pushback, so that calls which were turned away together return apart.
            let backoff = self.backoff.next().map_or(slack, |backoff| backoff.min(slack));
            sleep(pushback + backoff).await;
            if self.client.budget.withdraw() {
                return true;
            }
            pushback = Duration::ZERO;
        }
        false
    }

    fn time_left(&self) -> Duration {
        self.client.deadline.saturating_sub(self.start.elapsed())
    }

    fn error(&self, status: Status) -> Error {
        Error::new(status, self.key, self.first_sent_time, self.in_doubt)
    }
}

fn key_header(key: &str) -> Option<AsciiMetadataValue> {
    let printable = key.bytes().all(|byte| matches!(byte, b' '..=b'~'));
    key.parse().ok().filter(|_| printable && (1..=MAX_KEY_BYTES).contains(&key.len()))
}
