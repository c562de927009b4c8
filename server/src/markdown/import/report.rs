//! What an import tells its user: a line for each file that needs one, and the counts.

use std::{
    collections::{BTreeMap, HashSet},
    fmt,
    path::{Path, PathBuf},
};

use indicatif::ProgressBar;

use super::{compare::Change, file::PostFile, scope::Page};

/// How an import ended.
#[derive(Debug, Default)]
pub struct Report {
    pub created: usize,
    pub updated: usize,
    pub unchanged: usize,
    pub failed: usize,
    /// Of the files that did not fail, those that are drafts.
    pub drafts: usize,
    /// Pages that are not posts.
    pub skipped: usize,
    /// Posts that were published with the time of the import, for want of any date.
    pub dated_now: usize,
    /// The site's own images that the posts refer to.
    pub images: HashSet<PathBuf>,
    /// What ended it early: a fault, such as a bad token, that every other file would meet too.
    pub stopped_by: Option<anyhow::Error>,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { created, updated, unchanged, failed, .. } = self;
        write!(f, "{created} created, {updated} updated, {unchanged} unchanged, {failed} failed")?;
        let details = [
            (self.drafts, "draft", "drafts"),
            (self.skipped, "skipped", "skipped"),
            (self.dated_now, "undated and so dated now", "undated and so dated now"),
            (self.images.len(), "local image not copied", "local images not copied"),
        ];
        let mut separator = "\n";
        for (count, one, many) in details.into_iter().filter(|(count, ..)| *count > 0) {
            write!(f, "{separator}{count} {}", if count == 1 { one } else { many })?;
            separator = ", ";
        }
        Ok(())
    }
}

/// The imported folder's two names.
pub struct Paths {
    /// As the user wrote it.
    pub given: PathBuf,
    /// Absolute, and with no links in its path.
    pub dir: PathBuf,
}

impl Paths {
    /// A path as the user would write it.
    pub fn show(&self, path: &Path) -> String {
        match path.strip_prefix(&self.dir) {
            Ok(within) => self.given.join(within).display().to_string(),
            Err(_) => path.display().to_string(),
        }
    }
}

pub struct Reporter {
    pub paths: Paths,
    pub dry_run: bool,
    pub progress: ProgressBar,
    pub report: Report,
}

impl Reporter {
    /// `had_time` is whether the file's post had a publish time before.
    pub fn done(&mut self, file: &PostFile, change: Change, had_time: bool) {
        let (path, document) = (&file.page.path, &file.document);
        let (count, verb) = match change {
            Change::Created => (&mut self.report.created, Some("would create")),
            Change::Updated => (&mut self.report.updated, Some("would update")),
            Change::Unchanged | Change::Outdated | Change::LeftDeleted => {
                (&mut self.report.unchanged, None)
            }
        };
        *count += 1;
        if change == Change::LeftDeleted {
            let advice = "its post was deleted: delete the file too, or it returns after 30 days";
            return self.say("note", path, advice);
        }
        if let Some(verb) = verb.filter(|_| self.dry_run) {
            self.print(format!("{verb} {}", self.paths.show(path)));
        }
        if let Some(reason) = &document.draft_reason {
            self.report.drafts += 1;
            self.say("draft", path, reason);
        } else if verb.is_some() && !document.owned.publish_time && !had_time {
            self.report.dated_now += 1;
            self.say(
                "undated",
                path,
                "it has nothing like a date, so it gets the time of the import",
            );
        }
        if change == Change::Outdated {
            self.say(
                "note",
                path,
                "its post has changed since this export: --overwrite restores it",
            );
        }
        if let Some(shared) = file.shared_slug.as_ref().filter(|_| verb.is_some()) {
            let slug = &file.post().slug;
            self.say(
                "note",
                path,
                format_args!("its slug is {slug:?}, since {shared:?} is shared"),
            );
        }
        for name in document.secrets.iter().filter(|_| verb.is_some()) {
            self.say("note", path, format_args!("`{name}` looks like a secret, and is left out"));
        }
        // An address that starts with `/` replaces the folder, so such an image counts once.
        let folder = path.parent().unwrap_or(path);
        self.report.images.extend(file.images.iter().map(|address| folder.join(address)));
    }

    pub fn fail(&mut self, path: &Path, why: impl fmt::Display) {
        self.report.failed += 1;
        self.say("failed", path, format_args!("{why:#}"));
    }

    pub fn skip(&mut self, page: &Page, why: &str) {
        self.report.skipped += 1;
        self.say("skipped", &page.path, why);
    }

    /// Names the largest folders that hold none of `posts`, instead of each page in them.
    pub fn skip_outside(&mut self, outside: &[Page], posts: &[Page]) {
        if outside.is_empty() {
            return;
        }
        self.report.skipped += outside.len();
        let with_posts: HashSet<_> = posts.iter().flat_map(|page| page.path.ancestors()).collect();
        let mut counts = BTreeMap::<_, usize>::new();
        for Page { path, .. } in outside {
            let free =
                path.ancestors().take_while(|up| *up != self.paths.dir && !with_posts.contains(up));
            *counts.entry(free.last().unwrap_or(path)).or_default() += 1;
        }
        for (path, count) in counts {
            match count {
                1 => self.say("skipped", path, "it is not among the site's posts"),
                _ => self.say(
                    "skipped",
                    path,
                    format_args!("its {count} pages are not among the site's posts"),
                ),
            }
        }
    }

    pub fn say(&self, verb: &str, path: &Path, rest: impl fmt::Display) {
        self.print(format!("{verb} {}: {rest}", self.paths.show(path)));
    }

    fn print(&self, line: String) {
        // A file's name or text must not be able to drive the terminal.
        let line = line.replace(char::is_control, " ");
        self.progress.suspend(|| eprintln!("{line}"));
    }
}
