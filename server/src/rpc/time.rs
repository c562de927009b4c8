//! Times between protobuf and PostgreSQL, which keeps microseconds.

use chrono::{DateTime, Datelike, SubsecRound, Utc};
use prost_types::Timestamp;
use tonic::Status;
use uuid::Uuid;

use super::field::invalid;

pub type Time = DateTime<Utc>;

pub fn parse(field: &str, timestamp: Timestamp) -> Result<Time, Status> {
    let time = decode(timestamp).filter(|time| (1..=9999).contains(&time.year()));
    time.ok_or_else(|| invalid(field, "must be a valid time in the years 1 to 9999"))
}

pub fn decode(timestamp: Timestamp) -> Option<Time> {
    let nanos = u32::try_from(timestamp.nanos).ok().filter(|&nanos| nanos < 1_000_000_000)?;
    Some(DateTime::from_timestamp(timestamp.seconds, nanos)?.trunc_subsecs(6))
}

pub fn encode(time: Time) -> Timestamp {
    Timestamp { seconds: time.timestamp(), nanos: time.timestamp_subsec_nanos() as i32 }
}

/// The millisecond in which a UUIDv7 was made.
pub fn of_id(id: Uuid) -> Time {
    let (seconds, nanos) = id.get_timestamp().map(|time| time.to_unix()).unwrap_or_default();
    DateTime::from_timestamp(seconds as i64, nanos).unwrap_or_default().trunc_subsecs(3)
}
