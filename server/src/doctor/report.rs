//! What an examination found.

use std::collections::HashSet;

use serde::Serialize;

use super::{finding::Finding, plans::Check};

#[derive(Debug, Serialize)]
pub struct Report {
    pub findings: Vec<Finding>,
    /// Empty unless the database is one of Onceward's.
    pub plans: Vec<Check>,
    /// How many indexes were examined.
    pub indexes: usize,
    /// How many more would be called unused, were the statistics old enough.
    pub unscanned: usize,
    pub statistics_age_seconds: u64,
    /// If so, no plan is checked and no index is called unused: only the workers run queries.
    pub has_citus: bool,
}

impl Report {
    /// Each fix once, though several queries may share one.
    pub fn fixes(&self) -> Vec<&str> {
        let mut seen = HashSet::new();
        let fixes = self.findings.iter().filter_map(|finding| finding.fix.as_deref());
        fixes.filter(|fix| seen.insert(*fix)).collect()
    }
}
