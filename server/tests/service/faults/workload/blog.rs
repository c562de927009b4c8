//! What happens to posts.

use std::sync::Arc;

use fastrand::Rng;
use futures_util::future::join_all;
use onceward_api::v1::Post;

use super::{Shared, private_name};
use crate::faults::{
    callers::{Callers, Manner},
    history::Operation,
    write::Write,
};

const VIEWED_POSTS: usize = 32;

/// Returns the ids of the posts that are to be viewed.
pub async fn set_up(callers: &Arc<Callers>, rng: &mut Rng) -> Vec<String> {
    let create = |number| {
        let (slug, mut rng) = (format!("post-{number}"), rng.fork());
        async move { callers.perform(Write::CreatePost { slug }, Manner::Retried, &mut rng).await }
    };
    let created = join_all((0..VIEWED_POSTS).map(create)).await;
    created
        .iter()
        .map(|post| post.response::<Post>().expect("no fault has struck yet").id)
        .collect()
}

/// Now and then its slug is taken.
pub fn post(rng: &mut Rng) -> Write {
    let number = if rng.u8(..40) == 0 { rng.usize(..2 * VIEWED_POSTS) } else { rng.usize(..) };
    Write::CreatePost { slug: format!("post-{number}") }
}

/// Now and then it is of a page that other servers are writing too.
pub fn upsert(rng: &mut Rng) -> Write {
    let pages = if rng.u8(..40) == 0 { 4 } else { 4000 };
    Write::UpsertPost { slug: format!("page-{}", rng.usize(..pages)) }
}

impl Shared {
    /// Edits, deletions and restorations of one post, which race each other.
    pub(super) async fn edit(&self, rng: &mut Rng) -> Option<()> {
        let slug = format!("story-{}", rng.u64(..));
        let created = self.perform(Write::CreatePost { slug: slug.clone() }, rng.fork()).await?;
        let id = created.response::<Post>()?.id;
        let (mut etag, mut is_deleted) = (1, false);
        for _ in 0..rng.u8(2..=5) {
            let upsert = || Write::UpsertPost { slug: slug.clone() };
            let update = |etag| Write::UpdatePost { post: id.clone(), etag };
            let delete = Write::DeletePost { post: id.clone(), etag };
            let restore = |revision| Write::RestorePost { post: id.clone(), etag, revision };
            let writes = match (is_deleted, rng.u8(..8)) {
                (true, 0) => vec![restore(None), upsert()],
                (true, 1) => vec![restore(None), restore(Some(1))],
                (true, _) => vec![restore(None)],
                (false, 0 | 1) => vec![update(None)],
                (false, 2) => vec![update(None), upsert()],
                (false, 3) => vec![update(Some(etag)), update(Some(etag))],
                (false, 4) => vec![restore(Some(rng.i64(1..=etag)))],
                (false, 5) => vec![delete, update(None)],
                (false, _) => vec![delete],
            };
            for operation in self.race(writes, rng).await {
                (etag, is_deleted) = (etag, is_deleted).max(version_after(&operation, &id));
            }
        }
        Some(())
    }

    /// A purge races an edit, and then the write that made the post is repeated.
    pub(super) async fn purge(&self, rng: &mut Rng) -> Option<()> {
        let create = Write::CreatePost { slug: private_name(rng) };
        let created = self.perform_as(Manner::Duplicated, create, rng).await?;
        let post = created.response::<Post>()?.id;
        let update = Write::UpdatePost { post: post.clone(), etag: None };
        self.race(vec![Write::PurgePost { post }, update], rng).await;
        self.callers.repeat(&created, rng).await;
        Some(())
    }
}

/// The post's etag after an acknowledged write, and whether it is deleted.
fn version_after(operation: &Operation, id: &str) -> (i64, bool) {
    if let Write::DeletePost { etag, .. } = operation.write {
        return (etag + 1, true);
    }
    // An upsert of a deleted post's slug makes another post.
    let post = operation.response::<Post>().filter(|post| post.id == id);
    (post.map_or(0, |post| post.etag.parse().unwrap()), false)
}
