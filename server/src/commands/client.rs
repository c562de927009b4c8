//! `onceward client`

use super::table;
use crate::{
    auth::{Scope, Token, clients},
    database::{Database, DatabaseArgs},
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
            hand_over(&database, &name, &token)
        }
        Action::Rotate { name } => {
            clients::rotate(&mut database.connect_set_up().await?, &name, &token).await?;
            hand_over(&database, &name, &token)
        }
        Action::Revoke { name } => {
            clients::revoke(&mut database.connect_set_up().await?, &name).await?;
            Ok(table::print(format!("Revoked {name}"))?)
        }
        Action::List => {
            let clients = clients::list(&mut database.connect_set_up().await?).await?;
            let rows = clients.into_iter().map(|client| {
                let revoked =
                    client.revoke_time.map(|time| format!("revoked {}", table::time(time)));
                let state = revoked.unwrap_or_else(|| "active".into());
                [client.name, client.scopes.join(","), table::time(client.create_time), state]
            });
            Ok(table::print_rows(["NAME", "SCOPES", "CREATED", "STATE"], rows)?)
        }
    }
}

fn hand_over(database: &Database, name: &str, token: &Token) -> anyhow::Result<()> {
    if let Some(local) = database.local.as_ref().filter(|_| name == local::CLIENT) {
        let dir = local::site_dir(local.dir(), &database.site);
        local::write_private(&dir, local::TOKEN_FILE, token.expose())?;
    }
    Ok(table::print(token.expose())?)
}
