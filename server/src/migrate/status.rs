//! Tells, from a history and a ledger, what became of each migration.

use anyhow::bail;
use chrono::{DateTime, Utc};

use super::{
    history::{History, Label, Migration},
    ledger::Record,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    Applied,
    Pending,
    /// Another process is applying it now.
    Running,
    /// It was started and did not take effect. The next `apply` tries it again.
    Failed {
        error: String,
    },
    /// It was applied with other content, which had the checksum `recorded`.
    Edited {
        recorded: Vec<u8>,
    },
    /// The same content was applied under another label.
    Renumbered {
        from: Label,
    },
    /// Only the ledger has it, as when a newer binary has migrated the database.
    Unknown,
}

#[derive(Clone, Debug)]
pub struct Entry {
    pub label: Label,
    pub state: State,
    pub applied_at: Option<DateTime<Utc>>,
}

impl Entry {
    pub(super) fn log_if_surprising(&self) {
        let migration = &self.label;
        match &self.state {
            State::Renumbered { from } => tracing::warn!(
                %migration, %from,
                "a migration was applied under another name; `onceward migrate repair` records this one"
            ),
            State::Unknown => {
                tracing::info!(%migration, "the database has a migration that this binary lacks");
            }
            _ => {}
        }
    }
}

/// One entry for each migration of the history, in order, and then one for each unknown record.
/// `migrating` says whether some other process holds the lock.
pub(super) fn compare(history: &History, mut records: Vec<Record>, migrating: bool) -> Vec<Entry> {
    // Content is the most reliable, so every migration is matched by it before any by its label.
    // Matching by name keeps one that was both renumbered and edited from running again.
    let matchers: [fn(&Migration, &Record) -> bool; 3] = [
        |migration, record| record.checksum == migration.checksum,
        |migration, record| record.label.name == migration.label.name,
        |migration, record| record.label.number == migration.label.number,
    ];
    let mut pairs: Vec<_> = history.iter().map(|migration| (migration, None)).collect();
    for same in matchers {
        for (migration, found) in pairs.iter_mut().filter(|(_, found)| found.is_none()) {
            let position = records.iter().position(|record| same(migration, record));
            *found = position.map(|position| records.remove(position));
        }
    }

    let known = pairs.into_iter().map(|(migration, record)| Entry {
        label: migration.label.clone(),
        applied_at: record.as_ref().and_then(|record| record.applied_at),
        state: record.map_or(State::Pending, |record| state(migration, record, migrating)),
    });
    let unknown = records.into_iter().map(|Record { label, applied_at, .. }| Entry {
        label,
        state: State::Unknown,
        applied_at,
    });
    known.chain(unknown).collect()
}

fn state(migration: &Migration, record: Record, migrating: bool) -> State {
    match record {
        Record { applied_at: None, error: Some(error), .. } => State::Failed { error },
        Record { applied_at: None, .. } if migrating => State::Running,
        Record { applied_at: None, .. } => State::Failed { error: "it was interrupted".into() },
        Record { checksum, .. } if checksum != migration.checksum => {
            State::Edited { recorded: checksum }
        }
        Record { label, .. } if label != migration.label => State::Renumbered { from: label },
        Record { .. } => State::Applied,
    }
}

/// The migrations that have yet to take effect. After an edit nobody knows what the schema is, so
/// that is an error.
pub(super) fn outstanding(entries: &[Entry]) -> anyhow::Result<Vec<Label>> {
    let mut outstanding = Vec::new();
    for Entry { label, state, .. } in entries {
        match state {
            State::Pending | State::Running | State::Failed { .. } => {
                outstanding.push(label.clone());
            }
            State::Edited { .. } => bail!(
                "migration {label} was edited after it was applied. Restore it and put the change \
                 in a new migration or, if the schema already matches it, run \
                 `onceward migrate repair --accept-edit {}`",
                label.number
            ),
            State::Applied | State::Renumbered { .. } | State::Unknown => {}
        }
    }
    Ok(outstanding)
}
