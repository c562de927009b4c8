//! DeletePost with `purge`: removes a post, and then every copy of its text.

use onceward_api::v1::{DeletePostRequest, Post};
use onceward_idempotency::{Claim, Engine, database_error, engine::Recorded};
use prost::Message;
use sqlx::{PgConnection, PgPool};
use tonic::Status;
use uuid::Uuid;

use super::{edit, lookup::unknown, revisions, search::indexer};
use crate::{
    erasure::{Subject, Sweep},
    outbox::scrub::Scrub,
    rpc::field,
};

/// The checkpoint, from which a retry or a recovery worker goes on.
#[derive(Message)]
struct Progress {
    #[prost(message, required, tag = "1")]
    sweep: Sweep,
    /// Every slug that the post has had. None if the post was not found.
    #[prost(string, repeated, tag = "2")]
    slugs: Vec<String>,
}

struct Purged {
    id: String,
    slugs: Vec<String>,
}

/// Sweeps even if the post is not found: one that 0.1.0 deleted has copies but no revision.
pub async fn run(
    engine: &Engine,
    pool: &PgPool,
    claim: &mut Claim,
    request: DeletePostRequest,
) -> Result<(), Status> {
    let id = field::id("id", &request.id)?;
    let mut progress = match claim.progress()? {
        Some(progress) => progress,
        None if id.is_nil() => return Err(unknown()),
        None => {
            let slugs = remove(claim.transaction().await?, id, &request.etag).await?;
            let progress = Progress { sweep: Sweep::default(), slugs };
            claim.checkpoint(&progress).await.map(|()| progress)?
        }
    };
    indexer::index_now(pool, id).await.map_err(database_error)?;
    let purged = Purged { id: id.to_string(), slugs: progress.slugs.clone() };
    while !progress.sweep.is_complete() {
        progress.sweep.step(engine, claim, &purged).await?;
        claim.checkpoint(&progress).await?;
    }
    if purged.slugs.is_empty() { Err(unknown()) } else { Ok(()) }
}

/// Returns the slugs that the post has had.
async fn remove(
    connection: &mut PgConnection,
    id: Uuid,
    etag: &str,
) -> Result<Vec<String>, Status> {
    if let Some(mut stored) = revisions::lock_live_or_deleted(connection, id).await? {
        stored.check_etag(etag)?;
        if !stored.is_deleted() {
            stored.post = without_text(stored.post);
            edit::remove(connection, stored).await?;
        }
    }
    let removing = sqlx::query_scalar(revisions::REMOVE.sql).bind([id]);
    let mut slugs: Vec<String> = removing.fetch_all(connection).await.map_err(database_error)?;
    slugs.sort_unstable();
    slugs.dedup();
    Ok(slugs)
}

fn without_text(post: Post) -> Post {
    Post { id: post.id, etag: post.etag, ..Post::default() }
}

impl Purged {
    /// Another post may mention the id.
    fn decode(&self, encoded: &[u8]) -> Option<Post> {
        Post::decode(encoded).ok().filter(|post| post.id == self.id)
    }
}

impl Subject for Purged {
    fn id(&self) -> &str {
        &self.id
    }

    /// A refusal does not have the id, but `SLUG_TAKEN` quotes the slug, and may name the source.
    fn is_in_answer(&self, answer: &Recorded) -> bool {
        answer.operation.starts_with("/onceward.v1.BlogService/")
            && match answer.succeeded {
                true => answer.contains(&self.id) && self.decode(&answer.body).is_some(),
                false => self.slugs.iter().any(|slug| answer.contains(format!("{slug:?}"))),
            }
    }

    /// Receivers must still hear of the deletion.
    fn scrub(&self, event: &str, resource: &[u8]) -> Scrub {
        match self.decode(resource).filter(|_| event.starts_with("post.")) {
            None => Scrub::Keep,
            Some(post) if event == "post.deleted" => {
                Scrub::Replace(without_text(post).encode_to_vec())
            }
            Some(_) => Scrub::Delete,
        }
    }
}
