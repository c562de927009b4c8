//! `onceward client`

use std::{path::PathBuf, time::Duration};

use sqlx::PgConnection;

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

/// After a restore, gives the local database's folder a token if it lacks the right one. A backup
/// has only hashes, and services may still hold the old token, so that keeps working too.
pub async fn renew_local_token(
    database: &Database,
    connection: &mut PgConnection,
) -> anyhow::Result<()> {
    const INDEFINITELY: Duration = Duration::from_secs(100 * 365 * 24 * 3600);
    let Some(dir) = token_dir(database) else { return Ok(()) };
    let kept = local::token(&dir)?.map(|text| Token::new(&text));
    let needs_token = |client: &clients::Client| {
        client.name == local::CLIENT
            && client.revoke_time.is_none()
            && kept.as_ref().is_none_or(|kept| !client.has(kept))
    };
    if clients::list(connection).await?.iter().any(needs_token) {
        let token = Token::generate();
        clients::rotate(connection, local::CLIENT, &token, Some(INDEFINITELY)).await?;
        save_if_local(database, local::CLIENT, &token)?;
    }
    Ok(())
}

fn save_and_print(database: &Database, name: &str, token: &Token) -> anyhow::Result<()> {
    save_if_local(database, name, token)?;
    Ok(output::print(token.expose())?)
}

fn save_if_local(database: &Database, name: &str, token: &Token) -> anyhow::Result<()> {
    if let Some(dir) = token_dir(database).filter(|_| name == local::CLIENT) {
        local::write_private(&dir, local::TOKEN_FILE, token.expose())?;
    }
    Ok(())
}

fn token_dir(database: &Database) -> Option<PathBuf> {
    Some(local::site_dir(database.local.as_ref()?.dir(), &database.site))
}
