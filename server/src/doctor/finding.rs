//! Something that needs action, with its evidence and its fix.

use serde::Serialize;

use super::catalog::Index;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// One of the service's queries is not served by its index.
    Plan,
    Invalid,
    Duplicate,
    Redundant,
    UnindexedForeignKey,
    Unused,
}

/// Names are as they stand in the catalog, unquoted. Only `fix` is SQL.
#[derive(Debug, Serialize)]
pub struct Finding {
    pub kind: Kind,
    pub schema: Option<String>,
    pub table: Option<String>,
    pub index: Option<String>,
    pub covered_by: Option<String>,
    pub constraint: Option<String>,
    pub query: Option<&'static str>,
    pub reason: String,
    /// Of the index or, for a foreign key, of its table.
    pub size_bytes: Option<i64>,
    /// Of the index or, for a foreign key, the sequential scans of its table.
    pub scans: Option<i64>,
    pub fix: Option<String>,
}

impl Finding {
    pub(super) fn new(kind: Kind, reason: String, fix: Option<String>) -> Self {
        Self {
            kind,
            schema: None,
            table: None,
            index: None,
            covered_by: None,
            constraint: None,
            query: None,
            reason,
            size_bytes: None,
            scans: None,
            fix,
        }
    }

    pub(super) fn about(self, index: &Index) -> Self {
        Self {
            schema: Some(index.schema.clone()),
            table: Some(index.table.clone()),
            index: Some(index.name.clone()),
            size_bytes: Some(index.size_bytes),
            scans: Some(index.scans),
            ..self
        }
    }

    /// The name of the index or the foreign key.
    pub fn subject(&self) -> &str {
        self.index.as_deref().or(self.constraint.as_deref()).unwrap_or_default()
    }
}
