//! `onceward import`

use std::{path::PathBuf, process::ExitCode};

use clap::builder::NonEmptyStringValueParser;

use super::{output, remote::Remote};
use crate::markdown::import::{self, Options};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  onceward import my-site --dry-run
  onceward import content/posts --server https://blog.example:50051")]
pub struct Args {
    /// A folder of posts, or a whole Astro, Eleventy, Hexo, Hugo, Jekyll or Zola site
    dir: PathBuf,

    /// Say what would change, and write nothing
    #[arg(long)]
    dry_run: bool,

    /// Replace posts that came from somewhere else, or that changed as well as their files
    #[arg(long)]
    overwrite: bool,

    /// The name that tells this site's posts from another's [default: its folder's name]
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    source: Option<String>,

    /// The front matter field that holds a post's date, if it has an unusual name
    #[arg(long, value_name = "NAME", value_parser = NonEmptyStringValueParser::new())]
    date_field: Option<String>,

    #[command(flatten)]
    remote: Remote,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let Args { dir, dry_run, overwrite, source, date_field, remote } = args;
    let options = Options { dry_run, overwrite, site_name: source, date_field };
    let report = import::run(remote.client()?, &dir, options).await?;
    output::print(format_args!("{}{report}", if dry_run { "Dry run: " } else { "" }))?;
    match report.stopped_by {
        Some(error) => Err(error.context("the import stopped early, and can be run again")),
        None => Ok(if report.failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }),
    }
}
