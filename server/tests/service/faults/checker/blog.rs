//! Each acknowledged change made one version of its post, and each acknowledged view counted once.

use std::{collections::HashMap, sync::Arc};

use onceward_api::v1::{Post, RecordViewResponse};

use super::{Kind, Verdict};
use crate::faults::{facts::Facts, history::Operation, write::Write};

#[derive(Debug, PartialEq)]
pub enum Change {
    Write,
    Deletion,
    /// Of this version.
    Restoration(i64),
}

#[derive(Debug)]
pub struct Version {
    pub number: i64,
    pub change: Change,
    /// `None` for a deletion.
    title: Option<String>,
}

/// All that callers were told about one post.
#[derive(Debug, Default)]
pub struct PostHistory {
    pub slug: String,
    /// In order. Those of a purged post may be incomplete, since their answers were erased.
    pub versions: Vec<Version>,
    pub is_purged: bool,
}

/// By the post's id.
pub type Posts = HashMap<String, PostHistory>;

impl PostHistory {
    /// The title that it had at a version, or when that version deleted it.
    fn title_at(&self, number: i64) -> Option<&String> {
        let up_to = self.versions.get(..number.try_into().ok()?)?;
        up_to.iter().rev().find_map(|version| version.title.as_ref())
    }
}

pub fn check(history: &[Arc<Operation>], facts: &Facts, verdict: &mut Verdict) -> Posts {
    let posts = posts(history, verdict);
    let kept = || posts.iter().filter(|(_, post)| !post.is_purged);

    // A change that ran twice leaves a gap, and one that was lost shares its number with the next.
    verdict.pair_off(
        "post version",
        kept().flat_map(|(id, post)| (1..=post.versions.len() as i64).map(move |n| (id, n))),
        kept().flat_map(|(id, post)| post.versions.iter().map(move |it| (id, it.number))),
    );
    for (id, post) in kept() {
        for version in &post.versions {
            if let Change::Restoration(source) = version.change
                && version.title.as_ref() != post.title_at(source)
            {
                verdict.report(Kind::Contradiction, "restoration", (id, post));
            }
        }
    }

    let live = || {
        kept().filter_map(|(id, post)| {
            let last = post.versions.last()?;
            Some((id, last.number, last.title.as_ref()?))
        })
    };
    let stored = || facts.posts.iter();
    verdict.pair_off("post", live().map(|post| post.2), stored().map(|post| &post.title));
    verdict.pair_off("post state", live(), stored().map(|it| (&it.id, it.version, &it.title)));
    check_views(history, facts, verdict);
    posts
}

fn posts(history: &[Arc<Operation>], verdict: &mut Verdict) -> Posts {
    let mut posts = Posts::new();
    for operation in history.iter().filter(|operation| operation.is_done()) {
        let change = match &operation.write {
            Write::CreatePost { .. } | Write::UpsertPost { .. } | Write::UpdatePost { .. } => {
                Change::Write
            }
            Write::RestorePost { etag, revision, .. } => {
                Change::Restoration(revision.unwrap_or(*etag))
            }
            Write::DeletePost { post, etag } => {
                let version = Version { number: etag + 1, change: Change::Deletion, title: None };
                posts.entry(post.clone()).or_default().versions.push(version);
                continue;
            }
            Write::PurgePost { post } => {
                posts.entry(post.clone()).or_default().is_purged = true;
                continue;
            }
            _ => continue,
        };
        let Some(Post { id, slug, etag, title, .. }) = operation.response() else { continue };
        let number = etag.parse().unwrap();
        if change == Change::Write && title != operation.mark() {
            verdict.report(Kind::Contradiction, "response", operation);
        }
        // To restore what a post already says changes nothing.
        if !matches!(operation.write, Write::RestorePost { etag, .. } if etag == number) {
            let post = posts.entry(id).or_default();
            post.slug = slug;
            post.versions.push(Version { number, change, title: Some(title) });
        }
    }
    posts.values_mut().for_each(|post| post.versions.sort_by_key(|version| version.number));
    posts
}

fn check_views(history: &[Arc<Operation>], facts: &Facts, verdict: &mut Verdict) {
    let (mut views, mut counts) = (HashMap::<&str, i64>::new(), Vec::new());
    for operation in history {
        if let Write::RecordView { post } = &operation.write
            && let Some(RecordViewResponse { view_count }) = operation.response()
        {
            *views.entry(post).or_default() += 1;
            counts.push((&**post, view_count));
        }
    }
    verdict.balance("view", views.clone(), facts.posts.iter().map(|post| (&*post.id, post.views)));
    // A lost view and a doubled one would cancel out above. Here they cannot: the views of a post
    // were told the counts from 1 to their number, one each.
    let steps = views.into_iter().flat_map(|(post, views)| (1..=views).map(move |n| (post, n)));
    verdict.pair_off("view count", steps, counts);
}
