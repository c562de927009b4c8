//! Dates as people write them. Spellings that could mean two days, such as 01/02/2024, are refused.

use std::sync::LazyLock;

use chrono::{
    DateTime, Datelike, FixedOffset, NaiveDate, NaiveDateTime, NaiveTime, Offset, TimeDelta,
    Timelike, Utc,
    format::{Parsed, StrftimeItems},
};
use chrono_tz::Tz;
use prost_types::Timestamp;
use regex_lite::Regex;

/// `%B` reads short names of months too, `%d` one digit too, and a space any number of spaces.
const DAYS: [&str; 12] = [
    "%Y-%m-%d",
    "%Y/%m/%d",
    "%Y.%m.%d",
    "%Y年%m月%d日",
    "%B %d, %Y",
    "%B %d %Y",
    "%d %B %Y",
    "%d %B, %Y",
    "%d-%B-%Y",
    "%A, %d %B %Y",
    "%A, %B %d, %Y",
    "%A %B %d %Y",
];
const TIMES: [&str; 4] = ["%I:%M:%S %p", "%I:%M %p", "%H:%M:%S%.f", "%H:%M"];

/// Reads a day, then optionally a time, then optionally an offset, which takes the place of `zone`.
pub fn parse(text: &str, zone: Tz) -> Option<DateTime<Utc>> {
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
        return in_zone(day.into(), zone);
    }
    let rest = rest.strip_prefix(['T', 't', ' ', ','])?;
    let (time, rest) =
        TIMES.iter().find_map(|format| NaiveTime::parse_and_remainder(rest, format).ok())?;
    // A date that was pasted from Git's log has its year after the time too.
    match rest.trim().trim_start_matches(&format!("{} ", day.year())) {
        "" => in_zone(day.and_time(time), zone),
        rest => Some(day.and_time(time).and_local_timezone(offset(rest)?).single()?.to_utc()),
    }
}

/// The first day that a path or a web address holds: `2024/01/31`, `2024-01-31` or `20240131`.
pub fn in_path(path: &str, zone: Tz) -> Option<DateTime<Utc>> {
    static DAY: LazyLock<Regex> = LazyLock::new(|| {
        let day = r"((?:19|20)\d\d)(?:[-/_.](\d\d?)[-/_.](\d\d?)|(\d\d)(\d\d))";
        Regex::new(&format!(r"(?:^|[-/_ ]){day}(?:$|[-/_. ])")).expect("the pattern is valid")
    });
    DAY.captures_iter(path).find_map(|found| {
        let mut numbers = found.iter().skip(1).flatten().map(|digits| digits.as_str().parse().ok());
        let (year, month, day): (u32, _, _) =
            (numbers.next()??, numbers.next()??, numbers.next()??);
        in_zone(NaiveDate::from_ymd_opt(year as i32, month, day)?.into(), zone)
    })
}

/// Whether `text` is meant as a date, even one that [`parse`] refuses.
pub fn looks_like_one(text: &str) -> bool {
    static NUMBERS: LazyLock<Regex> = LazyLock::new(|| {
        let day = r"\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d";
        Regex::new(&format!(r"^(?:{day})(?:$|[ T]\d)")).expect("the pattern is valid")
    });
    NUMBERS.is_match(text) || parse(text, Tz::UTC).is_some()
}

fn in_zone(time: NaiveDateTime, zone: Tz) -> Option<DateTime<Utc>> {
    let at = |time: NaiveDateTime| time.and_local_timezone(zone).earliest();
    // A time that the clocks skipped is read as if they had not been put forward yet.
    Some(at(time).or_else(|| at(time + TimeDelta::hours(1)))?.to_utc())
}

fn offset(text: &str) -> Option<FixedOffset> {
    if matches!(text, "UTC" | "GMT") {
        return Some(Utc.fix());
    }
    let text = text.trim_start_matches("GMT").trim_start_matches("UTC");
    let mut parsed = Parsed::new();
    let name =
        chrono::format::parse_and_remainder(&mut parsed, text, StrftimeItems::new("%#z")).ok()?;
    // Go writes the zone's name after its offset. A name alone is refused: there are three CSTs.
    name.trim().chars().all(|letter| letter.is_ascii_uppercase()).then_some(())?;
    parsed.to_fixed_offset().ok()
}

/// The time as the server stores it: in microseconds, and without leap seconds.
pub fn timestamp(time: DateTime<Utc>) -> Timestamp {
    let micros = (time.nanosecond() / 1000).min(999_999);
    Timestamp { seconds: time.timestamp(), nanos: micros as i32 * 1000 }
}
