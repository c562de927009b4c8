//! Four sites on a Citus cluster with two workers, while one site moves and one worker dies.

use std::time::{Duration, Instant};

use fastrand::Rng;
use futures_util::future::join_all;
use tokio::{process::Command, time::sleep};

use super::{
    database::Database, endpoint::Endpoint, outside::Outside, setting, tally::Tally, trial::Trial,
    workload::Mix,
};
use crate::harness::{Deployment, Server};

struct Site {
    deployment: Deployment,
    database: Database,
    outside: Outside,
    servers: [Server; 2],
}

/// `CITUS_URL` leads to the coordinator. `CITUS_KILL` and `CITUS_START` are shell commands, which
/// get a worker's host and port as `$1` and `$2`.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs a Citus cluster; docs/sites.md has the command"]
async fn sites_lose_and_double_nothing_as_one_moves_and_a_worker_dies() {
    let mut rng = Rng::with_seed(setting("FAULTS_SEED", 1));
    let stage = setting("FAULTS_OPERATIONS", 8000) as usize / 4;
    let (mut sites, mut trials) = (Vec::new(), Vec::new());
    for _ in 0..4 {
        sites.push(Site::start(&mut rng).await);
    }
    for Site { database, outside, servers, .. } in &sites {
        let endpoints = servers.each_ref().map(|server| Endpoint::new(&server.url));
        trials.push(Trial::start(&endpoints, database, outside, Mix::EVEN, 8, &mut rng).await);
    }
    let allow = || trials.iter().for_each(|trial| trial.workload.allow(stage));
    let until_left =
        async |left| join_all(trials.iter().map(|trial| trial.workload.until_left(left))).await;

    allow();
    allow();
    until_left(stage * 3 / 2).await;
    let (source, start) = (sites[0].worker().await, Instant::now());
    sites[0].move_to_the_other_worker().await;
    assert_ne!(sites[0].worker().await, source);
    println!("The move took {:.1?}", start.elapsed());

    // The site that has just arrived is among those that lose their worker.
    let workers = join_all(sites.iter().map(Site::worker)).await;
    let victim = &workers[0];
    let healthy = Vec::from_iter((0..4).filter(|&site| workers[site] != *victim));
    assert!(!healthy.is_empty(), "every site is on one worker");
    allow();
    until_left(stage * 3 / 4).await;
    run("CITUS_KILL", victim).await;
    let start = Instant::now();
    for &site in &healthy {
        trials[site].workload.allow(stage / 4);
        trials[site].workload.until_left(0).await;
    }
    println!("Sites {healthy:?} went on while the worker was down, for {:.1?}", start.elapsed());
    assert!(sites[0].servers[0].log().contains("the database is down"));
    sleep(Duration::from_secs(1)).await;
    run("CITUS_START", victim).await;
    allow();

    for report in join_all(trials.into_iter().map(Trial::finish)).await {
        let [orders, payments] = ["CreateOrder OK", "PayOrder OK"].map(|it| report.outcomes.of(it));
        let (operations, violations) = (report.history.len(), report.verdict.0.len());
        println!(
            "{operations} operations, {orders} orders, {payments} payments, {violations} violations"
        );
        report.verdict.assert_clean();
        assert!(orders > 0 && payments > 0);
    }
}

impl Site {
    async fn start(rng: &mut Rng) -> Self {
        let name = format!("faults{:08x}", fastrand::u32(..));
        let deployment = Deployment::of_site(&variable("CITUS_URL"), name.parse().unwrap()).await;
        let database = Database::new(&deployment.url, deployment.site.clone());
        let outside = Outside::start(Deployment::new().await, rng.u64(..), &Tally::default()).await;
        let flags = [&outside.flags()[..], &["--pool-size=8", "--order-expiry=10s"]].concat();
        let servers = [deployment.serve_with(&flags).await, deployment.serve_with(&flags).await];
        Self { deployment, database, outside, servers }
    }

    async fn worker(&self) -> (String, i32) {
        let sql =
            "SELECT nodename, nodeport FROM citus_shards WHERE table_name = 'orders'::regclass";
        sqlx::query_as(sql).fetch_one(&self.deployment.pool).await.unwrap()
    }

    async fn move_to_the_other_worker(&self) {
        let sql = "SELECT citus_move_shard_placement(
                       shardid, shard.nodename, shard.nodeport, other.node_name, other.node_port::int)
                   FROM citus_shards AS shard, citus_get_active_worker_nodes() AS other
                   WHERE table_name = 'orders'::regclass
                       AND (nodename, nodeport) <> (node_name, node_port)";
        self.deployment.execute(sql).await;
    }
}

async fn run(command: &str, (host, port): &(String, i32)) {
    let arguments = ["-c", &variable(command), "sh", host, &port.to_string()];
    assert!(Command::new("sh").args(arguments).status().await.unwrap().success());
}

fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set"))
}
