//! Makes one post on the server agree with its file.
//!
//! Every write gets a new idempotency key. One made from the file's content would replay the first
//! answer after an edit was reverted, and leave the edit in place. What makes a second run safe is
//! the slug.

use std::sync::Arc;

use anyhow::{Result, anyhow, ensure};
use onceward_client::{Client, Code, v1::*};
use tokio::task::spawn_blocking;

use super::Options;
use crate::{
    blog::fields,
    markdown::{document::Document, scan::PostFile, site::Site},
};

pub enum Change {
    Created,
    Updated,
    Unchanged,
}

pub struct Importer {
    pub client: Client,
    pub site: Site,
    pub options: Options,
}

impl Importer {
    pub async fn sync(self: Arc<Self>, file: &PostFile) -> Result<Change> {
        let (importer, copy) = (self.clone(), file.clone());
        let mut document = spawn_blocking(move || copy.read(&importer.site)).await??;
        ensure!(
            document.post.slug == file.slug,
            "its slug changed during the import: run it again"
        );
        // The server's own check, so that a dry run fails the files that a real one would.
        fields::check(&mut document.post).map_err(|status| anyhow!("{}", status.message()))?;

        // Looking first spares the server a write, and a key to keep, for every unchanged post.
        let stored = self.look_up(&file.slug).await?;
        let expected = match &stored {
            None => Change::Created,
            Some(stored) if stored.source == document.post.source && document.describes(stored) => {
                return Ok(Change::Unchanged);
            }
            Some(stored) => {
                ensure!(
                    self.options.overwrite || self.owns(&document, stored),
                    "its slug {:?} belongs to a post from {}: change the slug, or replace that \
                     post with --overwrite",
                    stored.slug,
                    if stored.source.is_empty() { "the API" } else { &stored.source },
                );
                Change::Updated
            }
        };
        if self.options.dry_run {
            return Ok(expected);
        }

        let (update_mask, post) = (Some(document.mask()), document.post);
        match stored {
            // The etag makes sure that the post taken over is the one that was judged.
            Some(Post { id, etag, source, .. }) if source != post.source => {
                let post = Some(Post { id, etag, ..post });
                self.client.update_post(UpdatePostRequest { post, update_mask }).await?;
                Ok(Change::Updated)
            }
            _ => {
                let overwrite = self.options.overwrite;
                let request = UpsertPostRequest { post: Some(post), update_mask, overwrite };
                Ok(match self.client.upsert_post(request).await?.header("onceward-change") {
                    Some("created") => Change::Created,
                    Some("unchanged") => Change::Unchanged,
                    _ => Change::Updated,
                })
            }
        }
    }

    async fn look_up(&self, slug: &str) -> Result<Option<Post>> {
        let by = Some(get_post_request::By::Slug(slug.to_owned()));
        match self.client.get_post(GetPostRequest { by, include_hidden: true }).await {
            Err(error) if error.code() == Code::NotFound => Ok(None),
            found => Ok(Some(found?)),
        }
    }

    /// Whether `stored` is this file's post, and not another's with the same slug.
    fn owns(&self, document: &Document, stored: &Post) -> bool {
        let post = &document.post;
        let same_source = match post.source.as_str() {
            "" => post.id == stored.id,
            source => source == stored.source,
        };
        // The file may have moved within its site, or the site's folder may have a new name.
        same_source || self.site.has_lost(&stored.source) || document.describes(stored)
    }
}

/// Whether an error is about the server or the token, and not about one file.
pub fn stops_the_run(error: &anyhow::Error) -> bool {
    use Code::{DeadlineExceeded, PermissionDenied, Unauthenticated, Unavailable};
    error.downcast_ref::<onceward_client::Error>().is_some_and(|error| {
        error.reason().is_none()
            || matches!(
                error.code(),
                Unauthenticated | PermissionDenied | Unavailable | DeadlineExceeded
            )
    })
}
