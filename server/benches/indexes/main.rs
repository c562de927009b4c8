//! Measures what indexes save and what they cost, on the service's own table and queries.
//!
//! It starts a PostgreSQL of its own, prints Markdown tables and draws a chart.

mod blog;
mod chart;
mod claims;
mod cost;
mod inserts;
mod listings;

use std::path::Path;

use clap::Parser;
use onceward_postgres::testing::Cluster;

use crate::{
    blog::{Blog, Drafts},
    cost::{Table, thousands},
};

const FULL_SIZE: u32 = 1_000_000;
const SMALL_SIZE: u32 = 10_000;

/// Loading is not what is measured, so it skips the log and the disk where it can.
const SETTINGS: [(&str, &str); 8] = [
    ("shared_buffers", "512MB"),
    ("maintenance_work_mem", "256MB"),
    ("wal_level", "minimal"),
    ("max_wal_senders", "0"),
    ("fsync", "off"),
    ("autovacuum", "off"),
    ("jit", "off"),
    ("max_parallel_workers_per_gather", "0"),
];

#[derive(Parser)]
struct Args {
    /// The size of the large blog. Only the default size redraws the manual's chart
    #[arg(long, default_value_t = FULL_SIZE)]
    #[arg(value_parser = clap::value_parser!(u32).range(i64::from(SMALL_SIZE)..))]
    posts: u32,

    /// Passed by `cargo bench`. Without it, as under `cargo test`, both blogs are small
    #[arg(long, hide = true)]
    bench: bool,
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let args = Args::parse();
    let posts = if args.bench { args.posts } else { SMALL_SIZE };
    let cluster = Cluster::with_settings(&SETTINGS).await;
    let mut blog = Blog::create(cluster.url()).await?;

    let mut ours = Table::new("Onceward's listings", listings::COLUMNS);
    let mut claims =
        Table::new(&format!("Mistakes, on {} posts", thousands(posts)), claims::COLUMNS);
    let mut inserts = Table::new("One insert", inserts::COLUMNS);

    for percent in [5, 95] {
        blog.load(SMALL_SIZE, Drafts::Anywhere(percent)).await?;
        listings::measure(&mut blog, &mut ours).await?;
    }
    for drafts in [Drafts::Anywhere, Drafts::Newest].into_iter().flat_map(|of| [5, 50, 95].map(of))
    {
        blog.load(posts, drafts).await?;
        if drafts == Drafts::Anywhere(5) {
            blog.index_all().await?;
            claims::missing_and_misused(&mut blog, &mut claims).await?;
            claims::leading_wildcard(&mut blog, &mut claims).await?;
        }
        claims::reversed(&mut blog, &mut claims).await?;
        if matches!(drafts, Drafts::Anywhere(5 | 95)) {
            listings::measure(&mut blog, &mut ours).await?;
        }
        if drafts == Drafts::Anywhere(5) {
            inserts::measure(&mut blog, &mut inserts).await?;
        }
    }

    println!("{}\n\n{ours}\n{claims}\n{inserts}", blog.version().await?);
    let chart = match posts {
        FULL_SIZE => Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/indexes.svg"),
        _ => Path::new(env!("CARGO_TARGET_TMPDIR")).join("indexes.svg"),
    };
    std::fs::write(&chart, chart::Chart(&claims).to_string())?;
    eprintln!("Drew {}", chart.display());
    Ok(())
}
