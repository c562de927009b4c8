//! The calls that a provider gets, and what can go wrong with them.

use std::time::Duration;

use http::{Method, StatusCode};

use super::Gate;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Call {
    CreateIntent,
    Confirm,
    Cancel,
    GetIntent,
    CreateRefund,
    ListRefunds,
}

impl Call {
    /// The call that a request makes, and the intent that its path names.
    pub(super) fn of<'a>(method: &Method, path: &'a str) -> Option<(Self, Option<&'a str>)> {
        let path: Vec<_> = path.strip_prefix("/v1/")?.split('/').collect();
        Some(match path[..] {
            ["payment_intents"] => (Self::CreateIntent, None),
            ["payment_intents", id] => (Self::GetIntent, Some(id)),
            ["payment_intents", id, "confirm"] => (Self::Confirm, Some(id)),
            ["payment_intents", id, "cancel"] => (Self::Cancel, Some(id)),
            ["refunds"] if method == Method::POST => (Self::CreateRefund, None),
            ["refunds"] => (Self::ListRefunds, None),
            _ => return None,
        })
    }
}

/// A call runs to its end even if its caller has gone, as it would at Stripe.
#[derive(Clone, Debug)]
pub enum Fault {
    /// Takes effect late.
    Delay(Duration),
    /// Waits at the gate, and then takes effect.
    HoldBefore(Gate),
    /// Takes effect, and its answer waits at the gate.
    HoldAfter(Gate),
    /// The connection breaks, with no effect.
    LoseRequest,
    /// Takes effect, and the connection breaks.
    LoseResponse,
    /// Answers 401, 409, 429, 503 or the like, with no effect and without looking at the key.
    TurnAway(StatusCode),
    /// Answers 400 with no code, naming this parameter, with no effect.
    RejectParameter(&'static str),
    /// Answers 500 with no effect, and replays that for its key.
    ServerErrorBefore,
    /// Takes effect, answers 500, and replays that for its key. A refund that the provider refuses
    /// has no effect to hide, so it keeps its answer.
    ServerErrorAfter,
    /// A confirmation shows as `processing`, or a refund as `pending`, until `Provider::settle`.
    Stall,
    /// A refund is accepted and has the status `failed`.
    FailRefund,
    /// [`Self::FailRefund`], kept back as by [`Self::Stall`].
    StallThenFailRefund,
}
