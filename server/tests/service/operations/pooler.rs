//! PgBouncer between the server and PostgreSQL. It must be on `PATH`.

use std::{fs, process::Stdio};

use onceward_postgres::testing::Cluster;
use sqlx::{Connection, Executor, PgConnection, Row};
use tokio::process::{Child, Command};

use crate::harness::*;

struct Pooler {
    url: String,
    _process: Child,
    _dir: tempfile::TempDir,
}

impl Pooler {
    async fn start(cluster: &Cluster, settings: &str) -> Self {
        let mut url = url::Url::parse(cluster.url()).unwrap();
        let free = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let (port, user, password) = (cluster.port(), url.username(), url.password().unwrap());
        let configuration = format!(
            "[databases]\n* = host=127.0.0.1 port={port} user={user} password={password}\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {free}\nunix_socket_dir =\n\
             auth_type = any\n{settings}\n"
        );
        let dir = tempfile::tempdir().unwrap();
        let file = dir.path().join("pgbouncer.ini");
        fs::write(&file, configuration).unwrap();
        let mut command = Command::new("pgbouncer");
        if nix::unistd::geteuid().is_root() {
            command.args(["--user", "nobody"]);
        }
        let process = command.arg(file).stderr(Stdio::null()).kill_on_drop(true).spawn();
        let process = process.expect("pgbouncer is installed");
        url.set_port(Some(free)).unwrap();
        let is_up = async || connect(url.as_str()).await.is_ok();
        eventually("the pooler serves", is_up).await;
        Self { url: url.into(), _process: process, _dir: dir }
    }

    /// Asks on several backends at once, which also leaves the pooler with several to choose from.
    async fn settings_left_behind(&self) -> i64 {
        let (mut held, mut settings) = (Vec::new(), 0);
        for _ in 0..2 {
            let mut connection = connect(&self.url).await.unwrap();
            let sql = "BEGIN; SELECT count(*) FROM pg_settings
                       WHERE source = 'session' AND name <> ALL ('{application_name, TimeZone, DateStyle}')";
            settings += connection.fetch_all(sql).await.unwrap()[0].get::<i64, _>(0);
            held.push(connection);
        }
        for mut connection in held {
            connection.execute("COMMIT").await.unwrap();
        }
        settings
    }
}

async fn connect(url: &str) -> sqlx::Result<PgConnection> {
    PgConnection::connect_with(&onceward::database::parse_url(url).unwrap()).await
}

#[tokio::test]
#[ignore = "needs pgbouncer"]
async fn session_mode_works_and_transaction_mode_is_refused_before_anything_is_set() {
    let cluster = Cluster::new().await;
    let deployment = Deployment::on(cluster.url()).await;
    let sessions = Pooler::start(&cluster, "pool_mode = session").await;
    let server = deployment.serve_with_env(&[], &[("DATABASE_URL", &sessions.url)]).await;
    server.api().create(published("pooled")).await;

    for round_robin in [0, 1] {
        let settings = format!("pool_mode = transaction\nserver_round_robin = {round_robin}");
        let shared = Pooler::start(&cluster, &settings).await;
        assert_eq!(shared.settings_left_behind().await, 0);
        for command in [&["serve", "--listen", "127.0.0.1:0"][..], &["migrate"], &["doctor"]] {
            let said = deployment.run(&[command, &["--database-url", &shared.url]].concat()).await;
            assert!(said.failure().contains("session mode"), "{command:?}");
        }
        let server = deployment.serve_with(&["--read-database-url", &shared.url]).await;
        eventually("the standby is refused", async || server.log().contains("session mode")).await;
        assert_eq!(shared.settings_left_behind().await, 0);
    }
}
