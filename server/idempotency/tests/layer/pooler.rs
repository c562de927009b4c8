//! The layer behind PgBouncer in transaction mode.

use std::{
    fs,
    net::TcpListener,
    os::unix::fs::PermissionsExt,
    process::{Child, Command, Stdio},
    time::Duration,
};

use futures_util::{StreamExt, stream};
use onceward_postgres::testing::Cluster;
use sqlx::{ConnectOptions, postgres::PgConnectOptions};
use tonic::{Code, Status};

use crate::rig::{Database, Replica, builder, eventually, insert};

struct PgBouncer(Child);

impl Drop for PgBouncer {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).ok();
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "needs PgBouncer 1.21 or later on PATH"]
async fn leased_writes_work_through_a_transaction_pooler() {
    let (cluster, folder) = (Cluster::new().await, tempfile::tempdir().unwrap());
    let db = Database::at(cluster.url()).await;
    db.execute("CREATE ROLE pooled LOGIN SUPERUSER PASSWORD 'secret'").await;
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let settings = format!(
        "[databases]\npostgres = host=127.0.0.1 port={} user=pooled password=secret\n[pgbouncer]\n\
         listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n\
         pool_mode = transaction\ndefault_pool_size = 3\nmax_prepared_statements = 200\n\
         ignore_startup_parameters = extra_float_digits\n",
        cluster.port()
    );
    let file = folder.path().join("pgbouncer.ini");
    fs::write(&file, settings).unwrap();
    fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o755)).unwrap();
    let mut command = Command::new("pgbouncer");
    // It refuses to run as root.
    if std::os::unix::fs::MetadataExt::uid(&fs::metadata(&file).unwrap()) == 0 {
        command.args(["--user", "nobody"]);
    }
    let _pooler = PgBouncer(command.arg(&file).stderr(Stdio::null()).spawn().unwrap());
    let url = format!("postgres://pooled@127.0.0.1:{port}/postgres");
    let options: PgConnectOptions = url.parse().unwrap();
    eventually("PgBouncer", async || options.connect().await.is_ok()).await;

    let pool = sqlx::PgPool::connect_with(options).await.unwrap();
    let replica = Replica::claiming(
        builder(pool).lease(Duration::from_secs(30)),
        &(),
        async |mut claim, ()| {
            if claim.progress::<()>()?.is_none() {
                claim.checkpoint(&()).await?;
                return Err(Status::unavailable("again"));
            }
            insert(&mut claim, "resumed").await
        },
    )
    .await;
    let calls = stream::iter(0..400).for_each_concurrent(16, async |n| {
        assert_eq!(replica.write(&n.to_string(), "").await.code(), Code::Unavailable);
        replica.write(&n.to_string(), "").await.id();
    });
    calls.await;
    assert_eq!(db.notes().await.len(), 400);
}
