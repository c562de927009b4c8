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
    file::PostFile,
    matching::Claim,
    plan::{Action, origin},
};
use crate::markdown::document::record::{self, Record};

/// More than the largest file that is read, or that one would wait for ever.
const MAX_BYTES_IN_FLIGHT: usize = 8 << 20;

/// How often a post is compared again because someone else wrote to it meanwhile.
const MAX_RETRIES: usize = 3;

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

pub struct Writer {
    client: Client,
    dry_run: bool,
    overwrite: bool,
    /// One permit for each byte of content that may be in memory.
    bytes: Semaphore,
}

/// What a comparison of a file with a post leads to.
enum Decision {
    /// The post is not the file's, nor in its way.
    Create,
    Replace,
    /// The post keeps what it says. Only its source and its record are brought up to date.
    Relabel,
    Leave(Change),
}

impl Writer {
    pub fn new(client: Client, dry_run: bool, overwrite: bool) -> Self {
        Self { client, dry_run, overwrite, bytes: Semaphore::new(MAX_BYTES_IN_FLIGHT) }
    }

    pub async fn carry_out(&self, file: &PostFile, action: Action) -> Result<Change> {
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
            Action::Compare(id, claim) => Some((id, claim)),
        };
        let _room = self.bytes.acquire_many(file.document.body.bytes() as u32).await?;
        // The file was read a moment ago, so this is quicker than a trip to a blocking thread.
        let post = file.load()?;
        match compare {
            None => self.create(file, post).await,
            Some((id, claim)) => self.update(file, post, &id, claim).await,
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

    async fn update(&self, file: &PostFile, post: Post, id: &str, claim: Claim) -> Result<Change> {
        let mut retries = 0;
        loop {
            let stored = self.get(get_post_request::By::Id(id.to_owned())).await?;
            let (kept, source) = (Record::of(&stored), post.source.clone());
            let record = file.record(&kept);
            let (wanted, mask, change) = match self.decide(file, &post, &stored, claim)? {
                Decision::Create => return self.create(file, post).await,
                Decision::Leave(change) => return Ok(change),
                Decision::Replace => (post.clone(), file.document.mask(), Change::Updated),
                Decision::Relabel => {
                    let change =
                        if source == stored.source { Change::Unchanged } else { Change::Updated };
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

    fn decide(
        &self,
        file: &PostFile,
        post: &Post,
        stored: &Post,
        claim: Claim,
    ) -> Result<Decision> {
        let record = Record::of(stored);
        let is_same = says_the_same(file, stored);
        let is_own = match claim {
            Claim::Certain => true,
            Claim::IfSimilar(support) => is_similar(post, stored, support),
            Claim::IfEqual => is_same && file.site().has_id(&record.site),
        };
        if !is_own {
            let (slug, origin) = (&post.slug, origin(&stored.source));
            let site =
                if stored.source == post.source { " in a site with another address" } else { "" };
            return match stored.slug == *slug {
                false => Ok(Decision::Create),
                true if self.overwrite => Ok(Decision::Replace),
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
        if is_same || is_unedited || self.overwrite || only_lacks_coauthors(file, stored) {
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

    async fn get(&self, by: get_post_request::By) -> Result<Post, Error> {
        self.client.get_post(GetPostRequest { by: Some(by), include_hidden: true }).await
    }
}

/// Whether `stored` already says all that the file does, wherever it came from.
fn says_the_same(file: &PostFile, stored: &Post) -> bool {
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
/// of title, content, date and the support that [`Claim::IfSimilar`] describes.
fn is_similar(post: &Post, stored: &Post, support: i8) -> bool {
    let (title, content) = (post.title == stored.title, post.content == stored.content);
    let date = post.publish_time.is_some() && post.publish_time == stored.publish_time;
    title && content || i8::from(title) + i8::from(content) + i8::from(date) + support >= 2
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
