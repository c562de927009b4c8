//! Compares how much of each thing there should be with how much there is.

use std::{collections::HashMap, fmt::Debug, hash::Hash};

use super::{Kind, Verdict};

impl Verdict {
    /// Sums each side by thing, and reports the things whose sums differ.
    pub(super) fn balance<Thing: Hash + Eq + Debug>(
        &mut self,
        subject: &'static str,
        expected: impl IntoIterator<Item = (Thing, i64)>,
        found: impl IntoIterator<Item = (Thing, i64)>,
    ) {
        let mut sums = HashMap::<Thing, (i64, i64)>::new();
        for (thing, amount) in expected {
            sums.entry(thing).or_default().0 += amount;
        }
        for (thing, amount) in found {
            sums.entry(thing).or_default().1 += amount;
        }
        for (thing, (expected, found)) in sums {
            let kind = match expected {
                _ if found == expected => continue,
                _ if found < expected => Kind::Lost,
                0 => Kind::Phantom,
                _ => Kind::Doubled,
            };
            self.report(kind, subject, format_args!("{thing:?}: {found}, not {expected}"));
        }
    }

    /// A [`balance`](Self::balance) of things that each count as one.
    pub(super) fn pair_off<Thing: Hash + Eq + Debug>(
        &mut self,
        subject: &'static str,
        expected: impl IntoIterator<Item = Thing>,
        found: impl IntoIterator<Item = Thing>,
    ) {
        let one = |thing| (thing, 1);
        self.balance(subject, expected.into_iter().map(one), found.into_iter().map(one));
    }
}
