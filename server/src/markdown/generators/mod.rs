//! The rules of each static site generator, one file each.
//!
//! A [`Generator`] is what holds for all of its sites, and [`Settings`] are what one site's
//! configuration adds. To support another generator, describe it in a file and list it in [`ALL`].

mod astro;
mod eleventy;
mod folder;
mod hexo;
mod hugo;
mod jekyll;
mod script;
mod settings;
mod zola;

use anyhow::Result;

pub use self::{
    folder::{Folder, read_text},
    settings::{Defaults, Pattern, Settings},
};
use super::front_matter::block::Syntax;

/// In the order of detection. Hexo's configuration is named like Jekyll's, and Zola's like Hugo's.
const ALL: [&Generator; 6] =
    [&astro::ASTRO, &eleventy::ELEVENTY, &hexo::HEXO, &jekyll::JEKYLL, &zola::ZOLA, &hugo::HUGO];

#[derive(Debug)]
pub struct Generator {
    /// Reads the settings of a site, if the folder is the root of one of this generator's.
    pub detect: fn(&Folder) -> Result<Option<Settings>>,
    /// The fields that a folder of the site gives to the files below it.
    pub folder_defaults: fn(&Folder, &Settings) -> Result<Vec<Defaults>>,
    pub syntax: Syntax,
    /// The fields that hold a post's date, in order. They come before a date in its name.
    pub dates: &'static [&'static str],
    /// The fields that stand in for a date that is nowhere else.
    pub last_resort_dates: &'static [&'static str],
    /// Whether a YAML timestamp without an offset is UTC, whatever the site's time zone.
    pub timestamps_are_utc: bool,
    /// Whether a file without a date is a page, such as "About", and not a post.
    pub needs_date: bool,
    /// Whether a file is listed only if its name starts with a date.
    pub needs_dated_name: bool,
    /// Whether `tags: green tea` is two tags.
    pub splits_tags_at_spaces: bool,
    /// Whether the other files in the folder of an `index.md` are parts of that page.
    pub has_bundles: bool,
    /// Whether a post may be written in HTML.
    pub has_html_posts: bool,
}

/// A folder of posts that belongs to no site.
pub const PLAIN: Generator = Generator {
    detect: |_| Ok(None),
    folder_defaults: hugo::cascades,
    syntax: Syntax::STRICT,
    dates: &[
        "publishDate",
        "pubDate",
        "pubDatetime",
        "publishedAt",
        "publishedOn",
        "publishedDate",
        "datePublished",
        "publishTime",
        "published",
        "date",
    ],
    last_resort_dates: &[],
    timestamps_are_utc: false,
    needs_date: false,
    needs_dated_name: false,
    splits_tags_at_spaces: true,
    has_bundles: true,
    has_html_posts: false,
};

/// A site whose rules are not known, such as a `_posts` folder without its configuration.
pub const UNKNOWN: Generator = Generator { needs_date: true, ..PLAIN };

/// What `onceward export` writes.
pub const EXPORT: Generator =
    Generator { dates: &["publishDate", "pubDate", "published", "date"], ..PLAIN };

/// What most generators have in common, for the others' descriptions to start from.
const SITE: Generator = Generator {
    folder_defaults: |_, _| Ok(Vec::new()),
    syntax: Syntax::OPTIONAL,
    dates: &["date"],
    splits_tags_at_spaces: false,
    has_bundles: false,
    ..UNKNOWN
};

/// The generator and the settings of the site whose root is `folder`, if it is one.
pub fn detect(folder: &Folder) -> Result<Option<(&'static Generator, Settings)>> {
    for generator in ALL {
        if let Some(settings) = (generator.detect)(folder)? {
            return Ok(Some((generator, settings)));
        }
    }
    Ok(None)
}
