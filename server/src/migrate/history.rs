//! The migrations that a binary carries.

use std::fmt;

use anyhow::{Context, bail, ensure};
use sha2::{Digest, Sha256};

/// The first line of a migration that PostgreSQL cannot run in a transaction.
const NO_TRANSACTION: &str = "-- no-transaction";

/// What people call a migration: `0002_posts` for the file `0002_posts.sql`.
#[derive(Clone, Debug, PartialEq, Eq, sqlx::FromRow)]
pub struct Label {
    pub number: i64,
    pub name: String,
}

impl Label {
    fn of_file(file: &str) -> Option<Self> {
        let (number, name) = file.strip_suffix(".sql")?.split_once('_')?;
        Some(Self { number: number.parse().ok()?, name: name.to_owned() })
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:04}_{}", self.number, self.name)
    }
}

pub(super) type Checksum = [u8; 32];

#[derive(Clone, Debug)]
pub(super) struct Migration {
    pub label: Label,
    pub sql: String,
    pub checksum: Checksum,
    pub transactional: bool,
}

impl Migration {
    fn parse(file: &str, text: &str) -> anyhow::Result<Self> {
        let label = Label::of_file(file)
            .with_context(|| format!("migration {file} must be named like 0001_clients.sql"))?;
        // What a checkout or an editor does to a file is not an edit.
        let sql = text.trim_start_matches('\u{feff}').replace("\r\n", "\n").trim().to_owned();
        let transactional = !sql.starts_with(NO_TRANSACTION);
        ensure!(
            transactional || sql.contains("IF NOT EXISTS") || sql.contains("IF EXISTS"),
            "migration {label} has no transaction, so a crash can make it run twice: \
             write it with IF NOT EXISTS or IF EXISTS"
        );
        Ok(Self { label, checksum: Sha256::digest(&sql).into(), sql, transactional })
    }
}

/// Migrations in the order of their numbers. No two share a number or their content.
#[derive(Clone, Debug)]
pub struct History(Vec<Migration>);

impl History {
    /// The service's own migrations.
    pub fn embedded() -> anyhow::Result<Self> {
        let files: Option<Vec<_>> = onceward_api::MIGRATIONS
            .files()
            .map(|file| file.path().to_str().zip(file.contents_utf8()))
            .collect();
        Self::from_files(&files.context("a migration is not UTF-8")?)
    }

    /// Takes pairs of a file's name and its text, in any order.
    pub fn from_files(files: &[(&str, &str)]) -> anyhow::Result<Self> {
        let mut migrations: Vec<Migration> = Vec::new();
        for (file, text) in files {
            let new = Migration::parse(file, text)?;
            for old in &migrations {
                let (a, b) = (&old.label, &new.label);
                if a.number == b.number {
                    bail!("migrations {a} and {b} share a number: renumber one");
                }
                if old.checksum == new.checksum {
                    bail!(
                        "migrations {a} and {b} have the same content: add a comment to the newer"
                    );
                }
            }
            migrations.push(new);
        }
        migrations.sort_by_key(|migration| migration.label.number);
        Ok(Self(migrations))
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &Migration> {
        self.0.iter()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn checksum(text: &str) -> String {
        hex::encode(Migration::parse("1_a.sql", text).unwrap().checksum)
    }

    #[test]
    fn the_checksum_is_pinned_because_ledgers_are_keyed_by_it() {
        assert_eq!(
            checksum("SELECT 1;\n"),
            "17db4fd369edb9244b9f91d9aeed145c3d04ad8ba6e95d06247f07a63527d11a"
        );
    }

    #[test]
    fn line_endings_and_a_byte_order_mark_are_not_content() {
        let plain = checksum("SELECT 1;\nSELECT 2;\n");
        assert_eq!(checksum("\u{feff}SELECT 1;\r\nSELECT 2;"), plain);
        assert_ne!(checksum("SELECT 1;\nSELECT 3;\n"), plain);
    }

    #[test]
    fn an_ambiguous_or_unsafe_history_is_refused_with_its_cause() {
        let unrepeatable = "-- no-transaction\nCREATE INDEX CONCURRENTLY i ON t (a)";
        let cases: [(&[_], _); 4] = [
            (&[("posts.sql", "A")], "must be named like"),
            (&[("1_a.sql", "A"), ("01_b.sql", "B")], "share a number"),
            (&[("1_a.sql", "A"), ("2_b.sql", "A")], "same content"),
            (&[("1_a.sql", unrepeatable)], "IF NOT EXISTS"),
        ];
        for (files, cause) in cases {
            let error = History::from_files(files).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
