//! What to do with each file, as far as a listing of the server's posts can tell.

use super::{
    file::PostFile,
    matching::{Matcher, Ownership},
    report::Reporter,
    slugs,
    stored::Stored,
};

pub enum Action {
    Nothing,
    Create,
    /// Fetch the post with this id, and see what has changed.
    Compare(String, Ownership),
    /// The file's post has been deleted. This is the file's digest then, if it was recorded.
    Deleted(Option<String>),
    Fail(String),
}

pub struct Step {
    pub action: Action,
    /// Whether the file's post has a publish time already.
    pub has_time: bool,
    /// Whether another file's post must give up the slug first.
    pub waits_for_slug: bool,
}

/// Returns a step for each file, and gives files that share a slug one each.
pub fn plan(
    files: &mut [PostFile],
    stored: &[Stored],
    deleted: &[Stored],
    reporter: &Reporter,
) -> Vec<Step> {
    let deleted = Matcher::new(files, deleted);
    let mut matcher = Matcher::new(files, stored);
    slugs::separate(files, &matcher);
    matcher.assign_by_slug(files);

    let mut steps = Vec::with_capacity(files.len());
    for (index, collision) in slugs::collisions(files, &reporter.paths).into_iter().enumerate() {
        let file = &files[index];
        if let Some(Stored { slug, .. }) = matcher.duplicate(file) {
            let advice = format_args!("it has a second post, {slug:?}: delete that");
            reporter.say("note", &file.page.path, advice);
        }
        let holder = matcher.holder(&file.post().slug);
        steps.push(Step {
            action: collision
                .map_or_else(|| action(files, index, &matcher, &deleted), Action::Fail),
            has_time: matcher.matches[index].is_some_and(|(post, _)| post.has_time),
            waits_for_slug: holder.is_some_and(|post| matcher.owner(post) != Some(index)),
        });
    }
    steps
}

fn action(files: &[PostFile], index: usize, matcher: &Matcher, deleted: &Matcher) -> Action {
    let (file, matched) = (&files[index], matcher.matches[index]);
    if let Some((post, Ownership::Certain)) = matched {
        let is_recorded = file.is_recorded_in(&post.record);
        let has_labels = post.source == file.post().source && post.record.site == file.site().id;
        if is_recorded && has_labels && !file.is_export() {
            return Action::Nothing;
        }
        // A file that has not changed asks for no slug.
        if is_recorded || file.is_export() && file.document.exported_version == Some(file.version())
        {
            return Action::Compare(post.id.clone(), Ownership::Certain);
        }
    } else if let Some((post, Ownership::Certain)) = deleted.matches[index]
        // An export is imported to get back what is missing.
        && !file.is_export()
    {
        return Action::Deleted(Some(post.record.digest.clone()).filter(|it| !it.is_empty()));
    }
    // Another file's post gives its slug up if that file has a new one.
    let keeps_slug = |holder: &&Stored| {
        matcher
            .owner(holder)
            .is_none_or(|owner| owner != index && files[owner].is_recorded_in(&holder.record))
    };
    match (matcher.holder(&file.post().slug).filter(keeps_slug), matched) {
        (Some(Stored { slug, source, .. }), _) => Action::Fail(format!(
            "its slug {slug:?} belongs to another post, from {}: change one of the slugs",
            origin(source)
        )),
        (None, Some((post, ownership))) => Action::Compare(post.id.clone(), ownership),
        (None, None) => Action::Create,
    }
}

/// A source in words.
pub fn origin(source: &str) -> &str {
    if source.is_empty() { "the API" } else { source }
}
