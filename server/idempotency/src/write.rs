//! The life of a write, from its key to its answer.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http::request::Parts;
use tokio::time::{Instant, sleep};
use tonic::{Status, body::Body};
use uuid::Uuid;

use crate::{
    alone,
    error::{KEY_REUSED, KEY_VOID, database_error, in_progress},
    fingerprint::Fingerprint,
    frame,
    key::Key,
    layer::{Core, Handler, WriteMethod},
    metrics::Fate,
    outcome::{Outcome, mark_final},
    store::{self, Stage, Stored},
    twins::{Turn, Wait},
};

const FIRST_POLL: Duration = Duration::from_millis(2);
const LONGEST_POLL: Duration = Duration::from_millis(100);

/// A request as its handler gets it.
pub(crate) struct Call {
    pub key: Key,
    pub head: Parts,
    pub message: Bytes,
}

impl Call {
    pub fn method(&self) -> &str {
        self.head.uri.path()
    }
}

/// A request that has its key's turn. Whatever works on it holds it, so the turn outlasts a caller
/// who hangs up.
pub(crate) struct Write {
    pub call: Arc<Call>,
    pub fingerprint: Fingerprint,
    turn: Turn,
}

/// What came of one try at claiming a key.
pub(crate) enum Attempt {
    /// The work ran, and this outcome is committed.
    Recorded(Outcome),
    /// The work ended with an error that is not final.
    Failed(Status),
    /// The key was used before.
    Found(Stored),
    /// Another transaction has the key and has committed nothing, or the key has just expired.
    Busy,
}

impl From<Option<Stored>> for Attempt {
    fn from(stored: Option<Stored>) -> Self {
        stored.map_or(Self::Busy, Self::Found)
    }
}

pub(crate) type Answer = (Fate, Outcome);

pub(crate) async fn serve(
    core: &Arc<Core>,
    handler: &Handler,
    method: &WriteMethod,
    request: http::Request<Body>,
) -> Result<Answer, Status> {
    let (head, body) = request.into_parts();
    let key = Key::from_headers((core.identify)(&head)?, &head.headers)?;
    let message = frame::read(&head.headers, body, core.settings.max_request_bytes).await?;
    let max_fields = core.settings.max_request_fields;
    let fingerprint = Fingerprint::new(head.uri.path(), &method.schema, &message, max_fields)?;

    let patience = Instant::now() + core.settings.wait;
    let stored = match core.twins.wait(&key, patience).await {
        Wait::Turn(turn) => {
            let write = Write { call: Arc::new(Call { key, head, message }), fingerprint, turn };
            return pursue(core, handler, method, Arc::new(write), patience).await;
        }
        Wait::Learned(stored) => Some(stored),
        Wait::TimedOut => store::find(&core.pool, &key).await.map_err(database_error)?,
    };
    Ok(match stored.map(|stored| judge(stored, &fingerprint)) {
        Some(Ruling::Answer(answer)) => answer,
        _ => (Fate::InProgress, Err(in_progress())),
    })
}

/// Does the work or finds its outcome, looking again while another replica has the key.
async fn pursue(
    core: &Arc<Core>,
    handler: &Handler,
    method: &WriteMethod,
    write: Arc<Write>,
    patience: Instant,
) -> Result<Answer, Status> {
    let mut read_first = write.call.head.headers.contains_key("grpc-previous-rpc-attempts");
    let mut pause = FIRST_POLL;
    loop {
        let mut fate = Fate::Executed;
        let mut attempt = try_once(core, handler, method, &write, read_first).await?;
        if let Attempt::Found(stored) = attempt {
            if matches!(stored, Stored::Void | Stored::Used { stage: Stage::Finished(_), .. }) {
                write.turn.share(|| stored.clone());
            }
            attempt = match judge(stored, &write.fingerprint) {
                Ruling::Answer(answer) => return Ok(answer),
                Ruling::Wait => Attempt::Busy,
                Ruling::TakeOver(lease) => {
                    fate = Fate::TakenOver;
                    Box::pin(alone::take_over(core, handler, &write, lease)).await?
                }
            };
        }
        match attempt {
            Attempt::Recorded(outcome) => {
                write.turn.share(|| Stored::Used {
                    method: write.call.method().to_owned(),
                    fingerprint: write.fingerprint.as_bytes().to_vec(),
                    stage: Stage::Finished(outcome.clone()),
                });
                return Ok((fate, outcome));
            }
            Attempt::Failed(status) => return Ok((fate, Err(status))),
            _ if Instant::now() >= patience => return Ok((Fate::InProgress, Err(in_progress()))),
            _ => sleep(pause).await,
        }
        pause = LONGEST_POLL.min(pause * 2);
        read_first = true;
    }
}

/// A plain read if the key is likely to be there, then a group if the method has one, then a
/// transaction of the request's own.
async fn try_once(
    core: &Arc<Core>,
    handler: &Handler,
    method: &WriteMethod,
    write: &Arc<Write>,
    read_first: bool,
) -> Result<Attempt, Status> {
    if read_first {
        let stored = Box::pin(store::find(&core.pool, &write.call.key)).await;
        if let Some(stored) = stored.map_err(database_error)? {
            return Ok(Attempt::Found(stored));
        }
    }
    if let Some(group) = &method.group
        && let Some(attempt) = group.attempt(core, write).await
    {
        return Ok(attempt);
    }
    Box::pin(alone::run(core, handler, write)).await
}

enum Ruling {
    Answer(Answer),
    Wait,
    TakeOver(Uuid),
}

/// The one check of a request against what its key holds. Every path to a replay passes it.
fn judge(stored: Stored, request: &Fingerprint) -> Ruling {
    match stored {
        Stored::Void => Ruling::Answer((Fate::Void, Err(void()))),
        Stored::Used { fingerprint, method, .. } if !request.matches(&fingerprint) => {
            let problem = KEY_REUSED
                .because("this idempotency key was used for a different request; use a new key")
                .with("method", method);
            Ruling::Answer((Fate::Reused, Err(problem.into())))
        }
        Stored::Used { stage, .. } => match stage {
            Stage::Finished(outcome) => Ruling::Answer((Fate::Replayed, outcome)),
            Stage::Running => Ruling::Wait,
            Stage::Free(lease) => Ruling::TakeOver(lease),
        },
    }
}

pub(crate) fn void() -> Status {
    mark_final(KEY_VOID.because("this idempotency key was settled as void").into())
}
