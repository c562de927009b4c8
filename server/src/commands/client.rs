//! `onceward client`

use std::time::Duration;

use super::output;
use crate::{
    auth::{Scope, Token, clients},
    database::{Database, DatabaseArgs},
    flags::duration,
    serve::local,
};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  TOKEN=$(onceward client add storefront --scope orders.write)")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    database: DatabaseArgs,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Add a client and print its token, which is shown only this once
    Add {
        /// What to call it
        name: String,
        /// What it may do. Repeat it, or list several
        #[arg(long, required = true, num_args = 1.., value_delimiter = ',')]
        scope: Vec<Scope>,
    },
    /// List the clients
    List,
    /// Replace a client's token and print the new one. Its idempotency keys stay its own
    Rotate {
        /// The client's name
        name: String,
        /// How long the old token goes on working [default: it stops, and so do earlier ones]
        #[arg(long, value_name = "TIME", value_parser = duration)]
        grace: Option<Duration>,
    },
    /// Replace a client's scopes, on every server within 5 seconds
    Scopes {
        /// The client's name
        name: String,
        /// What it may do from now on. Repeat it, or list several
        #[arg(long, required = true, num_args = 1.., value_delimiter = ',')]
        scope: Vec<Scope>,
    },
    /// Stop a client's token from working, on every server within 5 seconds
    Revoke {
        /// The client's name
        name: String,
    },
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let database = args.database.open().await?;
    let token = Token::generate();
    match args.action {
        Action::Add { name, scope } => {
            clients::add(&mut database.connect_migrated().await?, &name, &scope, &token).await?;
            save_and_print(&database, &name, &token)
        }
        Action::Rotate { name, grace } => {
            clients::rotate(&mut database.connect_set_up().await?, &name, &token, grace).await?;
            save_and_print(&database, &name, &token)
        }
        Action::Scopes { name, scope } => {
            clients::set_scopes(&mut database.connect_set_up().await?, &name, &scope).await?;
            let scopes = Vec::from_iter(scope.iter().map(Scope::to_string));
            Ok(output::print(format!("{name} has {}", scopes.join(",")))?)
        }
        Action::Revoke { name } => {
            clients::revoke(&mut database.connect_set_up().await?, &name).await?;
            Ok(output::print(format!("Revoked {name}"))?)
        }
        Action::List => {
            let clients = clients::list(&mut database.connect_set_up().await?).await?;
            let rows = clients.into_iter().map(|client| {
                let state = match (client.revoke_time, client.grace_end_time) {
                    (Some(time), _) => format!("revoked {}", output::time(time)),
                    (_, Some(time)) => format!("active; old token until {}", output::time(time)),
                    _ => "active".into(),
                };
                [client.name, client.scopes.join(","), output::time(client.create_time), state]
            });
            Ok(output::print_table(["NAME", "SCOPES", "CREATED", "STATE"], rows)?)
        }
    }
}

fn save_and_print(database: &Database, name: &str, token: &Token) -> anyhow::Result<()> {
    if name == local::CLIENT
        && let Some(dir) = local::dir_of(database)
    {
        local::save_token(&dir, token)?;
    }
    Ok(output::print(token.expose())?)
}
