//! The processes of a fault run, and the ways to break them. Each fault heals before it returns.

use std::time::Duration;

use nix::sys::signal::Signal;
use onceward::site::Site;
use tokio::{
    sync::{Mutex, oneshot},
    time::{sleep, timeout},
};

use super::{database::Database, groups, outside::Outside, pair::Pair, tally::Tally};
use crate::{
    harness::{Deployment, Direction, Proxy, Server},
    operations::scrape::Scraper,
};

/// One for each server. Some orders expire while they are being paid, and some can be paid however
/// slow the machine is.
const ORDER_EXPIRIES: [&str; 3] = ["2s", "10s", "10m"];
pub const SERVERS: usize = ORDER_EXPIRIES.len();

/// How long a proxy waits for something to lose.
const MAX_WAIT: Duration = Duration::from_secs(2);

pub struct Rig {
    pub nodes: Vec<Node>,
    pair: Mutex<Pair>,
    pub database: Database,
    /// Leads `database` to whichever cluster is the primary.
    to_primary: Proxy,
    pub outside: Outside,
    pub damage: Tally,
    /// The counts of the servers that have been killed.
    groups: Tally,
}

/// A server, with a proxy on either side of it.
pub struct Node {
    server: Mutex<Server>,
    database_url: String,
    order_expiry: &'static str,
    pub front: Proxy,
    pub back: Proxy,
}

/// What a proxy loses, cutting the connection as it does so.
#[derive(Clone, Copy)]
pub struct Loss {
    pub name: &'static str,
    direction: Direction,
    markers: &'static [&'static [u8]],
}

/// A prepared group commits with no COMMIT. Its statement has its lock timeout as a parameter,
/// and its answer is a row of four columns that starts with true and null.
const PREPARED_WRITE: &[u8] = b"\0\0\0\x03100";
const PREPARED_ANSWER: &[u8] = b"\0\x04\0\0\0\x01\x01\xff\xff\xff\xff";

impl Loss {
    pub const COMMIT: Self = Self {
        name: "COMMITs lost",
        direction: Direction::ToServer,
        markers: &[b"COMMIT\0", b"COMMIT AND CHAIN", PREPARED_WRITE],
    };
    pub const COMMIT_ANSWER: Self = Self {
        name: "answers to COMMIT lost",
        direction: Direction::ToClient,
        markers: &[b"COMMIT\0", PREPARED_ANSWER],
    };
    /// Every short gRPC message is framed with these bytes.
    pub const RESPONSE: Self =
        Self { name: "responses lost", direction: Direction::ToClient, markers: &[b"\0\0\0"] };
}

impl Rig {
    pub async fn start(seed: u64) -> Self {
        let damage = Tally::default();
        let (pair, books) = tokio::join!(Pair::new(), Deployment::new());
        let outside = Outside::start(books, seed, &damage).await;
        Deployment::on(pair.primary.url()).await.make_clock_adjustable().await;
        let to_primary = Proxy::to(pair.address()).await;
        let database = Database::new(&pair.url_through(&to_primary), Site::default());
        let mut nodes = Vec::new();
        for order_expiry in ORDER_EXPIRIES {
            let back = Proxy::to(pair.address()).await;
            let database_url = pair.url_through(&back);
            let server = serve(&outside, &database_url, order_expiry).await;
            let front = Proxy::to(server.address).await;
            nodes.push(Node {
                server: Mutex::new(server),
                database_url,
                order_expiry,
                front,
                back,
            });
        }
        let (pair, groups) = (Mutex::new(pair), Tally::default());
        Self { nodes, pair, database, to_primary, outside, damage, groups }
    }

    /// How the writes of the whole run were grouped.
    pub async fn final_groups(&self) -> &Tally {
        for node in &self.nodes {
            groups::add(&self.groups, &Scraper::of(&mut *node.server.lock().await).await).await;
        }
        &self.groups
    }

    pub async fn kill(&self, node: &Node, down: Duration) {
        let mut server = node.server.lock().await;
        groups::add(&self.groups, &Scraper::of(&mut server).await).await;
        server.kill().await;
        sleep(down).await;
        // A server does not start without its database.
        let _database_is_up = self.pair.lock().await;
        *server = serve(&self.outside, &node.database_url, node.order_expiry).await;
        node.front.retarget(server.address);
    }

    pub async fn pause(&self, node: &Node, length: Duration) {
        let server = node.server.lock().await;
        server.signal(Signal::SIGSTOP);
        sleep(length).await;
        server.signal(Signal::SIGCONT);
    }

    /// Loses up to `times` chunks, each on whichever connection carries it.
    pub async fn lose(&self, proxy: &Proxy, loss: Loss, mut times: usize) {
        let (damage, (spent, is_spent)) = (self.damage.clone(), oneshot::channel::<()>());
        let mut spent = Some(spent);
        proxy.filter(move |direction, chunk| {
            let is_lost = times > 0
                && direction == loss.direction
                && loss
                    .markers
                    .iter()
                    .any(|marker| chunk.windows(marker.len()).any(|part| part == *marker));
            if is_lost {
                damage.count(loss.name);
                times -= 1;
                spent.take_if(|_| times == 0);
            }
            !is_lost
        });
        timeout(MAX_WAIT, is_spent).await.ok();
        proxy.filter(|_, _| true);
    }

    /// Sets the database's clock wrong by `step`, an interval, for `length`.
    pub async fn step_clock(&self, step: &str, length: Duration) {
        self.database.execute(&format!("UPDATE public.shift SET amount = '{step}'")).await;
        sleep(length).await;
        self.database.execute("UPDATE public.shift SET amount = '0'").await;
    }

    pub async fn crash_database(&self) {
        let pair = self.pair.lock().await;
        pair.primary.crash().await;
        pair.primary.start().await;
    }

    /// With a `lag`, the standby first goes missing, and the primary restarts and shows the commits
    /// that it never got for that long.
    pub async fn promote(&self, lag: Option<Duration>) {
        let mut pair = self.pair.lock().await;
        if let Some(lag) = lag {
            pair.standby.stop().await;
            pair.primary.crash().await;
            pair.primary.start().await;
            sleep(lag).await;
        }
        pair.fail_over().await;
        self.nodes.iter().for_each(|node| node.back.retarget(pair.address()));
        self.to_primary.retarget(pair.address());
        pair.replace_standby().await;
    }
}

async fn serve(outside: &Outside, database_url: &str, order_expiry: &str) -> Server {
    let flags = ["--order-expiry", order_expiry, "--metrics-listen", "127.0.0.1:0"];
    let flags = [&outside.flags()[..], &flags].concat();
    Server::start(&flags, &[("DATABASE_URL", database_url)], "").await
}
