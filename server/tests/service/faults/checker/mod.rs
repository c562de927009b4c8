//! Works out from the callers' history what must exist, and compares that with what does.
//!
//! It uses the API's messages and nothing else of the server. Its time is linear in the history.

mod answers;
mod balance;
mod blog;
mod erasure;
mod events;
mod money;
mod orders;
mod prices;

use std::{fmt, sync::Arc};

use super::{facts::Facts, history::Operation, tally::Tally};

/// How many violations of each sort are shown.
const EXAMPLES: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    /// There is more of it than was acknowledged.
    Doubled,
    /// There is less of it than was acknowledged.
    Lost,
    /// It exists, and nothing of the sort was acknowledged.
    Phantom,
    /// The answers cannot all be true.
    Contradiction,
    Unfinished,
}

pub struct Violation {
    pub kind: Kind,
    /// What is at fault, such as "view" or "charge".
    pub subject: &'static str,
    detail: String,
}

impl fmt::Debug for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} {}: {}", self.kind, self.subject, self.detail)
    }
}

#[derive(Default)]
pub struct Verdict(pub Vec<Violation>);

impl Verdict {
    pub fn has(&self, kind: Kind, subject: &str) -> bool {
        self.0.iter().any(|violation| violation.kind == kind && violation.subject == subject)
    }

    #[track_caller]
    pub fn assert_clean(&self) {
        assert!(self.0.is_empty(), "{self:?}");
    }

    fn report(&mut self, kind: Kind, subject: &'static str, detail: impl fmt::Debug) {
        self.0.push(Violation { kind, subject, detail: format!("{detail:?}") });
    }
}

impl fmt::Debug for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = Tally::default();
        for violation in &self.0 {
            let name = format!("{:?} {}", violation.kind, violation.subject);
            counts.count(&name);
            if counts.of(&name) <= EXAMPLES {
                writeln!(f, "{violation:?}")?;
            }
        }
        write!(f, "Violations\n{counts}")
    }
}

pub fn check(history: &[Arc<Operation>], facts: &Facts) -> Verdict {
    let mut verdict = Verdict::default();
    answers::check(history, facts, &mut verdict);
    let posts = blog::check(history, facts, &mut verdict);
    let orders = orders::check(history, facts, &mut verdict);
    prices::check(history, facts, &mut verdict);
    erasure::check(history, (&posts, &orders), facts, &mut verdict);
    money::check(&orders, facts, &mut verdict);
    events::check(&posts, &orders, facts, &mut verdict);
    for what in &facts.unfinished {
        verdict.report(Kind::Unfinished, "work", what);
    }
    verdict
}
