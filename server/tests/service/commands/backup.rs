//! `onceward backup` and `onceward restore`

use std::{fs, os::unix::fs::PermissionsExt};

use futures_util::future::join_all;
use onceward_postgres::testing::{Cluster, TestDatabase};
use tempfile::TempDir;

use crate::{harness::*, operations::certificate::Certificate};

fn path_in(folder: &TempDir, name: &str) -> String {
    folder.path().join(name).display().to_string()
}

#[tokio::test]
async fn a_deleted_data_folder_comes_back_with_its_posts_keys_and_token() {
    let folder = tempfile::tempdir().unwrap();
    let (dir, file) = (path_in(&folder, "data"), path_in(&folder, "blog.dump"));
    let local =
        async |arguments: &[&str]| run(command().args(arguments).args(["--data-dir", &dir])).await;
    let create = ["call", "CreatePost", r#"{"post": {"title": "Hello"}}"#, "--key", "k"];
    let mut server = Server::start(&["--data-dir", &dir], &[], "").await;
    let token = fs::read_to_string(folder.path().join("data/token")).unwrap();
    let post = local(&create).await.success();

    local(&["backup", &file]).await.success();
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(local(&["backup", &file]).await.failure().contains("--overwrite"));
    local(&["backup", &file, "--overwrite"]).await.success();
    server.stop().await;
    fs::remove_dir_all(&dir).unwrap();
    local(&["restore", &file]).await.success();

    let mut server = Server::start(&["--data-dir", &dir], &[], "").await;
    assert_eq!(local(&create).await.success(), post);
    assert_eq!(local(&[&create[..], &["--token", &token]].concat()).await.success(), post);
    server.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_backup_taken_under_load_restores_to_one_moment() {
    let (source, other_database) = (Deployment::new().await, TestDatabase::new().await);
    let target = Deployment::of_site(other_database.url(), source.site.clone()).await;
    let folder = tempfile::tempdir().unwrap();
    let (server, file) = (source.serve().await, path_in(&folder, "shop.dump"));
    let api = server.api();
    api.stock("tea", 100, 1 << 30).await;
    let request = || keyed("first", basket(&[("tea", 1)]));
    let first = api.shop().create_order(request()).await.unwrap().into_inner();

    let load = join_all([(); 4].map(async |()| {
        loop {
            api.place(&[("tea", 1)]).await;
        }
    }));
    let arguments = ["backup", &file];
    tokio::select! {
        _ = load => unreachable!(),
        output = source.run(&arguments) => output.success(),
    };
    target.execute("DELETE FROM onceward.clients").await;
    target.run(&["restore", &file]).await.success();

    let orders = target.count("onceward.orders").await;
    let keys = target.count("onceward_idempotency.keys WHERE method LIKE '%CreateOrder'").await;
    let restored = target.serve().await;
    let api = Api::new(&restored.url, &source.token);
    assert_eq!((keys, api.levels("tea").await.1), (orders, orders));
    assert_eq!(api.shop().create_order(request()).await.unwrap().into_inner(), first);
    target.add_client("after the restore", &[onceward::auth::Scope::All]).await;
}

#[tokio::test]
async fn a_restore_that_is_refused_or_fails_changes_nothing_and_none_touches_other_tables() {
    let (deployment, folder) = (Deployment::new().await, tempfile::tempdir().unwrap());
    let [file, cut, text] = ["whole", "cut", "text"].map(|name| path_in(&folder, name));
    let insert = async |from: u32, to: u32| {
        let sql = format!(
            "INSERT INTO onceward.products (sku, name, price, currency)
             SELECT n, md5(n::text), 1, 'USD' FROM generate_series({from}, {to}) AS n;
             INSERT INTO public.own VALUES (1)"
        );
        deployment.execute(&sql).await;
    };
    deployment.execute("CREATE TABLE public.own (n int)").await;
    insert(1, 5000).await;
    deployment.run(&["backup", &file]).await.success();
    insert(0, 0).await;
    let whole = fs::read(&file).unwrap();
    fs::write(&cut, &whole[..whole.len() - 20_000]).unwrap();
    fs::write(&text, "DROP TABLE own;").unwrap();
    let is_refused = async |arguments: &[&str], cause: &str| {
        let said = deployment.run(&[&["restore"], arguments].concat()).await.failure();
        assert!(said.contains(cause), "{arguments:?}: {said}");
        assert_eq!(deployment.count("onceward.products").await, 5001);
    };

    is_refused(&[&file], "--overwrite").await;
    is_refused(&[&cut, "--overwrite"], "end of file").await;
    is_refused(&[&text, "--overwrite"], "as a backup").await;
    is_refused(&["missing.dump", "--overwrite"], "cannot read missing.dump").await;
    deployment.execute("CREATE VIEW public.prices AS SELECT price FROM onceward.products").await;
    is_refused(&[&file, "--overwrite"], "public.prices").await;

    deployment
        .execute("DROP VIEW public.prices; CREATE TABLE onceward.of_a_later_release ()")
        .await;
    deployment.run(&["restore", &file, "--overwrite"]).await.success();
    assert_eq!(deployment.count("onceward.products").await, 5000);
    assert_eq!(deployment.count("pg_tables WHERE tablename = 'of_a_later_release'").await, 0);
    assert_eq!(deployment.count("public.own").await, 2);
}

#[tokio::test]
async fn one_site_is_restored_from_a_dump_of_a_whole_database_that_needs_tls_and_a_password() {
    let certificate = Certificate::new();
    let files = [("server.crt", &*certificate.chain), ("server.key", &*certificate.key)];
    let cluster = Cluster::with_files(&files, &[("ssl", "on")]).await;
    let authority = certificate.path("authority");
    let url = format!("{}?sslmode=verify-full&sslrootcert={authority}", cluster.url());
    let (deployment, folder) = (Deployment::on(&url).await, tempfile::tempdir().unwrap());
    let file = path_in(&folder, "whole");
    deployment.execute("CREATE TABLE public.own ()").await;
    let mut pg_dump = tokio::process::Command::new(cluster.bin_dir().join("pg_dump"));
    run(pg_dump.args(["--format=custom", "--file", &file, &url])).await.success();
    deployment.execute("DROP TABLE public.own; DELETE FROM onceward.clients").await;

    deployment.run(&["restore", &file]).await.success();

    assert_eq!(deployment.count("onceward.clients").await, 1);
    assert_eq!(deployment.count("pg_tables WHERE tablename = 'own'").await, 0);
}

#[tokio::test]
async fn a_sites_backup_holds_and_replaces_only_that_site() {
    let (deployment, folder) = (Deployment::new().await, tempfile::tempdir().unwrap());
    let file = path_in(&folder, "tea.dump");
    let on_site = async |arguments: &[&str]| {
        deployment.run(&[arguments, &["--site", "tea-shop"]].concat()).await
    };
    on_site(&["client", "add", "before", "--scope", "all"]).await.success();
    on_site(&["backup", &file]).await.success();
    on_site(&["client", "add", "after", "--scope", "all"]).await.success();
    deployment.add_client("elsewhere", &[onceward::auth::Scope::All]).await;

    for site in [&[][..], &["--site", "tea"]] {
        let restore = [&["restore", &file, "--overwrite"], site].concat();
        let said = deployment.run(&restore).await.failure();
        assert!(said.contains("not a backup of this site") && said.contains("tea-shop"), "{said}");
    }
    on_site(&["restore", &file, "--overwrite"]).await.success();

    let clients = on_site(&["client", "list"]).await.success();
    assert!(clients.contains("before") && !clients.contains("after"), "{clients}");
    assert_eq!(deployment.count("onceward.clients").await, 2);
}
