//! A folder's names, and the configuration files among them.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};

use crate::markdown::front_matter::{Fields, FrontMatter, parse_json, parse_toml, yaml};

/// More than any post's content and front matter together.
const MAX_FILE_BYTES: u64 = 4 << 20;

/// A folder, listed once, so that looking for a dozen names in it takes no system calls.
pub struct Folder {
    pub path: PathBuf,
    /// Its path from the root of its site, with `/` between the names. Empty for the root.
    pub within: String,
    names: BTreeSet<String>,
}

impl Folder {
    /// A folder that cannot be listed has no names.
    pub fn list(path: &Path) -> Self {
        let entries = fs::read_dir(path).into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok()).collect();
        Self { path: path.to_owned(), within: String::new(), names }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.names.iter().map(String::as_str)
    }

    pub fn has(&self, name: &str) -> bool {
        self.names.contains(name)
    }

    /// The first name that is one of `stems`, a dot and one of `extensions`.
    pub fn find(&self, stems: &[&str], extensions: &[&str]) -> Option<String> {
        let named = |stem| extensions.iter().map(move |extension| format!("{stem}.{extension}"));
        stems.iter().flat_map(named).find(|name| self.has(name))
    }

    /// The pages that describe the folder as a section: `_index.md` and its translations.
    pub fn section_pages(&self) -> impl Iterator<Item = &str> {
        let names = self.names.range("_index.".to_owned().."_index/".to_owned());
        let is_page =
            |name: &&str| [".md", ".markdown", ".html"].iter().any(|end| name.ends_with(end));
        names.map(String::as_str).filter(is_page)
    }

    /// The path of one of its names from the root of the site.
    pub fn join(&self, name: &str) -> String {
        if self.within.is_empty() { name.to_owned() } else { format!("{}/{name}", self.within) }
    }

    /// The text of a file in or below the folder, which is empty if there is no such file.
    pub fn text(&self, name: &str) -> Result<String> {
        let path = self.path.join(name);
        match path.is_file() {
            true => read_text(&path).with_context(|| format!("cannot read {}", path.display())),
            false => Ok(String::new()),
        }
    }

    /// Reads a file of TOML, JSON or YAML, as its extension says.
    pub fn config(&self, name: &str) -> Result<FrontMatter> {
        let text = self.text(name)?;
        let text = text.trim_start_matches('\u{feff}');
        let fields = match name.rsplit('.').next() {
            _ if text.trim().is_empty() => Ok(Fields::new()),
            Some("toml") => parse_toml(text),
            Some("json") => parse_json(text),
            _ => yaml::parse(text, true, true),
        };
        let unreadable = || format!("cannot read {}", self.path.join(name).display());
        fields.map(FrontMatter).with_context(unreadable)
    }

    /// The folder's `package.json`, which is empty if it has none.
    pub fn package(&self) -> Result<FrontMatter> {
        if self.has("package.json") { self.config("package.json") } else { Ok(Default::default()) }
    }

    /// Whether `package.json` depends on a package.
    pub fn depends_on(&self, package: &str) -> bool {
        let manifest = self.package().unwrap_or_default().0;
        let lists = ["dependencies", "devDependencies"].map(|list| manifest.get(list));
        lists.into_iter().flatten().any(|list| list.get(package).is_some())
    }
}

pub fn read_text(path: &Path) -> Result<String> {
    let file = File::open(path)?;
    let mut bytes = Vec::with_capacity(file.metadata()?.len().min(MAX_FILE_BYTES) as usize + 1);
    file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "it is too large: a post may have 1 MiB");
    String::from_utf8(bytes).context("it is not UTF-8: save it as that")
}
