use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::holder::Holder;
use crate::site::{BIN_DIR, Site, assert_says};

/// An installation that states its version and can do nothing else.
fn pretend(site: &Site, version: u32) -> PathBuf {
    let dir = site.folder(&format!("v{version}"), 0o755);
    site.script(
        &format!("v{version}/postgres"),
        &format!("echo 'postgres (PostgreSQL) {version}.1'"),
    );
    site.script(&format!("v{version}/initdb"), "exit 1");
    dir
}

fn searching(site: &Site, action: &str, path: &[&Path]) -> Command {
    let mut command = site.command(action);
    command.env_remove("ONCEWARD_POSTGRES_BIN").env("PATH", env::join_paths(path).unwrap());
    command
}

#[test]
fn the_search_passes_over_clients_and_unsupported_versions() {
    let site = Site::new();
    let client = site.folder("client", 0o755);
    site.script("client/psql", "exit 0");
    site.script("client/initdb", "exit 1");
    let path = [&*client, &pretend(&site, 14), &pretend(&site, 19), &BIN_DIR];
    let mut holder = Holder::start(&mut searching(&site, "create", &path));
    let used = holder.query("SELECT setting FROM pg_config WHERE name = 'BINDIR'");
    assert_eq!(Path::new(&used), *BIN_DIR);
}

#[test]
fn a_cluster_is_only_started_by_its_own_major_version() {
    let site = Site::new();
    drop(site.hold("create"));
    let major = fs::read_to_string(site.path("data/postgres/PG_VERSION")).unwrap();
    let other = pretend(&site, if major.trim() == "17" { 16 } else { 17 });

    let mut holder = Holder::start(&mut searching(&site, "open", &[&other, &BIN_DIR]));
    assert!(holder.query("SHOW server_version").starts_with(major.trim()));
    drop(holder);

    let refusal = Holder::refusal(site.command("open").env("ONCEWARD_POSTGRES_BIN", &other));
    assert_says(
        &refusal,
        &[&format!("apt install postgresql-{}", major.trim()), "holds version 1"],
    );
}

#[test]
fn a_wrong_override_is_an_error_and_not_a_reason_to_look_elsewhere() {
    let site = Site::new();
    for (dir, reason) in
        [(site.path("nowhere"), "holds no PostgreSQL server"), (pretend(&site, 14), "15 to 18")]
    {
        let refusal = Holder::refusal(site.command("create").env("ONCEWARD_POSTGRES_BIN", dir));
        assert_says(&refusal, &["ONCEWARD_POSTGRES_BIN", reason]);
    }
}
