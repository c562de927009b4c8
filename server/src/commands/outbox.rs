//! `onceward outbox`

use std::time::Duration;

use anyhow::{Context, ensure};
use sqlx::PgConnection;
use uuid::Uuid;

use super::output;
use crate::{database::DatabaseArgs, outbox::backlog};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  onceward outbox retry --destination webhook")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    database: DatabaseArgs,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Count the messages of each destination, and list them, dead letters first
    List {
        /// How many to list at most
        #[arg(long, value_name = "N", default_value_t = 100)]
        limit: u32,
    },
    /// Send dead letters again, and cut short the wait of messages that have failed
    Retry(Selection),
    /// Delete dead letters, which are then never sent
    Discard(Selection),
    /// Delete the messages of a destination that no server has any more, and queue no more for it
    Forget {
        /// Its name, as `list` shows it
        destination: String,
    },
}

#[derive(clap::Args)]
struct Selection {
    /// Only these messages
    ids: Vec<Uuid>,
    /// Only messages for this destination
    #[arg(long, value_name = "NAME")]
    destination: Option<String>,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let database = args.database.open().await?;
    let mut connection = database.connect_set_up().await?;
    match args.action {
        Action::List { limit } => list(&mut connection, limit).await?,
        Action::Retry(Selection { ids, destination }) => {
            let count = backlog::retry(&mut connection, destination.as_deref(), &ids).await?;
            ensure!(
                count > 0 || ids.is_empty(),
                "no such message has failed, or it is locked; see `onceward outbox list`"
            );
            output::print(format!("Queued again: {count}"))?;
        }
        Action::Discard(Selection { ids, destination }) => {
            ensure!(
                destination.is_some() || !ids.is_empty(),
                "name the dead letters to delete, by their ids or with --destination"
            );
            let count = backlog::discard(&mut connection, destination.as_deref(), &ids).await?;
            ensure!(count > 0, "there is no such dead letter; see `onceward outbox list`");
            output::print(format!("Dead letters deleted: {count}"))?;
        }
        Action::Forget { destination } => {
            let count = backlog::forget(&mut connection, &destination).await?;
            let count =
                count.context("there is no such destination; see `onceward outbox list`")?;
            output::print(format!("Forgot {destination}. Messages deleted: {count}"))?;
        }
    }
    Ok(())
}

async fn list(connection: &mut PgConnection, limit: u32) -> anyhow::Result<()> {
    let mut totals = backlog::Counter::default().totals(connection).await?;
    totals.retain(|totals| totals.is_active || totals.waiting + totals.dead > 0);
    let totals = totals.into_iter().map(|totals| {
        let oldest = output::age(Duration::try_from_secs_f64(totals.oldest).unwrap_or_default());
        [totals.destination, totals.waiting.to_string(), totals.dead.to_string(), oldest]
    });
    output::print_table(["DESTINATION", "WAITING", "DEAD", "OLDEST"], totals)?;

    let entries = backlog::list(connection, limit).await?;
    if !entries.is_empty() {
        let rows = entries.into_iter().map(|entry| {
            [
                entry.id.to_string(),
                entry.destination,
                entry.kind,
                entry.due_time.map_or("dead".into(), |time| format!("due {}", output::time(time))),
                entry.failures.to_string(),
                entry.last_error.unwrap_or_default(),
            ]
        });
        output::print("")?;
        output::print_table(
            ["ID", "DESTINATION", "TYPE", "STATE", "FAILURES", "LAST ERROR"],
            rows,
        )?;
    }
    Ok(())
}
