//! Runs one request through its tonic handler, and commits what comes of it.

use std::{panic::AssertUnwindSafe, sync::Arc};

use futures_util::FutureExt;
use http_body_util::Full;
use sqlx::PgTransaction;
use tonic::{Status, body::Body};
use tower::ServiceExt;
use tracing::Instrument;
use uuid::Uuid;

use crate::{
    claim::{Slot, Work},
    error::{database_error, internal, is_lock_timeout},
    frame,
    layer::{Core, Handler},
    lease::{self, Lease},
    outcome::{self, Outcome, is_refusal, mark_final},
    store::{self, Claimed},
    write::{Attempt, Call, Write},
};

/// Claims the key and runs the handler.
pub(crate) async fn run(
    core: &Arc<Core>,
    handler: &Handler,
    write: &Arc<Write>,
) -> Result<Attempt, Status> {
    // A caller who leaves while this waits for a connection has started nothing.
    let transaction = core.begin().await.map_err(database_error)?;
    let (shared, handler, write) = (core.clone(), handler.clone(), write.clone());
    detach(core, async move {
        let transaction = match claim(transaction, &write).await? {
            Ok(transaction) => transaction,
            Err(attempt) => return Ok(attempt),
        };
        let work = Work::claimed(shared.clone(), write.call.clone(), transaction);
        match conclude(handler, work).await {
            Ending::Over(attempt) => Ok(attempt),
            Ending::RolledBack(refusal) => record_refusal(&shared, &write, refusal).await,
        }
    })
    .await
}

/// Takes a lease that nobody holds, and lets the handler go on from its checkpoint.
pub(crate) async fn take_over(
    core: &Arc<Core>,
    handler: &Handler,
    write: &Arc<Write>,
    lease: Uuid,
) -> Result<Attempt, Status> {
    let (shared, handler, write) = (core.clone(), handler.clone(), write.clone());
    detach(core, async move {
        Ok(match lease::take(&shared, &write.call.key, lease).await? {
            Some(lease) => resume(shared, handler, write.call.clone(), lease).await,
            None => Attempt::Busy,
        })
    })
    .await
}

pub(crate) async fn resume(
    core: Arc<Core>,
    handler: Handler,
    call: Arc<Call>,
    lease: Lease,
) -> Attempt {
    match conclude(handler, Work::leased(core, call, lease)).await {
        Ending::Over(attempt) => attempt,
        Ending::RolledBack(_) => unreachable!("leased work records its own refusals"),
    }
}

/// Runs `work` in a tracked task, where a caller who hangs up cannot leave it half done.
async fn detach(
    core: &Core,
    work: impl Future<Output = sqlx::Result<Attempt>> + Send + 'static,
) -> Result<Attempt, Status> {
    let task = core.tasks.spawn(work.in_current_span()).await;
    task.map_err(|_| internal("a write's task stopped early"))?.map_err(database_error)
}

/// Gives the transaction back if its claim won, and otherwise what stood in the way.
async fn claim(
    mut transaction: PgTransaction<'static>,
    write: &Write,
) -> sqlx::Result<Result<PgTransaction<'static>, Attempt>> {
    let claims = [(&write.call.key, Some(&write.fingerprint))];
    let claimed = store::claim(&mut transaction, Some(write.call.method()), &claims).await;
    match claimed.map(|mut claimed| claimed.remove(0)) {
        Ok(Claimed::Won) => Ok(Ok(transaction)),
        Ok(Claimed::Lost(stored)) => transaction.commit().await.and(Ok(Err(stored.into()))),
        Err(error) if is_lock_timeout(&error) => Ok(Err(Attempt::Busy)),
        Err(error) => Err(error),
    }
}

/// The rollback gave the key up, so this is a fresh claim. If it loses, the refusal is dropped.
async fn record_refusal(core: &Core, write: &Write, refusal: Status) -> sqlx::Result<Attempt> {
    let mut transaction = match claim(core.begin().await?, write).await? {
        Ok(transaction) => transaction,
        Err(attempt) => return Ok(attempt),
    };
    let outcome = Err(mark_final(refusal));
    store::record(&mut transaction, &[(&write.call.key, Some(&outcome))]).await?;
    core.commit(transaction).await?;
    Ok(Attempt::Recorded(outcome))
}

enum Ending {
    Over(Attempt),
    /// The handler refused before any checkpoint, and its writes are undone.
    RolledBack(Status),
}

async fn conclude(handler: Handler, work: Work) -> Ending {
    let call = work.call.clone();
    let renewal = work.keep_renewing();
    let slot = Slot::new(work);
    let outcome = tokio::select! {
        biased;
        outcome = call_handler(handler, &call, slot.clone()) => outcome,
        never = renewal => match never {},
    };
    let Some(mut work) = slot.take_back() else {
        return Ending::Over(Attempt::Failed(internal("a handler's Claim outlived its response")));
    };

    if outcome.is_ok() && !work.taken {
        tracing::warn!(method = call.method(), "a handler took no Claim, so a crash may repeat it");
    }
    let outcome = match outcome {
        Err(status) if !is_refusal(&status) || work.is_suspended() => {
            return Ending::Over(Attempt::Failed(work.abandon(status).await));
        }
        // Only code that has seen the checkpoint knows what is left to do or to undo.
        _ if work.is_leased() && !work.taken => {
            let fault = internal("a resumed request was answered without its Claim being taken");
            return Ending::Over(Attempt::Failed(work.abandon(fault).await));
        }
        Err(refusal) if !work.is_leased() => {
            return Ending::RolledBack(work.abandon(refusal).await);
        }
        outcome => outcome.map_err(mark_final),
    };
    Ending::Over(match work.finish(&outcome).await {
        Ok(()) => Attempt::Recorded(outcome),
        Err(status) => Attempt::Failed(work.abandon(status).await),
    })
}

async fn call_handler(handler: Handler, call: &Call, slot: Slot) -> Outcome {
    let mut head = call.head.clone();
    // The request is decompressed already, and the response is recorded plain so that any retry
    // can read it.
    head.headers.remove(frame::ENCODING);
    head.headers.remove(frame::ACCEPT_ENCODING);
    head.headers.remove(http::header::CONTENT_LENGTH);
    head.extensions.insert(slot);
    let body = Body::new(Full::new(frame::write(&call.message)));
    let handling = async {
        let Ok(response) = handler.oneshot(http::Request::from_parts(head, body)).await;
        outcome::from_http(response).await
    };
    let handling = AssertUnwindSafe(handling.instrument(tracing::debug_span!("handler")));
    handling.catch_unwind().await.unwrap_or_else(|_| Err(internal("a handler panicked")))
}
