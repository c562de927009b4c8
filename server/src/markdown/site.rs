//! The site that an imported folder belongs to, which gives its posts their source.
//!
//! A source is the site's name and the file's path within the site, such as
//! `garden/content/posts/roses.md`. It survives moving or cloning the site, it is the same
//! whichever of the site's folders is imported, and it differs for another site's namesake.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

/// Folders that so many sites have that their names tell no site from another.
const SECTIONS: [&str; 4] = ["content", "posts", "post", "_posts"];
const DRAFTS: [&str; 4] = ["drafts", "draft", "_drafts", "_draft"];

#[derive(Debug)]
pub struct Site {
    /// The folder being imported, as the user named it.
    given: PathBuf,
    /// The same folder, absolute and with no links in its path.
    pub dir: PathBuf,
    /// The folder that holds the outermost section around `dir`, or else `dir` itself.
    pub root: PathBuf,
    name: String,
}

impl Site {
    /// By default a site is named after its root.
    pub fn around(given: &Path, name: Option<String>) -> Result<Self> {
        let dir =
            given.canonicalize().with_context(|| format!("cannot read {}", given.display()))?;
        ensure!(dir.is_dir(), "{} is not a folder: name the folder of posts", given.display());
        let section = dir.ancestors().filter(|folder| is_section(folder)).last();
        let root = section.and_then(Path::parent).unwrap_or(&dir).to_owned();
        let name =
            name.unwrap_or_else(|| root.file_name().unwrap_or_default().display().to_string());
        Ok(Self { given: given.to_owned(), dir, root, name })
    }

    pub fn source(&self, file: &Path) -> String {
        let within = file.strip_prefix(&self.root).unwrap_or(file);
        within.iter().fold(self.name.clone(), |source, part| format!("{source}/{}", part.display()))
    }

    /// Whether `source` is a file of this site that is no longer there.
    pub fn has_lost(&self, source: &str) -> bool {
        let within = source.strip_prefix(&self.name).and_then(|rest| rest.strip_prefix('/'));
        within.is_some_and(|within| matches!(self.root.join(within).try_exists(), Ok(false)))
    }

    /// Whether a folder above `file` is named for drafts, under either of the folder's paths.
    pub fn is_in_drafts(&self, file: &Path) -> bool {
        file.iter().chain(self.given.file_name()).any(|name| is_one_of(name, &DRAFTS))
    }

    /// A path as the user would write it.
    pub fn show(&self, file: &Path) -> String {
        match file.strip_prefix(&self.dir) {
            Ok(within) => self.given.join(within).display().to_string(),
            Err(_) => file.display().to_string(),
        }
    }
}

pub fn is_section(folder: &Path) -> bool {
    folder.file_name().is_some_and(|name| is_one_of(name, &SECTIONS) || is_one_of(name, &DRAFTS))
}

fn is_one_of(name: &OsStr, names: &[&str]) -> bool {
    names.iter().any(|known| name.eq_ignore_ascii_case(known))
}
