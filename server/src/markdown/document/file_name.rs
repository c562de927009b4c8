//! From a file's name to a slug, a date and a title.

use std::path::Path;

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use chrono_tz::Tz;
use unicode_normalization::UnicodeNormalization;

use crate::markdown::front_matter::date;

/// A file's name without its extension or, for a page bundle's `index.md`, its folder's name.
pub struct FileName(String);

impl FileName {
    pub fn of(path: &Path) -> Self {
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let folder = path.parent().and_then(Path::file_name);
        let name = match (language_after("index", &stem), folder) {
            (Some(language), Some(folder)) => format!("{}{language}", folder.to_string_lossy()),
            _ => stem.into_owned(),
        };
        // macOS may store an é as two code points, and the slug must not depend on that.
        Self(name.nfc().collect())
    }

    pub fn slug(&self) -> String {
        self.0.to_lowercase().split_whitespace().collect::<Vec<_>>().join("-")
    }

    /// Whether the name is a day, a hyphen and more, as Jekyll requires.
    pub fn starts_with_date(&self) -> bool {
        let parts: Vec<_> = self.0.splitn(4, '-').collect();
        self.starts_like_date() && parts.len() == 4 && parts[2].len() <= 2
    }

    fn starts_like_date(&self) -> bool {
        let mut parts = self.0.split('-').map(|part| part.bytes().take_while(u8::is_ascii_digit));
        let digits = [(); 3].map(|()| parts.next().map_or(0, Iterator::count));
        matches!(digits, [4, 1..=2, 1..=2])
    }

    /// The date that the name starts with, if it starts like one.
    pub fn date(&self, zone: Tz) -> Result<Option<DateTime<Utc>>> {
        if !self.starts_like_date() {
            return Ok(None);
        }
        let (date, _) = self.split_date(zone).context(
            "its name starts with a date that does not exist: correct that, or add a `date` inside",
        )?;
        Ok(Some(date))
    }

    /// The title of a post that has none, as Jekyll makes one from the name.
    pub fn title(&self) -> String {
        let rest = self.split_date(Tz::UTC).map_or(self.0.as_str(), |(_, rest)| rest);
        let words = rest.split(['-', '_', ' ']).filter_map(|word| {
            let mut letters = word.chars();
            Some(letters.next()?.to_uppercase().chain(letters).collect::<String>())
        });
        let title = words.collect::<Vec<_>>().join(" ");
        if title.is_empty() { self.0.clone() } else { title }
    }

    /// The longest date that a separator follows, since Zola allows a time and a zone there too.
    fn split_date(&self, zone: Tz) -> Option<(DateTime<Utc>, &str)> {
        let ends = self.0.match_indices(['-', '_', ' ', '.']).map(|(end, _)| end);
        ends.chain([self.0.len()])
            .rev()
            .find_map(|end| Some((date::parse(&self.0[..end], zone)?, &self.0[end..])))
    }
}

/// If `stem` is `base` or a translation of it such as `index.fr`, what follows `base`.
pub fn language_after<'a>(base: &str, stem: &'a str) -> Option<&'a str> {
    let (start, rest) = stem.split_at_checked(base.len())?;
    (start.eq_ignore_ascii_case(base) && (rest.is_empty() || rest.starts_with('.'))).then_some(rest)
}
