//! Measures Onceward as shipped, side by side with its baselines, and prints Markdown tables.
//!
//! `cargo bench` runs everything. `cargo bench --bench speed -- orders reads` runs those sections.

#[path = "../../tests/service/harness/mod.rs"]
mod harness;

mod checkout;
mod compare;
mod delivery;
mod distance;
mod edits;
mod interfaces;
mod json;
mod keys;
mod load;
mod overload;
mod pgbench;
mod report;
mod site;
mod sizes;
mod soak;
mod stage;
mod stream;
mod textbook;
mod ways;
mod work;

use std::time::Duration;

use clap::Parser;

use crate::{distance::Distance, stage::Stage, work::Work};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Clone, Parser)]
pub struct Options {
    /// The sections to run [default: all]
    sections: Vec<Section>,
    /// How long each run lasts
    #[arg(long, default_value = "2s", value_parser = humantime::parse_duration)]
    run: Duration,
    /// How many runs each side gets
    #[arg(long, default_value_t = 6)]
    rounds: usize,
    /// How many posts to read among
    #[arg(long, default_value_t = 1_000_000)]
    posts: u32,
    /// How long the soak lasts
    #[arg(long, default_value_t = 10)]
    minutes: u32,
    /// Measures only with the database at this distance
    #[arg(long)]
    only: Option<Distance>,
    /// Gives only this work to Onceward, as a steady load for a profiler
    #[arg(long, value_name = "WORK")]
    steady: Option<Work>,
    /// How many callers do the steady work
    #[arg(long, default_value_t = 64, requires = "steady")]
    callers: usize,
    /// Serves the textbook baseline with a pool of this size, instead of measuring
    #[arg(long, hide = true)]
    textbook: Option<u32>,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Section {
    Orders,
    Mixes,
    Posts,
    Hot,
    Edits,
    Checkout,
    Keys,
    Delivery,
    Overload,
    Interfaces,
    Json,
    Ways,
    Stream,
    Reads,
    Sizes,
    Site,
    Indexing,
    Upkeep,
    Soak,
}

fn main() {
    let options = Options::parse();
    if let Some(pool_size) = options.textbook {
        return textbook::serve(pool_size);
    }
    // The callers share one thread, to leave as much of the machine as they can to the servers.
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(measure(options));
}

async fn measure(options: Options) {
    for distance in [Distance::Near, Distance::Far] {
        let mut sections = <Section as clap::ValueEnum>::value_variants().to_vec();
        sections
            .retain(|section| options.sections.is_empty() || options.sections.contains(section));
        sections.retain(|section| section.is_measured_at(distance));
        if sections.is_empty() || options.only.is_some_and(|only| only != distance) {
            continue;
        }
        let stage = &Stage::new(options.clone(), distance).await;
        stage.describe().await;
        if let Some(work) = options.steady {
            return compare::steady(stage, work, options.callers).await;
        }
        for section in sections {
            section.run(stage).await;
        }
    }
}

impl Section {
    fn is_measured_at(self, distance: Distance) -> bool {
        match self {
            Self::Orders | Self::Mixes | Self::Posts => true,
            Self::Edits => distance == Distance::Far,
            _ => distance == Distance::Near,
        }
    }

    async fn run(self, stage: &Stage) {
        use Work::*;
        match self {
            Self::Orders => compare::table(stage, &[1, 16, 64, 256].map(|n| (Orders, n))).await,
            Self::Mixes => compare::mixes(stage).await,
            Self::Posts => compare::table(stage, &[1, 16, 64].map(|n| (NewPosts, n))).await,
            Self::Hot => {
                compare::table(stage, &[HotOrders, HotViews, Replays].map(|work| (work, 64))).await
            }
            Self::Edits => edits::table(stage).await,
            Self::Checkout => checkout::tables(stage).await,
            Self::Keys => keys::table(stage).await,
            Self::Delivery => delivery::table(stage).await,
            Self::Overload => overload::table(stage).await,
            Self::Interfaces => interfaces::table(stage).await,
            Self::Json => json::table(stage).await,
            Self::Ways => ways::table(stage).await,
            Self::Upkeep => ways::upkeep(stage).await,
            Self::Stream => stream::table(stage).await,
            Self::Reads => {
                let rows = [(RandomPosts, 64), (FrontPage, 64), (RandomPosts, 1), (FrontPage, 1)];
                compare::table(stage, &rows).await;
            }
            Self::Sizes => sizes::table(stage).await,
            Self::Site => site::reads(stage).await,
            Self::Indexing => site::indexing(stage).await,
            Self::Soak => soak::table(stage).await,
        }
    }
}
