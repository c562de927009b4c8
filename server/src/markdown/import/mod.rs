//! Brings a folder's posts to a server.
//!
//! It reads every file, lists the server's posts, plans which post belongs to which file, and only
//! then writes. So files that collide fail before any of them is sent, and a file that has not
//! changed costs no call.

mod compare;
mod file;
mod matching;
mod names;
mod plan;
mod report;
mod scan;
mod scope;
mod site;
mod slugs;
mod stored;
mod sync;

use std::{collections::HashMap, path::Path, sync::Arc};

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, stream};
use indicatif::{ProgressBar, ProgressStyle};
use onceward_client::Client;
use tokio::spawn;

pub use self::report::Report;
use self::{
    file::{PostFile, Read},
    plan::Step,
    report::{Paths, Reporter},
    scope::{Found, Page},
    stored::Stored,
    sync::Writer,
};

/// Enough calls at once for the server to write them in large groups.
const MAX_FILES_IN_FLIGHT: usize = 256;

#[derive(Debug, Default)]
pub struct Options {
    /// Only find out what would change.
    pub dry_run: bool,
    /// Replace posts from other sources, and posts that changed as well as their files.
    pub overwrite: bool,
    /// The site's name in each post's source, instead of its folder's.
    pub site_name: Option<String>,
    /// A field that holds a post's date, and comes before all others.
    pub date_field: Option<String>,
}

/// Imports the posts under `given`. Progress, and each file that fails, is skipped or is a draft,
/// go to standard error; so does each change that a dry run finds. It blocks its thread to read.
pub async fn run(client: Client, given: &Path, options: Options) -> Result<Report> {
    let dir = given.canonicalize().with_context(|| format!("cannot read {}", given.display()))?;
    ensure!(dir.is_dir(), "{} is not a folder: name the folder of posts", given.display());
    let Options { dry_run, overwrite, .. } = options;
    let paths = Paths { given: given.to_owned(), dir };
    let mut reporter =
        Reporter { paths, dry_run, progress: ProgressBar::hidden(), report: Report::default() };

    let (mut files, skipped) = read(&options, &mut reporter)?;
    ensure!(
        files.len() + reporter.report.failed > 0,
        "{} has no Markdown posts{}",
        given.display(),
        if skipped.is_empty() { "" } else { ": if they are in a skipped folder, import that one" }
    );
    let stored = stored::list(&client, &files).await.context("cannot list the server's posts")?;
    let deleted = stored::list_deleted(&client).await.context("cannot list the deleted posts")?;
    note_skipped_but_published(&skipped, &stored, &reporter);
    let steps = plan::plan(&mut files, &stored, &deleted, &reporter);
    drop((stored, deleted));

    let style = ProgressStyle::with_template("Importing {wide_bar} {pos}/{len}, {eta} left")?;
    reporter.progress = ProgressBar::new(files.len() as u64).with_style(style);
    let (waiting, first): (Vec<_>, Vec<_>) =
        files.into_iter().zip(steps).partition(|(_, step)| step.waits_for_slug);
    let writer = Arc::new(Writer::new(client, dry_run, overwrite));
    for steps in [first, waiting] {
        if let Err(error) = apply(steps, &writer, &mut reporter).await {
            reporter.report.stopped_by = Some(error);
            break;
        }
    }
    reporter.progress.finish_and_clear();
    Ok(reporter.report)
}

/// Returns the posts, and the pages that were skipped.
fn read(options: &Options, reporter: &mut Reporter) -> Result<(Vec<PostFile>, Vec<Page>)> {
    let (mut pages, mut outside, mut skipped) = (Vec::new(), Vec::new(), Vec::new());
    for found in scan::scan(&reporter.paths.dir, &reporter.paths.given, options)? {
        match found {
            Found::Page(page) => pages.push(page),
            Found::Outside(page) => outside.push(page),
            Found::Skipped(page, why) => skipped.push((page, why)),
            Found::Unreadable(path, error) => reporter.fail(&path, error),
        }
    }
    reporter.skip_outside(&outside, &pages);

    let mut files = Vec::with_capacity(pages.len());
    for read in file::read_all(pages) {
        match read {
            Read::Post(file) => files.push(*file),
            Read::Skipped(page, why) => skipped.push((page, why)),
            Read::Failed(page, error) => reporter.fail(&page.path, error),
        }
    }
    for (page, why) in skipped {
        reporter.skip(&page, why);
        outside.push(page);
    }
    Ok((files, outside))
}

/// Names the skipped files that an earlier import published, since an import never deletes.
fn note_skipped_but_published(skipped: &[Page], stored: &[Stored], reporter: &Reporter) {
    let by_source: HashMap<_, _> = skipped.iter().map(|page| (page.source(), page)).collect();
    for Stored { source, slug, .. } in stored.iter().filter(|post| post.published) {
        if let Some(page) = by_source.get(source) {
            let advice =
                format_args!("it is skipped, but its post {slug:?} is published: delete that");
            reporter.say("note", &page.path, advice);
        }
    }
}

/// Fails only with an error that stops the run.
async fn apply(
    steps: Vec<(PostFile, Step)>,
    writer: &Arc<Writer>,
    reporter: &mut Reporter,
) -> Result<()> {
    let start = |(file, step): (PostFile, Step)| {
        let writer = writer.clone();
        spawn(async move { (writer.apply(&file, step.action).await, file, step.has_time) })
    };
    let mut outcomes = stream::iter(steps).map(start).buffer_unordered(MAX_FILES_IN_FLIGHT);
    while let Some((outcome, file, has_time)) = outcomes.next().await.transpose()? {
        reporter.progress.inc(1);
        match outcome {
            Ok(change) => reporter.done(&file, change, has_time),
            Err(error) if sync::stops_the_run(&error) => return Err(error),
            Err(error) => reporter.fail(&file.page.path, error),
        }
    }
    Ok(())
}
