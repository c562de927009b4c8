//! A post's file, once it has been read.

use std::{num::NonZero, panic, thread};

use anyhow::{Result, anyhow, ensure};
use onceward_api::v1::Post;

use super::{scope::Page, site::Site};
use crate::{
    blog::{fields, slug},
    markdown::{
        document::{
            Document,
            file_name::language_after,
            images,
            record::{self, Record},
        },
        front_matter::block::Missing,
        generators::read_text,
    },
};

/// An import holds one of these for every post, so the content is left on disk until it is sent.
pub struct PostFile {
    pub page: Page,
    pub document: Document,
    pub digest: String,
    pub images: Vec<String>,
    /// The slug that the file asks for, if it had to take another.
    pub shared_slug: Option<String>,
}

pub enum Read {
    Post(Box<PostFile>),
    /// Not a post, and why not.
    Skipped(Page, &'static str),
    Failed(Page, anyhow::Error),
}

/// Reads the pages on every core, and keeps their order.
pub fn read_all(mut pages: Vec<Page>) -> Vec<Read> {
    let share = pages.len().div_ceil(thread::available_parallelism().map_or(1, NonZero::get));
    thread::scope(|scope| {
        let mut readers = Vec::new();
        while !pages.is_empty() {
            let pages: Vec<_> = pages.drain(..share.min(pages.len())).collect();
            readers.push(scope.spawn(|| pages.into_iter().map(read).collect::<Vec<_>>()));
        }
        let join = |reader: thread::ScopedJoinHandle<_>| {
            reader.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
        };
        readers.into_iter().flat_map(join).collect()
    })
}

fn read(page: Page) -> Read {
    let parse = || {
        let within = page.folder.site.within(&page.path);
        let text = read_text(&page.path)?;
        let mut document = Document::parse(&text, page.place(&within))?;
        // HTML without front matter is an attachment, whatever date its folder has.
        ensure!(page.is_markdown() || document.body.bytes() < text.len(), Missing);
        // The server's own check, so that a dry run fails the files that a real one would.
        fields::check(&mut document.post).map_err(|status| anyhow!("{}", status.message()))?;
        anyhow::Ok(document)
    };
    let is_page = |document: &Document| !document.owned.publish_time && !document.post.published;
    match parse() {
        Err(error) if error.is::<Missing>() && page.is_named("readme") => {
            Read::Skipped(page, "it describes the folder")
        }
        Err(error) if error.is::<Missing>() && !page.is_markdown() => {
            Read::Skipped(page, "it is HTML without front matter")
        }
        Err(error) => Read::Failed(page, error),
        Ok(document) if is_page(&document) && page.is_named("readme") => {
            Read::Skipped(page, "it describes the folder")
        }
        Ok(document) if is_page(&document) && !page.is_markdown() => {
            Read::Skipped(page, "it is HTML without a date")
        }
        Ok(mut document) => {
            let digest = record::digest(&document.post, document.owned);
            let images = images::local(&document.post);
            document.post.content = String::new();
            Read::Post(Box::new(PostFile { page, document, digest, images, shared_slug: None }))
        }
    }
}

impl PostFile {
    pub fn post(&self) -> &Post {
        &self.document.post
    }

    pub fn site(&self) -> &Site {
        &self.page.folder.site
    }

    pub fn is_export(&self) -> bool {
        self.document.exported_version.is_some()
    }

    pub fn version(&self) -> String {
        record::version(&self.digest, &self.post().slug)
    }

    /// The post with its content.
    pub fn load(&self) -> Result<Post> {
        let content = self.document.body.content(&read_text(&self.page.path)?);
        let post = Post { content, ..self.post().clone() };
        ensure!(
            record::digest(&post, self.document.owned) == self.digest,
            "it changed during the import: run that again"
        );
        Ok(post)
    }

    /// What to keep with the post once it says what this file does, given what is kept now.
    pub fn record(&self, kept: &Record) -> Record {
        if self.is_export() {
            return Record { export: self.version(), ..kept.clone() };
        }
        Record {
            digest: self.digest.clone(),
            slug: self.post().slug.clone(),
            shared_slug: self.shared_slug.clone().unwrap_or_default(),
            site: self.site().id.clone(),
            export: String::new(),
        }
    }

    /// Whether a record was written from the file as it is now.
    pub fn is_recorded_in(&self, record: &Record) -> bool {
        match self.is_export() {
            true => record.export == self.version(),
            false => record.digest == self.digest && record.slug == self.post().slug,
        }
    }

    /// The slug for a file that cannot have its own: its path, as in `de-tea`.
    pub fn path_slug(&self) -> String {
        let within = self.site().within(&self.page.path.with_extension(""));
        let is_shared = |name: &&str| ["src", "source", "content", "_posts"].contains(name);
        let names = within.split('/').skip_while(is_shared);
        let names = names.map(|name| language_after("index", name).unwrap_or(name));
        slug::from_title(&names.collect::<Vec<_>>().join(" "))
    }
}
