//! `onceward key`

use std::collections::HashMap;

use anyhow::{bail, ensure};
use onceward_idempotency::Verdict;

use super::output;
use crate::{auth::clients, database::DatabaseArgs};

#[derive(clap::Args)]
#[command(after_help = "Example:\n  onceward key resolve storefront refund-17 did-not-happen")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    database: DatabaseArgs,
}

#[derive(clap::Subcommand)]
enum Action {
    /// List the payments and refunds that have begun and not finished, oldest first
    List {
        /// How many to show at most
        #[arg(long, value_name = "N", default_value_t = 1000)]
        limit: u32,
    },
    /// Say what the provider's records show, for a request that recovery cannot settle
    ///
    /// A running server finishes the request once the provider confirms your verdict. Where the
    /// provider has a final answer of its own, that answer wins.
    Resolve {
        /// The client's name
        client: String,
        /// The idempotency key
        key: String,
        /// Whether the money moved
        verdict: GivenVerdict,
        /// Go by the verdict without the provider's confirmation. If it is wrong, a card can be
        /// charged or refunded twice
        #[arg(long)]
        force: bool,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum GivenVerdict {
    Happened,
    DidNotHappen,
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let database = args.database.open().await?;
    let mut connection = database.connect_set_up().await?;
    let keys = database.site.keys();
    let clients = clients::list(&mut connection).await?;
    let names: HashMap<_, _> = clients.into_iter().map(|c| (c.id.to_string(), c.name)).collect();
    match args.action {
        Action::List { limit } => {
            let unfinished = keys.unfinished(&mut connection, limit).await?;
            let rows = unfinished.into_iter().map(|claim| {
                [
                    names.get(&claim.caller).unwrap_or(&claim.caller).clone(),
                    claim.key,
                    claim.method.rsplit('/').next().unwrap_or_default().to_owned(),
                    output::age(claim.age),
                    claim.attempts.to_string(),
                    if claim.running { "running" } else { "waiting" }.to_owned(),
                    claim.realm,
                    claim.last_error.unwrap_or_default(),
                ]
            });
            let header =
                ["CLIENT", "KEY", "METHOD", "AGE", "ATTEMPTS", "STATE", "PROVIDER", "LAST ERROR"];
            Ok(output::print_table(header, rows)?)
        }
        Action::Resolve { client, key, verdict, force } => {
            // A revoked client and a later one may have the same name.
            let mut owners = keys.unfinished(&mut connection, u32::MAX).await?;
            owners.retain(|claim| {
                claim.key == key
                    && (claim.caller == client || names.get(&claim.caller) == Some(&client))
            });
            let owner = match &owners[..] {
                [only] => &only.caller,
                [] => {
                    bail!("{client} has no unfinished key {key:?}; `onceward key list` shows them")
                }
                several => {
                    let ids: Vec<_> = several.iter().map(|claim| claim.caller.as_str()).collect();
                    bail!(
                        "several clients match; name one by its id, oldest key first: {}",
                        ids.join(", ")
                    )
                }
            };
            let verdict = match verdict {
                GivenVerdict::Happened => Verdict::Happened,
                GivenVerdict::DidNotHappen => Verdict::DidNotHappen,
            };
            let (noted, when) = if force {
                (keys.force(&mut connection, owner, &key, verdict).await?, "")
            } else {
                let noted = keys.resolve(&mut connection, owner, &key, verdict);
                (noted.await?, " once the provider confirms it")
            };
            ensure!(noted, "the request has just finished by itself");
            Ok(output::print(format!("Noted. A running server will finish the request{when}."))?)
        }
    }
}
