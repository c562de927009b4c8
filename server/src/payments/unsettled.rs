//! Work that has to wait for the provider's answer.

use std::{fmt::Display, time::Duration};

use onceward_idempotency::{Claim, Verdict};

use crate::rpc::errors::{Error, PAYMENT_UNSETTLED};

/// The decline code, or a refund's failure reason, after an operator's verdict.
pub const BY_OPERATOR: &str = "resolved_by_operator";

/// Recovery may leave work alone for minutes, but a caller has a customer waiting.
const LONGEST_PUSHBACK: Duration = Duration::from_secs(5);

/// A verdict that an operator gave with `--force`. It ends what would otherwise stay unsettled.
pub fn forced_verdict(claim: &Claim) -> Option<Verdict> {
    claim.verdict().filter(|_| claim.is_verdict_forced())
}

/// `what` should carry the ids by which an operator finds it: `key list` shows this message.
pub fn unsettled(claim: &Claim, what: impl Display, why: impl Display) -> Error {
    let verdict = match claim.verdict() {
        Some(_) if !claim.is_verdict_forced() => {
            "; an operator's verdict waits for the provider's confirmation, or for --force"
        }
        _ => "",
    };
    PAYMENT_UNSETTLED
        .because(format!("{what} is not settled: {why}{verdict}; retry with the same key"))
        .retry_after(claim.backoff().min(LONGEST_PUSHBACK))
}
