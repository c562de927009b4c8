//! The server's posts, as far as an import needs them to find each file's.

use std::{
    collections::{HashMap, HashSet},
    future::ready,
};

use anyhow::Result;
use futures_util::TryStreamExt;
use onceward_client::{Client, v1::*};

use super::file::PostFile;
use crate::markdown::{document::record::Record, export};

pub struct Stored {
    pub id: String,
    pub slug: String,
    pub source: String,
    pub published: bool,
    pub has_time: bool,
    pub record: Record,
}

impl From<Post> for Stored {
    fn from(post: Post) -> Self {
        let (record, has_time) = (Record::of(&post), post.publish_time.is_some());
        let Post { id, slug, source, published, .. } = post;
        Self { id, slug, source, published, has_time, record }
    }
}

/// Lists every post that has a source, or that one of the files names. No content is fetched.
pub async fn list(client: &Client, files: &[PostFile]) -> Result<Vec<Stored>> {
    let path_slugs = || files.iter().map(|file| file.path_slug());
    let (mut named, mut stored) = (None::<HashSet<_>>, Vec::new());
    let mut posts = export::all_posts(client, PostView::Basic);
    while let Some(post) = posts.try_next().await? {
        if post.source.is_empty() {
            let named = named.get_or_insert_with(|| {
                let own = files.iter().flat_map(|file| [&file.post().slug, &file.post().id]);
                own.cloned().chain(path_slugs()).collect()
            });
            if !named.contains(&post.slug) && !named.contains(&post.id) {
                continue;
            }
        }
        stored.push(Stored::from(post));
    }
    // A post that is published during the listing comes twice.
    let mut seen = HashSet::new();
    stored.retain(|post| seen.insert(post.id.clone()));
    Ok(stored)
}

/// Lists the deleted posts that have a source, the last to be deleted first.
pub async fn list_deleted(client: &Client) -> Result<Vec<Stored>> {
    let filter = Some(PostFilter { state: PostState::Deleted.into(), ..Default::default() });
    let posts = client.stream_posts(StreamPostsRequest { filter, ..Default::default() });
    let imported = posts.try_filter(|post| ready(!post.source.is_empty()));
    Ok(imported.map_ok(Stored::from).try_collect().await?)
}

/// Posts by one of their fields, which several may share.
pub struct Index<'a>(HashMap<&'a str, Vec<&'a Stored>>);

impl<'a> Index<'a> {
    pub fn new(posts: &'a [Stored], key: fn(&Stored) -> &str) -> Self {
        let mut index = HashMap::<_, Vec<_>>::new();
        for post in posts.iter().filter(|post| !key(post).is_empty()) {
            index.entry(key(post)).or_default().push(post);
        }
        Self(index)
    }

    pub fn get(&self, key: &str) -> impl Iterator<Item = &'a Stored> + Clone + use<'a, '_> {
        self.0.get(key).into_iter().flatten().copied()
    }
}
