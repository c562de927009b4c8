//! Which files of a folder are posts.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, ensure};
use walkdir::{DirEntry, WalkDir};

use super::{
    document::{Document, Place},
    draft,
    file_name::{FileName, language_after},
    front_matter::{self, Missing},
    site::{self, Site},
};

/// More than any post's content and front matter together.
const MAX_FILE_BYTES: u64 = 4 << 20;

const MARKDOWN: [&str; 6] = ["md", "markdown", "mdown", "mkd", "mkdn", "mkdown"];
/// What else a site's posts may be written in. Passing over these in silence would lose posts.
const OTHER_MARKUP: [&str; 7] = ["html", "mdx", "adoc", "org", "rst", "textile", "rmd"];
const SITE_CONFIGS: [&str; 7] = [
    "_config.yml",
    "_config.yaml",
    "config.toml",
    "config.yaml",
    "hugo.toml",
    "hugo.yaml",
    "zola.toml",
];

/// A post's file. An import holds one for every post, so it keeps nothing of the content.
#[derive(Clone, Debug)]
pub struct PostFile {
    pub path: PathBuf,
    pub slug: String,
    in_drafts: bool,
}

#[derive(Debug)]
pub enum Found {
    Post(PostFile),
    /// Not a post, and why not.
    Skipped(PathBuf, &'static str),
    Unreadable(PathBuf, anyhow::Error),
}

impl PostFile {
    pub fn read(&self, site: &Site) -> Result<Document> {
        let place = Place {
            name: FileName::of(&self.path),
            source: site.source(&self.path),
            in_drafts: self.in_drafts,
        };
        Document::parse(&read_text(&self.path)?, place)
    }
}

/// What a folder and those above it mean for the files in it.
#[derive(Clone, Default)]
struct Folder {
    is_draft: bool,
    /// An `_index.md` that could not be read, and so might be a draft's.
    unreadable_index: Option<PathBuf>,
    bundle: Option<PathBuf>,
}

/// Walks the site's imported folder in the order of its names.
pub fn scan(site: &Site, mut found: impl FnMut(Found)) {
    let above: Vec<_> =
        site.dir.ancestors().skip(1).take_while(|dir| dir.starts_with(&site.root)).collect();
    // Indexed by depth: the folder of an entry at depth `n` is `folders[n]`.
    let mut folders =
        vec![above.iter().rfold(Folder::default(), |outer, dir| outer.enter(site, dir))];
    let whole_site = SITE_CONFIGS.iter().any(|config| site.dir.join(config).exists())
        && ["content", "_posts"].iter().any(|section| site.dir.join(section).exists());

    let walk = WalkDir::new(&site.dir).follow_links(true).sort_by_file_name().into_iter();
    let mut walk = walk.filter_entry(|entry| entry.depth() == 0 || !is_hidden(entry.path()));
    while let Some(entry) = walk.next() {
        let entry = match entry {
            Ok(entry) => entry,
            // An editor's lock file is a hidden link that leads nowhere.
            Err(error) if error.depth() > 0 && error.path().is_some_and(is_hidden) => continue,
            Err(error) => {
                let path = error.path().unwrap_or(&site.dir).to_owned();
                let cause = error.into_io_error().map_or(anyhow!("its links loop"), Into::into);
                found(Found::Unreadable(path, cause));
                continue;
            }
        };
        let (path, is_dir) = (entry.path(), entry.file_type().is_dir());
        if !is_dir && !has_extension(path, &MARKDOWN) && !has_extension(path, &OTHER_MARKUP) {
            continue;
        }
        folders.truncate(entry.depth() + 1);
        let folder = &folders[entry.depth()];
        if whole_site && entry.depth() == 1 && !holds_posts(path) {
            found(Found::Skipped(path.to_owned(), "it is not among the site's posts"));
            if is_dir {
                walk.skip_current_dir();
            }
        } else if is_dir {
            folders.push(folder.enter(site, path));
        } else {
            found(folder.examine(site, entry));
        }
    }
}

impl Folder {
    fn enter(&self, site: &Site, dir: &Path) -> Self {
        let mut folder = self.clone();
        let page = |stem| {
            let mut pages =
                MARKDOWN.iter().map(|extension| dir.join(stem).with_extension(extension));
            pages.find(|page| page.is_file())
        };
        if let Some(index) = page("_index") {
            match is_draft_section(&index) {
                Ok(is_draft) => folder.is_draft |= is_draft,
                Err(_) => folder.unreadable_index = Some(index),
            }
        }
        // The `index.md` of the imported folder or of a section is a home page beside the posts.
        if !site.dir.starts_with(dir) && !site::is_section(dir) && page("index").is_some() {
            folder.bundle.get_or_insert_with(|| dir.to_owned());
        }
        folder
    }

    fn examine(&self, site: &Site, entry: DirEntry) -> Found {
        let is_file = entry.file_type().is_file();
        let path = entry.into_path();
        let stem = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        let is_named = |base| language_after(base, &stem).is_some();

        if !is_file || !has_extension(&path, &MARKDOWN) {
            return Found::Skipped(path, "it is not a Markdown file");
        }
        if is_named("_index") {
            return match is_draft_section(&path) {
                Ok(_) => Found::Skipped(path, "it describes a section"),
                Err(error) => Found::Unreadable(path, error),
            };
        }
        let is_resource = |bundle| !is_named("index") || path.parent() != Some(bundle);
        if self.bundle.as_deref().is_some_and(is_resource) {
            return Found::Skipped(path, "it is a resource of a page bundle");
        }
        if let Some(index) = &self.unreadable_index {
            let index = site.show(index);
            return Found::Unreadable(path, anyhow!("it may be a draft: mend {index} first"));
        }
        let in_drafts = self.is_draft || site.is_in_drafts(&path);
        let file = PostFile { path, slug: String::new(), in_drafts };
        match file.read(site) {
            Ok(document) => Found::Post(PostFile { slug: document.post.slug, ..file }),
            Err(error) if error.is::<Missing>() && is_named("readme") => {
                Found::Skipped(file.path, "it describes the folder")
            }
            Err(error) => Found::Unreadable(file.path, error),
        }
    }
}

fn is_draft_section(index: &Path) -> Result<bool> {
    match front_matter::split(&read_text(index)?) {
        Ok((front, _)) => draft::is_flagged(&front),
        Err(error) if error.is::<Missing>() => Ok(false),
        Err(error) => Err(error),
    }
}

fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "it is too large: a post may have 1 MiB");
    String::from_utf8(bytes).context("it is not UTF-8: save it as that")
}

/// Jekyll also reads `CATEGORY/_posts`.
fn holds_posts(path: &Path) -> bool {
    site::is_section(path) || ["_posts", "_drafts"].iter().any(|name| path.join(name).is_dir())
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension()
        .is_some_and(|own| extensions.iter().any(|known| own.eq_ignore_ascii_case(known)))
}
