//! The command line. Results go to standard output, and everything else to standard error.

mod backup;
mod call;
mod client;
mod doctor;
mod export;
mod import;
mod key;
mod migrate;
mod outbox;
mod output;
mod remote;

use std::process::ExitCode;

use clap::{Arg, ArgAction, CommandFactory, FromArgMatches, Parser, builder::BoolishValueParser};

use crate::{
    serve,
    telemetry::{self, Telemetry},
};

const EXAMPLES: &str = "Examples:
  onceward serve
  onceward call ListPosts
  onceward client add storefront --scope orders.write --scope blog.read
  onceward import content/posts --dry-run
  DATABASE_URL=postgres://app@db.internal/shop onceward doctor";

/// A gRPC blog and shop on PostgreSQL whose writes take effect once
#[derive(Parser)]
#[command(name = "onceward", version, after_help = EXAMPLES, max_term_width = 100)]
enum Command {
    /// Migrate the database, then serve the API
    Serve(Box<serve::Settings>),
    /// Call the API with JSON
    Call(call::Args),
    /// Manage the services that may call the API
    Client(client::Args),
    /// Publish a folder of Markdown posts
    Import(import::Args),
    /// Write every post to a folder as Markdown
    Export(export::Args),
    /// Write all data to a file
    Backup(backup::Args),
    /// Load all data from a backup
    Restore(backup::restore::Args),
    /// Check indexes and query plans
    Doctor(doctor::Args),
    /// Apply, show or repair the migrations
    Migrate(migrate::Args),
    /// See and resend webhooks and emails
    Outbox(outbox::Args),
    /// See and settle unfinished requests
    Key(key::Args),
    /// Print a completion script for a shell
    #[command(after_help = "Example:\n  source <(onceward completions bash)")]
    Completions {
        /// The shell to complete in
        shell: clap_complete::Shell,
    },
}

pub async fn run() -> anyhow::Result<ExitCode> {
    let mut interface = with_variables(Command::command());
    let command = Command::from_arg_matches(&interface.clone().get_matches())?;
    crate::tls::install_provider();
    if !matches!(command, Command::Serve(_)) {
        telemetry::start_logs();
    }
    match command {
        Command::Serve(settings) => {
            let telemetry = Telemetry::start(settings.log_format, settings.metrics_listen)?;
            let served = serve::run(*settings, &telemetry).await;
            telemetry.flush().await;
            served?;
        }
        Command::Call(args) => return call::run(args).await,
        Command::Import(args) => return import::run(args).await,
        Command::Export(args) => return export::run(args).await,
        Command::Doctor(args) => return doctor::run(args).await,
        Command::Migrate(args) => return migrate::run(args).await,
        Command::Backup(args) => backup::run(args).await?,
        Command::Restore(args) => backup::restore::run(args).await?,
        Command::Client(args) => client::run(args).await?,
        Command::Outbox(args) => outbox::run(args).await?,
        Command::Key(args) => key::run(args).await?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut interface, "onceward", &mut script);
            output::print(String::from_utf8(script)?)?;
        }
    }
    Ok(ExitCode::SUCCESS)
}

/// An error and its causes on one line, without those that only repeat what is already there.
pub fn explain(error: &anyhow::Error) -> String {
    error.chain().map(ToString::to_string).fold(String::new(), |line, cause| match line.as_str() {
        "" => cause,
        _ if line.contains(&cause) => line,
        _ => format!("{line}: {cause}"),
    })
}

/// Gives every flag its `ONCEWARD_*` variable. Help never shows their values, which may be secret.
fn with_variables(command: clap::Command) -> clap::Command {
    let with_variable = |mut flag: Arg| {
        if let Some(name) = flag.get_long().filter(|_| flag.get_env().is_none()) {
            let variable = format!("ONCEWARD_{}", name.to_uppercase().replace('-', "_"));
            flag = flag.env(variable);
        }
        if matches!(flag.get_action(), ArgAction::SetTrue) {
            flag = flag.value_parser(BoolishValueParser::new());
        }
        flag.hide_env_values(true)
    };
    command.mut_args(with_variable).mut_subcommands(with_variables)
}
