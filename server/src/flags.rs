//! Parsers of flag values that several commands share.

use std::time::Duration;

/// Parses a duration such as `500ms`, `30s` or `7d`.
pub fn duration(text: &str) -> anyhow::Result<Duration> {
    let duration = humantime::parse_duration(text)?;
    anyhow::ensure!(
        !duration.is_zero() && duration <= Duration::from_secs(100 * 365 * 24 * 3600),
        "it must be more than zero and at most 100 years"
    );
    Ok(duration)
}
