//! Dates as people write them. Spellings that could mean two days, such as 01/02/2024, are refused.

use anyhow::{Context, Result};
use chrono::{
    DateTime, Datelike, FixedOffset, NaiveDate, NaiveTime, Offset, Timelike, Utc,
    format::{Parsed, StrftimeItems},
};
use prost_types::Timestamp;

use super::front_matter::FrontMatter;

/// `%B` reads short names of months too, `%d` one digit too, and a space any number of spaces.
const DAYS: [&str; 8] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%B %d, %Y",
    "%B %d %Y",
    "%d %B %Y",
    "%A, %d %B %Y",
    "%A, %B %d, %Y",
];
const TIMES: [&str; 4] = ["%I:%M:%S %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];

/// Reads a day, then optionally a time, then optionally a zone, which is UTC by default.
pub fn parse(text: &str) -> Option<DateTime<Utc>> {
    if let Ok(time) = DateTime::parse_from_rfc3339(text) {
        return Some(time.to_utc());
    }
    let (day, rest) = DAYS.iter().find_map(|format| {
        // `%Y` would take the 01 of 01/02/24 for a year.
        NaiveDate::parse_and_remainder(text.trim(), format)
            .ok()
            .filter(|(day, _)| (1000..=9999).contains(&day.year()))
    })?;
    if rest.is_empty() {
        return Some(day.and_time(NaiveTime::MIN).and_utc());
    }
    let rest = rest.strip_prefix(['T', 't', ' ', ','])?;
    let (time, rest) =
        TIMES.iter().find_map(|format| NaiveTime::parse_and_remainder(rest, format).ok())?;
    Some(day.and_time(time).and_local_timezone(zone(rest.trim())?).single()?.to_utc())
}

fn zone(text: &str) -> Option<FixedOffset> {
    if matches!(text, "" | "UTC" | "GMT") {
        return Some(Utc.fix());
    }
    let mut parsed = Parsed::new();
    let name =
        chrono::format::parse_and_remainder(&mut parsed, text, StrftimeItems::new("%#z")).ok()?;
    // Go writes the zone's name after its offset. A name alone is refused: there are three CSTs.
    name.trim().chars().all(|letter| letter.is_ascii_uppercase()).then_some(())?;
    parsed.to_fixed_offset().ok()
}

/// The date under a name in the front matter, if it has one.
pub fn field(front: &FrontMatter, name: &str) -> Result<Option<DateTime<Utc>>> {
    let read = |text: String| {
        parse(&text).with_context(|| {
            format!("`{name}` is {text:?}: write it like 2024-01-31 or 2024-01-31 09:30 +01:00")
        })
    };
    front.text(name)?.map(read).transpose()
}

/// The time as the server stores it: in microseconds, and without leap seconds.
pub fn timestamp(time: DateTime<Utc>) -> Timestamp {
    let micros = (time.nanosecond() / 1000).min(999_999);
    Timestamp { seconds: time.timestamp(), nanos: micros as i32 * 1000 }
}
