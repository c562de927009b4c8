//! The fields of a post that callers write, and their limits.

use onceward_api::v1::Post;
use tonic::Status;

use super::slug;
use crate::rpc::{
    extra,
    field::{self, KIB, NAME_BYTES},
    time,
};

/// The limit of a post's tags, and of its co-authors.
const MAX_NAMES: usize = 50;

/// Checks every limit, and brings equal values to one form so that a change is a real change.
pub fn check(post: &mut Post) -> Result<(), Status> {
    field::text("post.slug", &post.slug, NAME_BYTES)?;
    if post.slug.contains(char::is_control)
        || (!post.slug.is_empty() && post.slug.trim().is_empty())
    {
        return Err(field::invalid("post.slug", "may not be blank or hold control characters"));
    }
    field::text("post.title", &post.title, KIB)?;
    field::text("post.summary", &post.summary, 8 * KIB)?;
    field::text("post.content", &post.content, KIB * KIB)?;
    field::text("post.author_id", &post.author_id, NAME_BYTES)?;
    field::text("post.byline", &post.byline, KIB)?;
    field::text("post.source", &post.source, KIB)?;
    check_names("post.tags", &post.tags)?;
    check_names("post.coauthor_ids", &post.coauthor_ids)?;
    extra::check("post.extra", &mut post.extra)?;
    if let Some(publish_time) = &mut post.publish_time {
        *publish_time = time::encode(time::parse("post.publish_time", *publish_time)?);
    }
    Ok(())
}

fn check_names(list: &str, names: &[String]) -> Result<(), Status> {
    field::count(list, names.len(), MAX_NAMES)?;
    let mut names = names.iter().enumerate();
    names.try_for_each(|(index, name)| field::name(format_args!("{list}[{index}]"), name))
}

/// Checks that a post about to be stored has what it needs, and makes its slug if it has none.
pub fn complete(post: &mut Post) -> Result<(), Status> {
    require_title(post)?;
    if post.slug.is_empty() {
        post.slug = slug::from_title(&post.title);
    }
    if post.slug.is_empty() {
        return Err(field::invalid("post.slug", "is required if the title has no letter or digit"));
    }
    Ok(())
}

pub fn require_title(post: &Post) -> Result<(), Status> {
    field::required_text("post.title", &post.title, KIB)
}
