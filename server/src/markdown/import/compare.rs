//! Compares a file with its post, and decides which of them is to be kept.

use anyhow::{Result, bail};
use onceward_api::v1::Post;

use super::{file::PostFile, matching::Ownership, plan::origin};
use crate::markdown::document::record::{self, Record};

/// What an import did about one file.
#[derive(Clone, Copy, PartialEq)]
pub enum Change {
    Created,
    Updated,
    Unchanged,
    /// An export that was not edited, of a post that has changed since.
    Outdated,
    /// The post was deleted through the API, and stays so.
    LeftDeleted,
}

/// What a comparison of a file with a post leads to.
pub enum Decision {
    /// The post is not the file's, nor in its way.
    Create,
    Replace,
    /// The post keeps what it says. Only its source and its record are brought up to date.
    Relabel,
    Leave(Change),
}

/// `post` is the file with its content, and `stored` the server's post.
pub fn decide(
    file: &PostFile,
    post: &Post,
    stored: &Post,
    ownership: Ownership,
    overwrite: bool,
) -> Result<Decision> {
    let record = Record::of(stored);
    let is_same = says_the_same(file, stored);
    let is_own = match ownership {
        Ownership::Certain => true,
        Ownership::IfSimilar(support) => is_similar(post, stored, support),
        Ownership::IfEqual => is_same && file.site().has_id(&record.site),
    };
    if !is_own {
        let (slug, origin) = (&post.slug, origin(&stored.source));
        let site =
            if stored.source == post.source { " in a site with another address" } else { "" };
        return match stored.slug == *slug {
            false => Ok(Decision::Create),
            true if overwrite => Ok(Decision::Replace),
            true => bail!(
                "its slug {slug:?} belongs to a post from {origin}{site}: change the slug, or \
                 replace that post with --overwrite"
            ),
        };
    }

    // The versions in which an import or an export has seen the post.
    let known = match &file.document.exported_version {
        Some(_) if is_same && stored.source == post.source => {
            return Ok(Decision::Leave(Change::Unchanged));
        }
        Some(exported) => vec![exported.clone(), record.export.clone()],
        None if is_same || file.is_recorded_in(&record) => return Ok(Decision::Relabel),
        None => vec![record::version(&record.digest, &record.slug)],
    };
    // An etag is a version, so a post that is still at 1 has never been edited.
    let is_unedited =
        stored.etag == "1" || record::versions_of(stored).iter().any(|own| known.contains(own));
    if is_same || is_unedited || overwrite || only_lacks_coauthors(file, stored) {
        Ok(Decision::Replace)
    } else if known.contains(&file.version()) {
        Ok(Decision::Leave(Change::Outdated))
    } else {
        let cause = match record == Record::default() && !file.is_export() {
            true => "it differs from its post, and no import has recorded which was edited",
            false => "it and its post have both been edited",
        };
        bail!(
            "conflict: {cause}: make the file say the same, or replace the post with \
             --overwrite"
        )
    }
}

/// Whether `stored` already says all that the file does, wherever it came from.
pub fn says_the_same(file: &PostFile, stored: &Post) -> bool {
    stored.slug == file.post().slug && record::digest(stored, file.document.owned) == file.digest
}

/// Whether `stored` is the file as 0.1.0 imported it, with one author.
fn only_lacks_coauthors(file: &PostFile, stored: &Post) -> bool {
    let Post { author_id, coauthor_ids, .. } = file.post().clone();
    !coauthor_ids.is_empty()
        && stored.coauthor_ids.is_empty()
        && says_the_same(file, &Post { author_id, coauthor_ids, ..stored.clone() })
}

/// Whether two posts are versions of one: they have their title and content in common, or any two
/// of title, content, date and the support that [`Ownership::IfSimilar`] describes.
fn is_similar(post: &Post, stored: &Post, support: i8) -> bool {
    let (title, content) = (post.title == stored.title, post.content == stored.content);
    let date = post.publish_time.is_some() && post.publish_time == stored.publish_time;
    title && content || i8::from(title) + i8::from(content) + i8::from(date) + support >= 2
}
