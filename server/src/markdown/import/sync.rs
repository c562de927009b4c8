//! Makes one post on the server agree with its file.
//!
//! Every write gets a new idempotency key. One made from the file's content would replay the first
//! answer after an edit was reverted, and leave the edit in place. A second run is safe because a
//! creation needs a free slug, and an update needs the etag of the post that was compared.

use anyhow::{Result, bail};
use onceward_client::{Client, Code, Error, v1::*};
use prost_types::FieldMask;
use tokio::sync::Semaphore;

use super::{
    compare::{Change, Decision, decide, says_the_same},
    file::PostFile,
    matching::Ownership,
    plan::Action,
};
use crate::markdown::document::record::Record;

/// This must exceed the largest file that is read, or that file would never get its permits.
const MAX_BYTES_IN_FLIGHT: usize = 8 << 20;

/// How often a post is compared again because someone else wrote to it meanwhile.
const MAX_RETRIES: usize = 3;

pub struct Writer {
    client: Client,
    dry_run: bool,
    overwrite: bool,
    /// One permit for each byte of content that may be in memory.
    bytes: Semaphore,
}

impl Writer {
    pub fn new(client: Client, dry_run: bool, overwrite: bool) -> Self {
        Self { client, dry_run, overwrite, bytes: Semaphore::new(MAX_BYTES_IN_FLIGHT) }
    }

    pub async fn apply(&self, file: &PostFile, action: Action) -> Result<Change> {
        let compare = match action {
            Action::Nothing => return Ok(Change::Unchanged),
            Action::Fail(why) => bail!(why),
            Action::Create => None,
            Action::Deleted(digest) => match (digest.map(|it| it == file.digest), self.overwrite) {
                (Some(true), _) | (None, false) => return Ok(Change::LeftDeleted),
                (Some(false), false) => bail!(
                    "conflict: it has been edited and its post deleted: delete the file, or create \
                     the post again with --overwrite"
                ),
                (_, true) => None,
            },
            Action::Compare(id, ownership) => Some((id, ownership)),
        };
        let _room = self.bytes.acquire_many(file.document.body.bytes() as u32).await?;
        // The file was read a moment ago, so this is quicker than a trip to a blocking thread.
        let post = file.load()?;
        match compare {
            None => self.create(file, post).await,
            Some((id, ownership)) => self.update(file, post, &id, ownership).await,
        }
    }

    async fn create(&self, file: &PostFile, mut post: Post) -> Result<Change> {
        if self.dry_run {
            return Ok(Change::Created);
        }
        if !file.is_export() {
            file.record(&Record::default()).write_to(&mut post);
        }
        match self.client.create_post(CreatePostRequest { post: Some(post) }).await {
            // Another run of this import may have created it since the listing.
            Err(error) if error.reason() == Some("SLUG_TAKEN") => {
                let stored = self.get(get_post_request::By::Slug(file.post().slug.clone())).await?;
                match stored.source == file.post().source && says_the_same(file, &stored) {
                    true => Ok(Change::Unchanged),
                    false => Err(error.into()),
                }
            }
            created => Ok(created.map(|_| Change::Created)?),
        }
    }

    async fn update(
        &self,
        file: &PostFile,
        post: Post,
        id: &str,
        ownership: Ownership,
    ) -> Result<Change> {
        let mut retries = 0;
        loop {
            let stored = self.get(get_post_request::By::Id(id.to_owned())).await?;
            let (kept, source) = (Record::of(&stored), post.source.clone());
            let record = file.record(&kept);
            let (wanted, mask, change) =
                match decide(file, &post, &stored, ownership, self.overwrite)? {
                    Decision::Create => return self.create(file, post).await,
                    Decision::Leave(change) => return Ok(change),
                    Decision::Replace => (post.clone(), file.document.mask(), Change::Updated),
                    Decision::Relabel => {
                        let change = if source == stored.source {
                            Change::Unchanged
                        } else {
                            Change::Updated
                        };
                        let mask = FieldMask { paths: vec!["source".into(), "extra".into()] };
                        (Post { source, extra: stored.extra, ..Post::default() }, mask, change)
                    }
                };
            if self.dry_run {
                return Ok(change);
            }
            let mut wanted = Post { id: stored.id, etag: stored.etag, ..wanted };
            record.write_to(&mut wanted);
            let request = UpdatePostRequest { post: Some(wanted), update_mask: Some(mask) };
            match self.client.update_post(request).await {
                Err(error) if error.reason() == Some("ETAG_MISMATCH") && retries < MAX_RETRIES => {
                    retries += 1;
                }
                updated => return Ok(updated.map(|_| change)?),
            }
        }
    }

    async fn get(&self, by: get_post_request::By) -> Result<Post, Error> {
        self.client.get_post(GetPostRequest { by: Some(by), include_hidden: true }).await
    }
}

/// Whether an error is about the server or the token, and not about one file.
pub fn stops_the_run(error: &anyhow::Error) -> bool {
    use Code::{DeadlineExceeded, PermissionDenied, Unauthenticated, Unavailable};
    error.downcast_ref::<Error>().is_some_and(|error| {
        error.reason().is_none()
            || matches!(
                error.code(),
                Unauthenticated | PermissionDenied | Unavailable | DeadlineExceeded
            )
    })
}
