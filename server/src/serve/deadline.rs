//! Ends a call when its deadline passes.

use std::time::Duration;

use http::HeaderMap;
use tonic::Status;

use crate::rpc::errors::DEADLINE_EXCEEDED;

/// Reads `grpc-timeout`.
pub fn timeout(headers: &HeaderMap) -> Option<Duration> {
    let text = headers.get("grpc-timeout")?.to_str().ok()?;
    let (count, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_secs(3600),
        "M" => Duration::from_secs(60),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(count.parse().ok()?)
}

/// Takes the call pinned, since an async function would hold two copies of it.
pub async fn enforce<T>(
    timeout: Option<Duration>,
    call: impl Future<Output = Result<T, Status>> + Unpin,
) -> Result<T, Status> {
    let Some(timeout) = timeout else { return call.await };
    let advice = "the call's deadline passed; retry a write with the same key";
    let answer = tokio::time::timeout(timeout, call).await;
    answer.unwrap_or_else(|_| Err(DEADLINE_EXCEEDED.because(advice).into()))
}
