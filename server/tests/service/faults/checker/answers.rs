//! Each key has one final answer, and the database remembers that one until the key expires.

use std::{collections::HashSet, sync::Arc};

use super::{Kind, Verdict};
use crate::faults::{
    facts::Facts,
    history::{Answer, Operation},
};

pub fn check(history: &[Arc<Operation>], facts: &Facts, verdict: &mut Verdict) {
    let (mut told, mut expired) = (Vec::new(), HashSet::new());
    for operation in history {
        if !operation.answers_agree() {
            verdict.report(Kind::Contradiction, "answer", operation);
        }
        match operation.answer() {
            Some(Answer::Wrong(_)) => verdict.report(Kind::Contradiction, "error", operation),
            None => verdict.report(Kind::Unfinished, "operation", operation),
            _ if operation.is_expired() => drop(expired.insert(operation.key)),
            Some(Answer::Done(_) | Answer::Erased) => told.push((operation.key, Some(0))),
            Some(Answer::Refused { code, .. }) => told.push((operation.key, Some(code))),
            Some(Answer::Void) => told.push((operation.key, None)),
        }
    }
    let stored = facts.keys.iter().map(|stored| (stored.key(), stored.code));
    let (overdue, kept): (Vec<_>, _) = stored.partition(|(key, _)| expired.contains(key));
    verdict.pair_off("key", told, kept);
    verdict.pair_off("expired key", [], overdue);
}
