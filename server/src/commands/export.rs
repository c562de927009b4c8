//! `onceward export`

use std::{path::PathBuf, process::ExitCode};

use super::{output, remote::Remote};
use crate::markdown::export;

#[derive(clap::Args)]
#[command(after_help = "Example:\n  onceward export backup")]
pub struct Args {
    /// The folder to write to, which is made if need be
    dir: PathBuf,

    /// Replace files that are there already and differ
    #[arg(long)]
    overwrite: bool,

    #[command(flatten)]
    remote: Remote,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let report = export::run(args.remote.client()?, &args.dir, args.overwrite).await?;
    output::print(&report)?;
    Ok(if report.failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
