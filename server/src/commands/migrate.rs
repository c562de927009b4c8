//! `onceward migrate`

use std::{io, process::ExitCode};

use super::output;
use crate::{
    database::DatabaseArgs,
    migrate::{self, Entry, History, Migrator, State},
};

#[derive(clap::Args)]
#[command(
    after_help = "With no command, it applies the migrations that are pending or failed.\n\n\
                        Example:\n  onceward migrate status"
)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
    #[command(flatten)]
    database: DatabaseArgs,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show what became of each migration. Exits 1 if one failed or was edited
    Status,
    /// Record renumbered migrations under their present names. No migration runs
    Repair {
        /// Also record this edited migration as it now reads. The schema must already match it
        #[arg(long, value_name = "NUMBER")]
        accept_edit: Vec<i64>,
    },
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let database = args.database.open().await?;
    let connection = database.connect_own_session().await?;
    let site = &database.site;
    match args.action {
        None => {
            let applied = migrate::apply_on(connection, site).await?;
            print_each(applied.iter().map(|label| format!("Applied {label}")), "Nothing to apply")?;
        }
        Some(Action::Status) => {
            let entries =
                Migrator::new(connection, site, History::embedded()?).await?.status().await?;
            output::print_table(["MIGRATION", "STATE", "WHEN", "NOTE"], entries.iter().map(row))?;
            let is_stuck =
                |e: &Entry| matches!(e.state, State::Failed { .. } | State::Edited { .. });
            if entries.iter().any(is_stuck) {
                return Ok(ExitCode::FAILURE);
            }
        }
        Some(Action::Repair { accept_edit }) => {
            let mut migrator = Migrator::new(connection, site, History::embedded()?).await?;
            let repaired = migrator.repair(&accept_edit).await?;
            let lines = repaired.iter().map(|entry| format!("Repaired {}", entry.label));
            print_each(lines, "Nothing to repair")?;
            // A repair that leaves an edit, and so the server unable to start, has not succeeded.
            migrator.outstanding().await?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn print_each(mut lines: impl ExactSizeIterator<Item = String>, if_none: &str) -> io::Result<()> {
    match lines.len() {
        0 => output::print(if_none),
        _ => lines.try_for_each(output::print),
    }
}

fn row(Entry { label, state, applied_at }: &Entry) -> [String; 4] {
    let (state, note) = match state {
        State::Applied => ("applied", String::new()),
        State::Pending => ("pending", String::new()),
        State::Running => ("running", "in another process".into()),
        State::Failed { error } => ("failed", error.clone()),
        State::Edited { .. } => {
            let accept = format!("onceward migrate repair --accept-edit {}", label.number);
            ("edited", format!("restore it, or run `{accept}`"))
        }
        State::Renumbered { from } => {
            ("renumbered", format!("it ran as {from}; run `onceward migrate repair`"))
        }
        State::Unknown => ("unknown", "this binary lacks it; a newer one may have it".into()),
    };
    [label.to_string(), state.into(), applied_at.map(output::time).unwrap_or_default(), note]
}
