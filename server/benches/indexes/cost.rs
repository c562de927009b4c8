//! What a statement costs, and tables of such costs.

use std::fmt;

use anyhow::{Context, ensure};
use onceward::doctor::plans::explain::{self, Arguments, Mode};
use sqlx::PgConnection;

const RUNS: usize = 5;

#[derive(Clone, Copy)]
pub struct Cost {
    pub pages: f64,
    pub milliseconds: f64,
}

/// The median run of `sql`, with the arguments that `sample` selects, after one to warm the cache.
pub async fn cost(
    connection: &mut PgConnection,
    sql: &str,
    mode: Mode,
    sample: &str,
) -> anyhow::Result<Cost> {
    let mut runs = Vec::new();
    for _ in 0..=RUNS {
        let arguments = Arguments::sample(connection, sample).await?.context("no sample")?;
        let plan = explain::measure(connection, sql, mode, &arguments).await?;
        ensure!(plan.root.any(&|node| node.rows > 0.0), "nothing was found for {sample}");
        runs.push(Cost { pages: plan.root.pages() as f64, milliseconds: plan.milliseconds });
    }
    runs.remove(0);
    runs.sort_by(|a, b| a.milliseconds.total_cmp(&b.milliseconds));
    Ok(runs[RUNS / 2])
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.pages {
            pages if pages.fract() == 0.0 => write!(f, "{}", thousands(pages as u32))?,
            pages => write!(f, "{pages:.1}")?,
        }
        match self.milliseconds {
            time if time < 1.0 => write!(f, " ({:.0} µs)", time * 1000.0),
            time if time < 10.0 => write!(f, " ({time:.1} ms)"),
            time => write!(f, " ({time:.0} ms)"),
        }
    }
}

pub fn thousands(count: u32) -> indicatif::HumanCount {
    indicatif::HumanCount(count.into())
}

pub struct Table<const N: usize> {
    pub title: String,
    pub columns: [&'static str; N],
    pub rows: Vec<(String, [Cost; N])>,
}

impl<const N: usize> Table<N> {
    pub fn new(title: &str, columns: [&'static str; N]) -> Self {
        Self { title: title.to_owned(), columns, rows: Vec::new() }
    }
}

/// As Markdown.
impl<const N: usize> fmt::Display for Table<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "| {}: pages (time) | {} |", self.title, self.columns.join(" | "))?;
        writeln!(f, "|---|{}", "--:|".repeat(N))?;
        for (label, costs) in &self.rows {
            writeln!(f, "| {label} | {} |", costs.map(|cost| cost.to_string()).join(" | "))?;
        }
        Ok(())
    }
}
