//! The site that an imported folder belongs to, which gives its posts their rules and their source.
//!
//! A source is the site's name and the file's path within the site, such as
//! `garden/content/posts/roses.md`. It survives moving or cloning the site, it is the same
//! whichever of the site's folders is imported, and it differs from site to site.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::{
    Options,
    names::{is_named, is_section},
};
use crate::markdown::{
    document::record,
    generators::{self, Folder, Generator, Pattern, Settings},
};

const SOURCES: [&str; 2] = ["src", "source"];
/// Folders that many sites have within them, but that may also be a site of their own.
const SUBFOLDERS: [&str; 7] = ["blog", "articles", "notes", "docs", "pages", "data", "site"];

#[derive(Debug)]
pub struct Site {
    /// Absolute, and with no links in its path.
    pub root: PathBuf,
    pub name: String,
    /// A hash of [`Settings::identity`]. Empty if there is none, or if the user named the site.
    pub id: String,
    pub generator: &'static Generator,
    pub settings: Settings,
    /// Whether a generator's configuration was found.
    pub is_configured: bool,
}

impl Site {
    /// The site that `dir` is part of. `dir` is absolute.
    pub fn around(dir: &Path, options: &Options) -> Result<Self> {
        let mut generator = &generators::PLAIN;
        for root in dir.ancestors() {
            let folder = Folder::list(root);
            if let Some(site) = Self::rooted_at(&folder, options.site_name.clone(), options)? {
                if site.may_have_posts_in(dir) {
                    return Ok(site);
                }
                // The user knows of posts where the site's configuration has none.
                generator = &generators::UNKNOWN;
                break;
            }
            if folder.has(".git") {
                break;
            }
        }
        let settings = Settings { post_folders: vec![Pattern::path("")], ..Settings::default() };
        let name = options.site_name.clone();
        let site = Self::new(guess_root(dir), generator, settings, name, options);
        Ok(Self { is_configured: false, ..site })
    }

    /// The site whose configuration is in `folder`. By default it has the folder's name.
    pub fn rooted_at(
        folder: &Folder,
        name: Option<String>,
        options: &Options,
    ) -> Result<Option<Self>> {
        let site =
            |(generator, settings)| Self::new(&folder.path, generator, settings, name, options);
        Ok(generators::detect(folder)?.map(site))
    }

    fn new(
        root: &Path,
        generator: &'static Generator,
        mut settings: Settings,
        name: Option<String>,
        options: &Options,
    ) -> Self {
        settings.dates.splice(..0, options.date_field.clone());
        let identity = settings.identity.as_deref().filter(|_| name.is_none());
        let address = identity.map(|identity| identity.rsplit("://").next().unwrap_or(identity));
        let id = address.map(|address| record::hash(&[address.trim_end_matches('/').as_bytes()]));
        let name =
            name.unwrap_or_else(|| root.file_name().unwrap_or_default().display().to_string());
        Self {
            root: root.to_owned(),
            name,
            id: id.unwrap_or_default(),
            generator,
            settings,
            is_configured: true,
        }
    }

    /// Whether `dir` is the root, or lies in or above a folder of posts.
    fn may_have_posts_in(&self, dir: &Path) -> bool {
        let within = self.within(dir);
        let is_above = |pattern: &Pattern| match pattern {
            Pattern::Path(path) => Path::new(path).starts_with(&within),
            _ => ["_posts", "_drafts"].iter().any(|name| dir.join(name).is_dir()),
        };
        within.is_empty()
            || self.holds_posts(&within)
            || self.settings.post_folders.iter().any(is_above)
    }

    /// Whether the generator looks for posts at a path in the site.
    pub fn holds_posts(&self, within: &str) -> bool {
        let any_covers =
            |patterns: &[Pattern]| patterns.iter().any(|pattern| pattern.covers(within));
        any_covers(&self.settings.post_folders) && !any_covers(&self.settings.not_posts)
    }

    /// A path from the site's root.
    pub fn within(&self, path: &Path) -> String {
        path.strip_prefix(&self.root).unwrap_or(path).display().to_string()
    }

    pub fn source(&self, within: &str) -> String {
        format!("{}/{within}", self.name)
    }

    /// Whether a post with this site's name may be this site's, given the id in its record.
    pub fn has_id(&self, id: &str) -> bool {
        id.is_empty() || self.id.is_empty() || id == self.id
    }

    /// Whether the file that `source` names is still there. `None` if it is another site's.
    pub fn has_file(&self, source: &str) -> Option<bool> {
        let within = source.strip_prefix(&self.name)?.strip_prefix('/')?;
        Some(self.root.join(within).try_exists().unwrap_or(true))
    }
}

/// The root of a site that has no configuration to mark it: the nearest folder above `dir` that
/// could have a name of its own.
fn guess_root(dir: &Path) -> &Path {
    let section = dir.ancestors().filter(|folder| is_section(folder)).last();
    let start = section.and_then(Path::parent).unwrap_or(dir);
    let is_project =
        |folder: &Path| [".git", "package.json"].iter().any(|name| folder.join(name).exists());
    let mut root = start;
    for folder in start.ancestors().take_while(|folder| !is_project(folder)) {
        let Some(parent) = folder.parent() else { break };
        let is_source = is_named(folder, &SOURCES);
        if !is_source && !is_named(folder, &SUBFOLDERS) {
            break;
        }
        if is_source || is_project(parent) {
            root = parent;
        }
    }
    root
}
