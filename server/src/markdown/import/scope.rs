//! Which files are posts, and what the folders above each one say about it.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, anyhow};
use walkdir::DirEntry;

use super::{
    Options,
    names::{MARKDOWN, has_extension, is_drafts, is_markdown, is_section, is_underscored},
    site::Site,
};
use crate::markdown::{
    document::{
        Place, draft,
        file_name::{FileName, language_after},
    },
    front_matter::block::{self, Syntax},
    generators::{self, Defaults, Folder, Pattern},
};

/// A file that may be a post.
pub struct Page {
    pub path: PathBuf,
    pub folder: Arc<Scope>,
}

pub enum Found {
    Page(Page),
    /// Not in a folder of the site's posts.
    Outside(Page),
    /// Not a post, and why not.
    Skipped(Page, &'static str),
    Unreadable(PathBuf, anyhow::Error),
}

/// What a folder and those above it mean for the files in it.
#[derive(Clone)]
pub struct Scope {
    pub site: Arc<Site>,
    defaults: Vec<Arc<Defaults>>,
    pub in_drafts: bool,
    /// The other files that are drafts for where they lie, each with the reason.
    drafts: Vec<(Pattern, String)>,
    /// What could not be read, and so might have made its files drafts.
    unreadable: Option<String>,
    bundle: Option<PathBuf>,
}

impl Scope {
    pub fn of(site: Site) -> Self {
        let excluded = site.settings.excluded.iter();
        let drafts = excluded.map(|(files, setting)| {
            (files.clone(), format!("the site's `{setting}` leaves it out"))
        });
        let drafts = drafts.collect();
        Self {
            site: Arc::new(site),
            in_drafts: false,
            defaults: Vec::new(),
            drafts,
            unreadable: None,
            bundle: None,
        }
    }

    /// A site that lies below a plain folder, as when a repository keeps one in `docs`.
    pub fn site_in(&self, folder: &Folder, options: &Options) -> Result<Option<Self>> {
        if self.site.is_configured || folder.path == self.site.root {
            return Ok(None);
        }
        let name =
            options.site_name.as_ref().map(|_| self.site.source(&self.site.within(&folder.path)));
        let inner = Site::rooted_at(folder, name, options)?.map(Self::of);
        Ok(inner.map(|inner| Self { in_drafts: self.in_drafts, ..inner }))
    }

    /// `imported` is the folder that the user named.
    pub fn enter(&self, mut folder: Folder, imported: &Path) -> Self {
        let (mut scope, site) = (self.clone(), &self.site);
        folder.within = site.within(&folder.path);
        let name = folder.path.file_name().unwrap_or_default();
        let is_among_posts = !folder.within.is_empty()
            && site.holds_posts(folder.within.rsplit_once('/').map_or("", |(above, _)| above));
        scope.in_drafts |= is_drafts(name);
        if is_underscored(&folder.path) && name != "_posts" && is_among_posts {
            let reason = format!("its folder {} starts with _", name.display());
            scope.drafts.push((Pattern::path(""), reason));
        }
        if let Err(error) = scope.read(&folder) {
            scope.unreadable.get_or_insert(format!("{error:#}"));
        }
        // The `index.md` of a site's top folders is a home page beside the posts.
        let is_top = match site.is_configured {
            true => !is_among_posts,
            false => imported.starts_with(&folder.path) || is_section(&folder.path),
        };
        if site.generator.has_bundles && !is_top && folder.find(&["index"], &MARKDOWN).is_some() {
            scope.bundle.get_or_insert(folder.path);
        }
        scope
    }

    /// Adds what the folder's own files say about those below it.
    fn read(&mut self, folder: &Folder) -> Result<()> {
        for name in folder.section_pages() {
            let origin = folder.join(name);
            let read = || draft::flagged(&block::split(&folder.text(name)?, Syntax::OPTIONAL)?.0);
            if let Some(reason) = read().context(origin.clone())? {
                self.drafts
                    .push((Pattern::translations_like(name), format!("{reason} in {origin}")));
            }
        }
        let defaults = (self.site.generator.folder_defaults)(folder, &self.site.settings)?;
        self.defaults.extend(defaults.into_iter().map(Arc::new));
        Ok(())
    }

    pub fn examine(self: &Arc<Self>, entry: DirEntry) -> Found {
        let is_file = entry.file_type().is_file();
        let page = Page { path: entry.into_path(), folder: self.clone() };
        let path = &page.path;
        let is_resource = |bundle| !page.is_named("index") || path.parent() != Some(bundle);
        let is_html_post = self.site.generator.has_html_posts && has_extension(path, &["html"]);

        if !self.site.holds_posts(&self.site.within(path)) {
            Found::Outside(page)
        } else if !is_file || !is_markdown(path) && !is_html_post {
            Found::Skipped(page, "it is not a Markdown file")
        } else if let Some(cause) = &self.unreadable {
            Found::Unreadable(page.path, anyhow!("it may be a draft: first correct {cause}"))
        } else if page.is_named("_index") {
            Found::Skipped(page, "it describes a section")
        } else if self.bundle.as_deref().is_some_and(is_resource) {
            Found::Skipped(page, "it is a resource of a page bundle")
        } else {
            Found::Page(page)
        }
    }
}

impl Page {
    /// Whether its name is `base` or a translation of it, whatever its extension.
    pub fn is_named(&self, base: &str) -> bool {
        language_after(base, &self.path.file_stem().unwrap_or_default().to_string_lossy()).is_some()
    }

    pub fn is_markdown(&self) -> bool {
        is_markdown(&self.path)
    }

    pub fn source(&self) -> String {
        self.folder.site.source(&self.folder.site.within(&self.path))
    }

    /// `within` is its path from the root of its site.
    pub fn place<'a>(&'a self, within: &'a str) -> Place<'a> {
        let Scope { site, defaults, drafts, .. } = &*self.folder;
        let defaults = site.settings.defaults.iter().chain(defaults.iter().map(Arc::as_ref));
        let draft = drafts.iter().find(|(files, _)| files.covers(within));
        let underscored = is_underscored(&self.path).then(|| "its name starts with _".into());
        let is_in_posts = self.path.iter().any(|name| name == "_posts");
        Place {
            generator: if is_in_posts && !site.is_configured {
                &generators::UNKNOWN
            } else {
                site.generator
            },
            settings: &site.settings,
            name: FileName::of(&self.path),
            path: within,
            source: site.source(within),
            defaults: defaults.filter(|defaults| defaults.scope.covers(within)).collect(),
            in_drafts: self.folder.in_drafts,
            draft_reason: draft.map(|(_, reason)| reason.clone()).or(underscored),
        }
    }
}
