//! What an examination found, for programs and for people.

use std::{collections::HashSet, fmt, time::Duration};

use comfy_table::{ColumnConstraint, ContentArrangement, Table, Width, presets};
use indicatif::HumanBytes;
use serde::Serialize;

use super::{
    finding::{Finding, Kind},
    plans::{Check, Verdict},
};

const WIDTH: u16 = 120;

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
}

impl Report {
    /// Each fix once, though several queries may share one.
    pub fn fixes(&self) -> Vec<&str> {
        let mut seen = HashSet::new();
        let fixes = self.findings.iter().filter_map(|finding| finding.fix.as_deref());
        fixes.filter(|fix| seen.insert(*fix)).collect()
    }
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.plans.is_empty() {
            let rows = self.plans.iter().map(plan_row);
            writeln!(f, "{}\n", table(["Query", "Index", "Plan", "Pages"], rows))?;
        }
        if !self.findings.is_empty() {
            let rows = self.findings.iter().map(finding_row);
            writeln!(f, "{}\n", table(["Finding", "Name", "Table", "Size", "Scans", "Why"], rows))?;
        }
        // Outside the table, so that they can be copied whole.
        let fixes = self.fixes();
        if !fixes.is_empty() {
            writeln!(f, "To fix, one statement at a time:")?;
            fixes.iter().try_for_each(|fix| writeln!(f, "  {}", printable(fix)))?;
            writeln!(f)?;
        }

        let age = humantime::format_duration(Duration::from_secs(self.statistics_age_seconds));
        writeln!(f, "Indexes examined: {}. Scans have been counted for {age}.", self.indexes)?;
        if self.unscanned > 0 {
            let count = self.unscanned;
            writeln!(
                f,
                "Never scanned, but too soon to call unused: {count} (see --unused-after)."
            )?;
        }
        match self.findings.len() {
            0 => write!(f, "Nothing needs action."),
            1 => write!(f, "1 finding needs action."),
            count => write!(f, "{count} findings need action."),
        }
    }
}

fn plan_row(check: &Check) -> [String; 4] {
    let verdict = match check.verdict {
        Verdict::Sound => "sound",
        Verdict::SmallTable => "small table",
        Verdict::Faulty => "FAULTY",
    };
    [check.query.into(), check.index.into(), verdict.into(), or_dash(check.pages)]
}

fn finding_row(finding: &Finding) -> [String; 6] {
    let kind = match finding.kind {
        Kind::Plan => "plan",
        Kind::Invalid => "invalid",
        Kind::Duplicate => "duplicate",
        Kind::Redundant => "redundant",
        Kind::UnindexedForeignKey => "unindexed foreign key",
        Kind::Unused => "unused",
    };
    let table = finding.schema.as_ref().zip(finding.table.as_ref());
    let query = finding.query.map(|query| format!("{query}: ")).unwrap_or_default();
    [
        kind.into(),
        finding.subject().into(),
        or_dash(table.map(|(schema, table)| format!("{schema}.{table}"))),
        or_dash(finding.size_bytes.map(|bytes| HumanBytes(bytes.unsigned_abs()))),
        or_dash(finding.scans),
        query + &finding.reason,
    ]
}

/// Only the last column wraps, so that a name can be searched for and copied.
fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let mut constraints = [ColumnConstraint::ContentWidth; N];
    constraints[N - 1] = ColumnConstraint::LowerBoundary(Width::Fixed(40));
    Table::new()
        .load_preset(presets::NOTHING)
        .set_content_arrangement(ContentArrangement::Dynamic)
        .set_width(WIDTH)
        .set_header(header)
        .add_rows(rows.map(|row| row.map(|cell| printable(&cell))))
        .set_constraints(constraints)
        .trim_fmt()
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}

/// Whoever names an index must not get to steer the operator's terminal.
fn printable(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}
