//! What a site's configuration says about its posts.

use anyhow::{Context, Result};
use chrono_tz::Tz;
use regex_lite::Regex;
use serde_json::Value;

use crate::markdown::front_matter::{Fields, FrontMatter, items};

#[derive(Debug, Default)]
pub struct Settings {
    /// What tells the site from another in a folder of the same name, such as its web address.
    pub identity: Option<String>,
    /// The folder that the generator reads, for rules that count folders from there.
    pub base: String,
    /// The folders that hold posts.
    pub post_folders: Vec<Pattern>,
    /// What is no post although it lies in one of those folders, such as templates.
    pub not_posts: Vec<Pattern>,
    /// The posts that the configuration leaves out, each with the setting that does so.
    pub excluded: Vec<(Pattern, String)>,
    /// Fields for the files that do not set them. Later ones win.
    pub defaults: Vec<Defaults>,
    /// The time zone of a date that names none.
    pub zone: Tz,
    /// Fields that hold a post's date, and come before the generator's.
    pub dates: Vec<String>,
    /// Tags that put a post behind a password.
    pub private_tags: Vec<String>,
}

/// Fields that files inherit from a folder or from the configuration.
#[derive(Debug)]
pub struct Defaults {
    /// The files that inherit them.
    pub scope: Pattern,
    pub fields: Fields,
    /// Whether its tags join those of the file, instead of giving way to them.
    pub adds_tags: bool,
    /// Where they were written, for messages.
    pub origin: String,
}

/// A set of files and folders, by their paths from the root of the site.
#[derive(Clone, Debug)]
pub enum Pattern {
    /// One path. The empty one is the root.
    Path(String),
    /// `*` stays within a name, and `**` crosses folders.
    Glob(String),
    Regex(Regex),
    /// The files that match the first pattern, but none of the others.
    Except(Box<Pattern>, Vec<Pattern>),
}

impl Pattern {
    pub fn path(path: &str) -> Self {
        Self::Path(normalize(path))
    }

    /// A glob that is relative to `folder`.
    pub fn glob(folder: &str, glob: &str) -> Self {
        Self::Glob(normalize(&format!("{}/{glob}", escape(folder))))
    }

    /// The files in the language of a name such as `_index.de.md`. Without one, all files.
    pub fn translations_like(name: &str) -> Self {
        match name.split('.').collect::<Vec<_>>()[..] {
            [_, code, _] => Self::glob("", &format!("**/*.{}.*", escape(code))),
            _ => Self::path(""),
        }
    }

    /// Whether the pattern matches `path`, or a folder above it.
    pub fn covers(&self, path: &str) -> bool {
        let mut paths = path.match_indices('/').map(|(end, _)| &path[..end]).chain([path]);
        match self {
            Self::Path(own) => own.is_empty() || paths.any(|path| path == own),
            Self::Glob(glob) => paths.any(|path| fast_glob::glob_match(glob, path)),
            Self::Regex(regex) => regex.is_match(&format!("/{path}")),
            Self::Except(all, except) => {
                all.covers(path) && !except.iter().any(|pattern| pattern.covers(path))
            }
        }
    }
}

/// Writes a path as a glob that matches only itself.
fn escape(path: &str) -> String {
    let escaped = |character| "\\*?[]{}!".contains(character).then_some('\\');
    path.chars().flat_map(|character| escaped(character).into_iter().chain([character])).collect()
}

pub fn normalize(path: &str) -> String {
    path.split('/').filter(|name| !matches!(*name, "" | ".")).collect::<Vec<_>>().join("/")
}

/// A setting that is a string or a list of them.
pub fn strings(config: &FrontMatter, name: &str) -> Result<Vec<String>> {
    let values = config.get(name)?.map(items).unwrap_or_default();
    Ok(values.iter().filter_map(Value::as_str).map(str::to_owned).collect())
}

/// The tables of a setting that is a table or a list of them.
pub fn tables(config: &FrontMatter, name: &str) -> Result<Vec<FrontMatter>> {
    let values = config.get(name)?.map(items).unwrap_or_default();
    Ok(values.iter().filter_map(Value::as_object).cloned().map(FrontMatter).collect())
}

pub fn time_zone(config: &FrontMatter) -> Result<Tz> {
    let Some(name) = config.text("timezone")? else { return Ok(Tz::UTC) };
    let known =
        chrono_tz::TZ_VARIANTS.into_iter().find(|zone| zone.name().eq_ignore_ascii_case(&name));
    known.with_context(|| format!("the site's `timezone` is {name:?}: write one like Europe/Paris"))
}
