//! Brings a folder's posts to a server.
//!
//! The folder is read twice: once for its slugs, so that files which collide all fail before any of
//! them is sent, and once to send. In between, only paths and slugs are held.

mod sync;

use std::{fmt, path::Path, sync::Arc};

use anyhow::{Result, ensure};
use futures_util::{StreamExt, stream};
use indicatif::{ProgressBar, ProgressStyle};
use onceward_client::Client;
use tokio::task::{spawn, spawn_blocking};

use self::sync::{Change, Importer};
use super::{
    scan::{Found, PostFile, scan},
    site::Site,
};

/// How many files are in flight, and so in memory.
const CONCURRENCY: usize = 32;

/// How many of the other files that have a slug are named in each one's error.
const COLLISIONS_NAMED: usize = 3;

#[derive(Debug, Default)]
pub struct Options {
    /// Only find out what would change.
    pub dry_run: bool,
    /// Replace posts from other sources.
    pub overwrite: bool,
    /// The site's name in each post's source, instead of its folder's.
    pub site_name: Option<String>,
}

/// How an import ended.
#[derive(Debug, Default)]
pub struct Report {
    pub created: usize,
    pub updated: usize,
    pub unchanged: usize,
    pub failed: usize,
    /// What ended it early: a fault, such as a bad token, that every other file would meet too.
    pub stopped_by: Option<anyhow::Error>,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { created, updated, unchanged, failed, .. } = self;
        write!(f, "{created} created, {updated} updated, {unchanged} unchanged, {failed} failed")
    }
}

/// Imports the posts under `dir`. Progress, and each file that fails or is skipped, go to standard
/// error; so does each change that a dry run finds.
pub async fn run(client: Client, dir: &Path, mut options: Options) -> Result<Report> {
    let site = Site::around(dir, options.site_name.take())?;
    let importer = Arc::new(Importer { client, site, options });
    let (files, mut tally) = spawn_blocking({
        let mut tally = Tally::new(importer.clone());
        move || (tally.find_posts(), tally)
    })
    .await?;
    ensure!(files.len() + tally.report.failed > 0, "{} has no Markdown posts", dir.display());

    let style = ProgressStyle::with_template("Importing {wide_bar} {pos}/{len}, {eta} left")?;
    tally.progress = ProgressBar::new(files.len() as u64).with_style(style);
    let mut synced = stream::iter(files)
        .map(|file| {
            let importer = importer.clone();
            spawn(async move { (importer.sync(&file).await, file) })
        })
        .buffer_unordered(CONCURRENCY);
    while let Some((outcome, file)) = synced.next().await.transpose()? {
        tally.progress.inc(1);
        match outcome {
            Ok(change) => tally.count(&file.path, change),
            Err(error) if sync::stops_the_run(&error) => {
                tally.report.stopped_by = Some(error);
                break;
            }
            Err(error) => tally.fail(&file.path, format_args!("{error:#}")),
        }
    }
    tally.progress.finish_and_clear();
    Ok(tally.report)
}

struct Tally {
    importer: Arc<Importer>,
    progress: ProgressBar,
    report: Report,
}

impl Tally {
    fn new(importer: Arc<Importer>) -> Self {
        Self { importer, progress: ProgressBar::new_spinner(), report: Report::default() }
    }

    /// The files that can be read and have a slug to themselves.
    fn find_posts(&mut self) -> Vec<PostFile> {
        let importer = self.importer.clone();
        let site = &importer.site;
        let mut files = Vec::new();
        scan(site, |found| match found {
            Found::Post(file) => {
                files.push(file);
                self.progress.set_message(format!("Found {} posts", files.len()));
            }
            Found::Skipped(path, why) => self.say("skipped", &path, format_args!(": {why}")),
            Found::Unreadable(path, error) => self.fail(&path, format_args!("{error:#}")),
        });
        self.progress.finish_and_clear();

        files.sort_by(|a, b| a.slug.cmp(&b.slug));
        let mut alone = Vec::with_capacity(files.len());
        for group in files.chunk_by(|a, b| a.slug == b.slug) {
            alone.extend(group.iter().map(|_| group.len() == 1));
            for file in group.iter().filter(|_| group.len() > 1) {
                let others = group.iter().filter(|other| other.path != file.path);
                let others: Vec<_> =
                    others.take(COLLISIONS_NAMED).map(|other| site.show(&other.path)).collect();
                let (slug, others) = (&file.slug, others.join(", "));
                let why = format!("its slug {slug:?} is also that of {others}: give each a `slug`");
                self.fail(&file.path, why);
            }
        }
        files.into_iter().zip(alone).filter_map(|(file, alone)| alone.then_some(file)).collect()
    }

    fn count(&mut self, path: &Path, change: Change) {
        let (count, verb) = match change {
            Change::Created => (&mut self.report.created, Some("would create")),
            Change::Updated => (&mut self.report.updated, Some("would update")),
            Change::Unchanged => (&mut self.report.unchanged, None),
        };
        *count += 1;
        if let Some(verb) = verb.filter(|_| self.importer.options.dry_run) {
            self.say(verb, path, "");
        }
    }

    fn fail(&mut self, path: &Path, why: impl fmt::Display) {
        self.report.failed += 1;
        self.say("failed", path, format_args!(": {why}"));
    }

    fn say(&self, verb: &str, path: &Path, rest: impl fmt::Display) {
        // A file's name or text must not be able to drive the terminal.
        let line = format!("{verb} {}{rest}", self.importer.site.show(path));
        self.progress.suspend(|| eprintln!("{}", line.replace(char::is_control, " ")));
    }
}
