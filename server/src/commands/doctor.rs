//! `onceward doctor`

use std::{io, process::ExitCode, time::Duration};

use indicatif::HumanBytes;

use super::output;
use crate::{
    database::DatabaseArgs,
    doctor::{
        self, Finding, Kind, Report, SMALL_TABLE, Thresholds,
        plans::{Check, Verdict},
    },
    queries,
};

#[derive(clap::Args)]
#[command(after_help = "It only reads, and works on any PostgreSQL database. It exits 1 if \
                        something needs action.\n\n\
                        Example:\n  onceward doctor --database-url postgres://localhost/blog")]
pub struct Args {
    /// Print the report as JSON
    #[arg(long)]
    json: bool,

    /// How old the statistics must be before an index is called unused. The default lets a
    /// monthly job run first
    #[arg(long, value_name = "AGE", default_value = "32d", value_parser = humantime::parse_duration)]
    unused_after: Duration,

    /// Leave out the findings about this index or foreign key. Repeat it for several
    #[arg(long, value_name = "NAME")]
    ignore: Vec<String>,

    #[command(flatten)]
    database: DatabaseArgs,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let database = args.database.open().await?;
    let thresholds = Thresholds { unused_after: args.unused_after, small_table: SMALL_TABLE };
    let mut report = doctor::examine(
        database.connect_own_session().await?,
        &database.site,
        &queries::all(),
        thresholds,
    )
    .await?;
    report.findings.retain(|finding| !args.ignore.iter().any(|name| name == finding.subject()));
    match args.json {
        true => output::print(serde_json::to_string_pretty(&report)?)?,
        false => print(&report)?,
    }
    Ok(if report.findings.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

fn print(report: &Report) -> io::Result<()> {
    section(["QUERY", "INDEX", "PLAN", "PAGES"], report.plans.iter().map(plan_row))?;
    let header = ["FINDING", "NAME", "TABLE", "SIZE", "SCANS", "WHY"];
    section(header, report.findings.iter().map(finding_row))?;
    let fixes = report.fixes().into_iter().map(|fix| [fix.to_owned()]);
    section(["TO FIX, ONE STATEMENT AT A TIME"], fixes)?;

    let Report { indexes, unscanned, .. } = report;
    let age = output::age(Duration::from_secs(report.statistics_age_seconds));
    output::print(format!("Indexes examined: {indexes}. Scans have been counted for {age}."))?;
    if report.has_citus {
        output::print(
            "Citus runs the queries on its workers, so their plans, the sizes of indexes and \
             whether one is unused cannot be checked here.",
        )?;
    }
    if *unscanned > 0 {
        output::print(format!(
            "Never scanned, but too soon to call unused: {unscanned} (see --unused-after)."
        ))?;
    }
    match report.findings.len() {
        0 => output::print("Nothing needs action."),
        1 => output::print("1 finding needs action."),
        count => output::print(format!("{count} findings need action.")),
    }
}

fn section<const N: usize>(
    header: [&str; N],
    rows: impl ExactSizeIterator<Item = [String; N]>,
) -> io::Result<()> {
    if rows.len() > 0 {
        output::print_table(header, rows)?;
        output::print("")?;
    }
    Ok(())
}

fn plan_row(check: &Check) -> [String; 4] {
    let verdict = match check.verdict {
        Verdict::Sound => "sound",
        Verdict::SmallTable => "small table",
        Verdict::Faulty => "FAULTY",
        Verdict::NotPermitted => "not permitted",
        Verdict::OnWorker => "not checked",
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

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or_else(|| "-".into(), |value| value.to_string())
}
