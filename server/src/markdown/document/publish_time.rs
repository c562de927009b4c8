//! Where a post's date is found.

use anyhow::{Result, bail};
use chrono::{DateTime, Datelike, NaiveDateTime, Utc};
use chrono_tz::Tz;

use super::{Place, draft};
use crate::markdown::{
    front_matter::{FrontMatter, date, flag, is_one_of, text},
    generators::PLAIN,
};

/// Fields that say when a post was written, which is its date if it has no other.
const CREATED: [&str; 7] =
    ["created", "createdAt", "createdDate", "dateCreated", "added", "postDate", "datetime"];

/// Fields that hold a post's address, which may have its date in it.
const ADDRESSES: [&str; 4] = ["path", "permalink", "url", "slug"];

/// Dates that say nothing of publication. A site's pages that are not posts have these too.
const UNRELATED: [&str; 10] = [
    "startDate",
    "endDate",
    "lastmod",
    "modified",
    "updated",
    "updatedAt",
    "updatedDate",
    "lastUpdated",
    "lastModifiedAt",
    "modDatetime",
];

/// Values of `date` with which Eleventy asks the file system or Git. A copy has other times there.
const FILE_TIMES: [&str; 4] = ["Created", "Last Modified", "git Created", "git Last Modified"];

/// Looks where the post's generator does, and then where others do.
pub fn take(front: &mut FrontMatter, place: &Place) -> Result<Option<DateTime<Utc>>> {
    let zone = place.settings.zone;
    if front.text("date").ok().flatten().is_some_and(|date| is_one_of(&date, &FILE_TIMES)) {
        front.remove("date");
    }
    // Hugo writes the year 1 for a date that is not set.
    if let Some(date) = take_field(front, place)?.filter(|date| date.year() > 1) {
        return Ok(Some(date));
    }
    if let Some(date) = place.name.date(zone)? {
        return Ok(Some(date));
    }
    let in_fields = |names: &[&str]| {
        let mut fields = names
            .iter()
            .flat_map(|name| front.page_fields().filter(move |(own, _)| is_one_of(own, &[name])));
        fields.find_map(|(_, value)| {
            date::parse(value.as_str()?, zone).filter(|date| date.year() > 1)
        })
    };
    let mut addresses = ADDRESSES.iter().filter_map(|name| front.text(name).ok()?);
    Ok(in_fields(PLAIN.dates)
        .or_else(|| addresses.find_map(|address| date::in_path(&address, zone)))
        .or_else(|| date::in_path(place.path, zone))
        .or_else(|| in_fields(&CREATED))
        .or_else(|| in_fields(place.generator.last_resort_dates)))
}

/// Takes the first of the site's and the generator's date fields that is set.
pub fn take_field(front: &mut FrontMatter, place: &Place) -> Result<Option<DateTime<Utc>>> {
    if front.get("published")?.and_then(flag).is_some() {
        front.remove("published");
    }
    let Place { settings, generator, .. } = place;
    for name in settings.dates.iter().map(String::as_str).chain(generator.dates.iter().copied()) {
        let is_utc = generator.timestamps_are_utc && front.text(name)?.is_some_and(is_timestamp);
        let date = front.date(name, if is_utc { Tz::UTC } else { settings.zone })?;
        front.remove(name);
        if date.is_some() {
            return Ok(date);
        }
    }
    Ok(None)
}

/// For a file in which no date was found: the reason to hold it back, or `None` to date it now.
pub fn check_undated(front: &FrontMatter, place: &Place) -> Result<Option<String>> {
    let is_site = place.generator.needs_date;
    for (name, value) in front.page_fields() {
        let is_other_date = draft::is_expiry(name) || is_site && is_one_of(name, &UNRELATED);
        let Ok(value) = text(name, value) else { continue };
        let is_named_as_date = is_one_of(name, PLAIN.dates) || is_one_of(name, &CREATED);
        if !is_other_date
            && (date::looks_like_one(&value)
                || is_named_as_date && value.contains(char::is_numeric))
        {
            bail!(
                "it has no `date`, but `{name}` is {value:?}: rename that field, or pass \
                 --date-field {name}"
            );
        }
    }
    Ok(is_site.then(|| "it has no date, so it may be a page and not a post".into()))
}

/// Whether YAML reads the text as a time, and not as a day or a string.
fn is_timestamp(text: String) -> bool {
    NaiveDateTime::parse_from_str(&text.replace('T', " "), "%Y-%m-%d %H:%M:%S%.f").is_ok()
}
