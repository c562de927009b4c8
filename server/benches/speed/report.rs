//! Medians, spreads and Markdown tables.

use crate::load::Run;

pub fn header(columns: &[&str]) {
    println!("\n| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

pub fn row(cells: &[String]) {
    println!("| {} |", cells.join(" | "));
}

pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}

/// The median, and half the range as a share of it.
pub fn spread(values: &[f64]) -> String {
    let middle = median(values.iter().copied());
    let (low, high) =
        values.iter().fold((middle, middle), |(low, high), &v| (v.min(low), v.max(high)));
    format!("{middle:.0} ±{:.0}%", (high - low) / middle * 50.0)
}

/// The median of each round's ratio. The machine's speed varies, but little within a round.
pub fn ratio(ours: &[f64], theirs: &[f64]) -> String {
    format!("{:.2}", median(ours.iter().zip(theirs).map(|(ours, theirs)| ours / theirs)))
}

pub fn rates(runs: &[Run]) -> Vec<f64> {
    runs.iter().map(|run| run.per_second).collect()
}

/// The p50 and the p99, in milliseconds.
pub fn latencies(runs: &[Run]) -> String {
    let at = |quantile| median(runs.iter().map(|run| run.milliseconds(quantile)));
    format!("{:.2} / {:.2}", at(0.5), at(0.99))
}
