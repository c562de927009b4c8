//! What a write gets whose key has been used.

use uuid::Uuid;

use super::{metrics::MetricLabel, write::Write};
use crate::{
    error::{Code, Error, Finality},
    reasons::{ANSWER_ERASED, KEY_REUSED, KEY_VOID, in_progress, internal},
    store::keys::{Outcome, Stage, Stored},
};

pub(crate) struct Answer {
    pub label: MetricLabel,
    /// An outcome is committed, and may be a refusal.
    pub result: Result<Outcome, Error>,
}

impl Answer {
    pub fn is_replay(&self) -> bool {
        self.label == MetricLabel::Replayed
    }
}

pub(super) enum Decision {
    Answer(Answer),
    Wait,
    TakeOver(Uuid),
}

impl Decision {
    /// For a write that can wait no longer.
    pub fn or_in_progress(self) -> Answer {
        match self {
            Self::Answer(answer) => answer,
            _ => Answer { label: MetricLabel::InProgress, result: Err(in_progress()) },
        }
    }
}

/// The one check of a request against what its key holds. Every path to a replay passes it.
pub(super) fn decide(stored: Stored, write: &Write) -> Decision {
    let (label, result) = match stored {
        Stored::Void => {
            let void = KEY_VOID.because("this idempotency key was settled as void");
            (MetricLabel::Void, Err(void.marked(Finality::Recorded)))
        }
        Stored::Used { fingerprint, operation, .. }
            if !write.fingerprints.iter().any(|own| own.matches(&fingerprint)) =>
        {
            let reused = KEY_REUSED.because(
                "this idempotency key belongs to a different request. If you are retrying that \
                 one, it may have taken effect: send it unchanged, and not under a new key",
            );
            (MetricLabel::Reused, Err(reused.with("method", operation)))
        }
        Stored::Used { stage, .. } => match stage {
            Stage::Running => return Decision::Wait,
            Stage::Free(lease) => return Decision::TakeOver(lease),
            Stage::Finished(outcome) => (MetricLabel::Replayed, Ok(outcome)),
            Stage::Erased(code) => (MetricLabel::Replayed, Err(erased(code))),
            Stage::CommittedEarly => {
                (MetricLabel::Rejected, Err(committed_early(&write.operation.label)))
            }
        },
    };
    Decision::Answer(Answer { label, result })
}

pub(crate) fn erased(code: i16) -> Error {
    let error = match code {
        0 => ANSWER_ERASED.because("this write succeeded earlier, and its answer has been erased"),
        _ => Error::new(
            Code::numbered(code.into()),
            "this write was refused, for a reason that has been erased",
        ),
    };
    error.marked(Finality::Recorded)
}

pub(super) fn committed_early(operation: &str) -> Error {
    internal(&format!(
        "a key of {operation} has no outcome, because its handler sent COMMIT and then failed. \
         Its writes up to then took effect, so it is not run again"
    ))
}
