//! Measures Onceward as shipped, side by side with its baselines, and prints Markdown tables.
//!
//! `cargo bench` runs everything. `cargo bench --bench speed -- orders reads` runs those sections.

#[path = "../../tests/service/harness/mod.rs"]
mod harness;

mod compare;
mod delivery;
mod interfaces;
mod keys;
mod load;
mod overload;
mod pgbench;
mod report;
mod sizes;
mod stage;
mod stream;
mod textbook;
mod work;

use std::time::Duration;

use clap::Parser;

use crate::{stage::Stage, work::Work};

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
    #[arg(long, default_value_t = 9)]
    rounds: usize,
    /// How many posts to read among
    #[arg(long, default_value_t = 1_000_000)]
    posts: u32,
    /// Does only this work, on each side in turn, to give a profiler a steady load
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
    Writes,
    Alone,
    Keys,
    Delivery,
    Overload,
    Interfaces,
    Stream,
    Reads,
    Sizes,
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
    use Work::*;
    let all = <Section as clap::ValueEnum>::value_variants();
    let mut sections = all.to_vec();
    sections.retain(|section| options.sections.is_empty() || options.sections.contains(section));
    let stage = &Stage::new(options).await;
    stage.describe().await;
    if let Some(work) = stage.options.steady {
        return compare::steady(stage, work, stage.options.callers).await;
    }
    for section in sections {
        match section {
            Section::Orders => compare::table(stage, &[(Orders, 64), (Orders, 256)]).await,
            Section::Writes => {
                let works = [HotOrders, HotViews, NewPosts, Replays];
                compare::table(stage, &works.map(|work| (work, 64))).await;
            }
            Section::Alone => {
                let works = [Orders, HotOrders, HotViews, NewPosts, Replays];
                compare::table(stage, &works.map(|work| (work, 1))).await;
            }
            Section::Keys => keys::table(stage).await,
            Section::Delivery => delivery::table(stage).await,
            Section::Overload => overload::table(stage).await,
            Section::Interfaces => interfaces::table(stage).await,
            Section::Stream => stream::table(stage).await,
            Section::Reads => {
                let rows = [(RandomPosts, 64), (FrontPage, 64), (RandomPosts, 1), (FrontPage, 1)];
                compare::table(stage, &rows).await;
            }
            Section::Sizes => sizes::table(stage).await,
        }
    }
}
