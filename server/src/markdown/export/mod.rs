//! Writes a server's posts to a folder, one file each, as they arrive.

pub(super) mod file_name;
pub(super) mod render;

use std::{
    fmt,
    fs::{self, Permissions},
    io::Write,
    os::unix::fs::PermissionsExt,
    path::Path,
};

use anyhow::{Context, Result, ensure};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use indicatif::ProgressBar;
use onceward_client::{Client, Error, v1::*};
use tokio::task::spawn_blocking;

use self::render::render;

/// In the order that a post goes through them, so one that is published meanwhile is not missed.
const STATES: [PostState; 3] = [PostState::Draft, PostState::Scheduled, PostState::Visible];

/// How an export ended.
#[derive(Debug, Default)]
pub struct Report {
    pub exported: usize,
    pub failed: usize,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} exported, {} failed", self.exported, self.failed)
    }
}

/// Exports every post to `dir`. Progress, and each post that fails, go to standard error. A file
/// that is there already and differs is replaced only with `overwrite`.
pub async fn run(client: Client, dir: &Path, overwrite: bool) -> Result<Report> {
    fs::create_dir_all(dir).with_context(|| format!("cannot make the folder {}", dir.display()))?;
    let mut posts = all_posts(&client, PostView::Full);

    let progress = ProgressBar::new_spinner();
    let mut report = Report::default();
    while let Some(post) =
        posts.try_next().await.with_context(|| format!("the export stopped with {report}"))?
    {
        let path = dir.join(file_name::for_slug(&post.slug));
        let write = move || {
            save(&post, &path, overwrite).with_context(|| format!("failed {}", path.display()))
        };
        match spawn_blocking(write).await? {
            Ok(()) => report.exported += 1,
            Err(error) => {
                report.failed += 1;
                progress.suspend(|| eprintln!("{error:#}"));
            }
        }
        progress.set_message(report.to_string());
    }
    progress.finish_and_clear();
    Ok(report)
}

/// Every post of a server, drafts and scheduled ones too.
pub(super) fn all_posts(
    client: &Client,
    view: PostView,
) -> impl Stream<Item = Result<Post, Error>> {
    stream::iter(STATES).flat_map(move |state| {
        client.stream_posts(StreamPostsRequest {
            filter: Some(PostFilter { state: state.into(), ..Default::default() }),
            view: view.into(),
            ..StreamPostsRequest::default()
        })
    })
}

fn save(post: &Post, path: &Path, overwrite: bool) -> Result<()> {
    let text = render(post)?;
    if let Ok(existing) = path.symlink_metadata() {
        let may_be_same = existing.is_file() && existing.len() == text.len() as u64;
        if may_be_same && fs::read(path)? == text.as_bytes() {
            return Ok(());
        }
        ensure!(overwrite, "a different file is there already: replace it with --overwrite");
    }
    // Renaming leaves no half-written post behind, and replaces a link instead of following it.
    let mut file = tempfile::Builder::new()
        .permissions(Permissions::from_mode(0o666))
        .tempfile_in(path.parent().unwrap_or(path))?;
    file.write_all(text.as_bytes())?;
    file.persist(path)?;
    Ok(())
}
