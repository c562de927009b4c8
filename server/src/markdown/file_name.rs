//! From a file's name to a slug, a date and a title, and from a slug to a safe name.

use std::path::Path;

use anyhow::{Context, Result};
use chrono::{DateTime, Utc};
use sha2::{Digest, Sha256};
use unicode_normalization::UnicodeNormalization;

use super::date;

/// File systems allow 255 bytes, but Windows allows little more than that for the whole path.
const MAX_STEM_BYTES: usize = 120;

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

    /// The date that the name starts with, if it starts like one.
    pub fn date(&self) -> Result<Option<DateTime<Utc>>> {
        let mut parts = self.0.split('-').map(|part| part.bytes().take_while(u8::is_ascii_digit));
        let digits = [(); 3].map(|()| parts.next().map_or(0, Iterator::count));
        if !matches!(digits, [4, 1..=2, 1..=2]) {
            return Ok(None);
        }
        let (date, _) = self.split_date().context(
            "its name starts with a date that does not exist: mend that, or add a `date` inside",
        )?;
        Ok(Some(date))
    }

    /// The title of a post that has none, as Jekyll makes one from the name.
    pub fn title(&self) -> String {
        let rest = self.split_date().map_or(self.0.as_str(), |(_, rest)| rest);
        let words = rest.split(['-', '_', ' ']).filter_map(|word| {
            let mut letters = word.chars();
            Some(letters.next()?.to_uppercase().chain(letters).collect::<String>())
        });
        let title = words.collect::<Vec<_>>().join(" ");
        if title.is_empty() { self.0.clone() } else { title }
    }

    /// The longest date that a separator follows, since Zola allows a time and a zone there too.
    fn split_date(&self) -> Option<(DateTime<Utc>, &str)> {
        let ends = self.0.match_indices(['-', '_', ' ', '.']).map(|(end, _)| end);
        ends.chain([self.0.len()])
            .rev()
            .find_map(|end| Some((date::parse(&self.0[..end])?, &self.0[end..])))
    }
}

/// If `stem` is `base` or a translation of it such as `index.fr`, what follows `base`.
pub fn language_after<'a>(base: &str, stem: &'a str) -> Option<&'a str> {
    let (start, rest) = stem.split_at_checked(base.len())?;
    (start.eq_ignore_ascii_case(base) && (rest.is_empty() || rest.starts_with('.'))).then_some(rest)
}

/// The name of a slug's file in an export: one path component, valid on every system, and unlike
/// that of any other slug even where case and Unicode forms are not told apart.
///
/// A slug that is all that as it stands is its own name. Any other is cut down to its letters and
/// digits and gets `~` and its hash, so no list of the names in use is needed.
pub fn for_slug(slug: &str) -> String {
    if is_plain(slug) {
        return format!("{slug}.md");
    }
    let lower = slug.to_lowercase();
    let words =
        lower.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty());
    let readable = words.collect::<Vec<_>>().join("-");
    let readable = &readable[..readable.floor_char_boundary(MAX_STEM_BYTES)];
    format!("{readable}~{}.md", hex::encode(&Sha256::digest(slug)[..12]))
}

fn is_plain(slug: &str) -> bool {
    // An import gives `index` a meaning, and Windows takes the others for devices.
    let reserved = matches!(
        slug.split('.').next().unwrap_or_default().as_bytes(),
        b"index"
            | b"con"
            | b"prn"
            | b"aux"
            | b"nul"
            | [b'c', b'o', b'm', b'0'..=b'9']
            | [b'l', b'p', b't', b'0'..=b'9']
    );
    !reserved
        && slug.len() <= MAX_STEM_BYTES
        && slug.starts_with(|first: char| first.is_ascii_alphanumeric())
        && slug.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'_' | b'.'))
}
