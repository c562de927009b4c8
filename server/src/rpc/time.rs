//! Times between protobuf and PostgreSQL, which keeps microseconds.

use std::{sync::Mutex, time::SystemTime};

use chrono::{DateTime, Datelike, SubsecRound, Utc};
use onceward_idempotency::Clock;
use onceward_support::lock;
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

pub fn from_system(time: SystemTime) -> Time {
    Time::from(time).trunc_subsecs(6)
}

pub fn now(clock: &Clock) -> Timestamp {
    encode(from_system(clock.now()))
}

/// A UUIDv7 of `time` that sorts after the last one. Unlike `Uuid::now_v7`, it follows a clock that
/// is set back by more than a second, so a wrong time does not outlast the wrong clock.
pub fn new_id(time: Time) -> Uuid {
    static LAST: Mutex<i64> = Mutex::new(0);
    let (wanted, mut last) = (time.timestamp_micros(), lock(&LAST));
    *last = if (wanted..wanted + 1_000_000).contains(&last) { *last + 1 } else { wanted };
    let (milliseconds, microseconds) = (*last as u64 / 1000, *last as u64 % 1000);
    drop(last);
    let (_, variant_and_random) = Uuid::new_v4().as_u64_pair();
    Uuid::from_u64_pair(milliseconds << 16 | 0x7000 | microseconds, variant_and_random)
}

/// The millisecond in which a UUIDv7 was made.
pub fn of_id(id: Uuid) -> Time {
    let (seconds, nanos) = id.get_timestamp().map(|time| time.to_unix()).unwrap_or_default();
    DateTime::from_timestamp(seconds as i64, nanos).unwrap_or_default().trunc_subsecs(3)
}
