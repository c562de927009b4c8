//! The same writes through each way in: raw gRPC, the Rust client and the command line.

use std::{fs, time::Instant};

use onceward::auth::Scope;

use crate::{
    harness::{self, Api},
    load::{self, Run, peak_memory},
    report,
    stage::Stage,
    work::{new_post, place, random_order},
};

pub async fn table(stage: &Stage) {
    orders(stage).await;
    commands(stage).await;
}

async fn orders(stage: &Stage) {
    let (deployment, duration) = (&stage.deployment, stage.options.run);
    let (first, second) = (deployment.serve().await, deployment.serve().await);
    let mut many_clients = Vec::new();
    for number in 0..50 {
        let token = deployment.add_client(&format!("client-{number}"), &[Scope::All]).await;
        many_clients.push(Api::new(&first.url, &token));
    }
    let order = || random_order(&mut fastrand::Rng::new());
    let raw = async |apis: &[Api]| {
        stage.reset().await;
        load::drive(apis, 64, duration, async |api| drop(place(api, order()).await)).await
    };
    let row = |name: &str, run: Run| {
        report::row(&[
            name.to_owned(),
            format!("{:.0}", run.per_second),
            report::latencies(&[run]),
        ]);
    };

    report::header(&["CreateOrder, 64 callers", "/s", "p50 / p99 ms"]);
    row("The generated gRPC client", raw(&[first.api()]).await);
    stage.reset().await;
    let retrying =
        async |client: &onceward_client::Client| drop(client.create_order(order()).await.unwrap());
    row("The Rust client", load::drive(&[first.client()], 64, duration, retrying).await);
    row("50 clients on 50 connections", raw(&many_clients).await);
    row("Two servers", raw(&[first.api(), second.api()]).await);
}

async fn commands(stage: &Stage) {
    let server = stage.deployment.serve().await;
    report::header(&[
        "Posts of 2 KiB",
        "Import, s",
        "Import again, s",
        "Export, s",
        "Peak MiB of each",
    ]);
    for posts in [5_000, 50_000] {
        stage.clear_posts().await;
        stage.reset().await;
        let (source, target) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        for number in 0..posts {
            let text =
                format!("---\ntitle: Post {number}\ntags: [a, b]\n---\n{}", new_post(2048).content);
            fs::write(source.path().join(format!("2020-01-01-post-{number}.md")), text).unwrap();
        }
        let (mut cells, mut memory) = (vec![posts.to_string()], Vec::new());
        for (action, folder) in [("import", &source), ("import", &source), ("export", &target)] {
            let mut command = harness::command();
            command.args([action, "--server", &server.url, "--token", &stage.deployment.token]);
            let (start, mut peak) = (Instant::now(), 0.0);
            let mut process = command
                .arg(folder.path())
                .stdout(std::process::Stdio::null())
                .stderr(std::process::Stdio::null())
                .spawn()
                .unwrap();
            while process.try_wait().unwrap().is_none() {
                peak = peak_memory(process.id().unwrap()).max(peak);
                tokio::time::sleep(std::time::Duration::from_millis(10)).await;
            }
            assert!(process.wait().await.unwrap().success());
            cells.push(format!("{:.1}", start.elapsed().as_secs_f64()));
            memory.push(format!("{peak:.0}"));
        }
        assert_eq!(fs::read_dir(target.path()).unwrap().count(), posts);
        cells.push(memory.join(" / "));
        report::row(&cells);
    }
    stage.clear_posts().await;
}
