//! Each key has one final answer, and the database remembers that one.

use std::sync::Arc;

use super::{Kind, Verdict};
use crate::faults::{
    facts::Facts,
    history::{Answer, Key, Operation},
};

pub fn check(history: &[Arc<Operation>], facts: &Facts, verdict: &mut Verdict) {
    let mut told = Vec::new();
    for operation in history {
        if operation.answer_count() > 1 {
            verdict.report(Kind::Contradiction, "answer", operation);
        }
        match operation.answer() {
            Some(Answer::Done(_)) => told.push((operation.key, Some(0))),
            Some(Answer::Refused { code, .. }) => told.push((operation.key, Some(code))),
            Some(Answer::Void) => told.push((operation.key, None)),
            Some(Answer::Wrong(_)) => verdict.report(Kind::Contradiction, "error", operation),
            None => verdict.report(Kind::Unfinished, "operation", operation),
        }
    }
    let stored = facts.keys.iter().map(|stored| {
        (Key { client: stored.client as usize, number: stored.number as usize }, stored.code)
    });
    verdict.pair_off("key", told, stored);
}
