//! Each acknowledged post exists once, and each acknowledged view counted once.

use std::{collections::HashMap, sync::Arc};

use onceward_api::v1::{Post, RecordViewResponse};

use super::Verdict;
use crate::faults::{
    facts::Facts,
    history::{Operation, Write},
};

/// Returns the ids of the posts that must exist.
pub fn check(history: &[Arc<Operation>], facts: &Facts, verdict: &mut Verdict) -> Vec<String> {
    let (mut posts, mut counts) = (Vec::new(), Vec::new());
    let mut views = HashMap::<&str, i64>::new();
    for operation in history {
        match &operation.write {
            Write::CreatePost { .. } => {
                let mark = format!("{:?}", operation.key);
                posts.extend(operation.response::<Post>().map(|post| (mark, post.id)));
            }
            Write::RecordView { post } => {
                let Some(RecordViewResponse { view_count }) = operation.response() else {
                    continue;
                };
                *views.entry(post).or_default() += 1;
                counts.push((&**post, view_count));
            }
            _ => {}
        }
    }

    let stored = || facts.posts.iter();
    verdict.pair_off("post", posts.iter().map(|post| &post.0), stored().map(|post| &post.mark));
    verdict.pair_off("post id", posts.iter().map(|post| &post.1), stored().map(|post| &post.id));
    verdict.balance("view", views.clone(), stored().map(|post| (&*post.id, post.views)));
    // A lost view and a doubled one would cancel out above. Here they cannot: the views of a post
    // were told the counts from 1 to their number, one each.
    let steps = views.into_iter().flat_map(|(post, views)| (1..=views).map(move |n| (post, n)));
    verdict.pair_off("view count", steps, counts);
    posts.into_iter().map(|post| post.1).collect()
}
