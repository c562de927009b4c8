use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use crate::holder::Holder;
use crate::home::{BIN_DIR, Home, assert_says};

/// An installation that states its version and can do nothing else.
fn pretend(home: &Home, version: u32) -> PathBuf {
    let dir = home.folder(&format!("v{version}"), 0o755);
    home.script(
        &format!("v{version}/postgres"),
        &format!("echo 'postgres (PostgreSQL) {version}.1'"),
    );
    home.script(&format!("v{version}/initdb"), "exit 1");
    dir
}

fn searching(home: &Home, action: &str, path: &[&Path]) -> Command {
    let mut command = home.command(action);
    command.env_remove("ONCEWARD_POSTGRES_BIN").env("PATH", env::join_paths(path).unwrap());
    command
}

#[test]
fn the_search_passes_over_clients_and_unsupported_versions() {
    let home = Home::new();
    let client = home.folder("client", 0o755);
    home.script("client/psql", "exit 0");
    home.script("client/initdb", "exit 1");
    let path = [&*client, &pretend(&home, 14), &pretend(&home, 19), &BIN_DIR];
    let mut holder = Holder::start(&mut searching(&home, "create", &path));
    let used = holder.query("SELECT setting FROM pg_config WHERE name = 'BINDIR'");
    assert_eq!(Path::new(&used), *BIN_DIR);
}

#[test]
fn a_cluster_is_only_started_by_its_own_major_version() {
    let home = Home::new();
    drop(home.hold("create"));
    let major = fs::read_to_string(home.path("data/postgres/PG_VERSION")).unwrap();
    let other = pretend(&home, if major.trim() == "17" { 16 } else { 17 });

    let mut holder = Holder::start(&mut searching(&home, "open", &[&other, &BIN_DIR]));
    assert!(holder.query("SHOW server_version").starts_with(major.trim()));
    drop(holder);

    let refusal = Holder::refusal(home.command("open").env("ONCEWARD_POSTGRES_BIN", &other));
    assert_says(
        &refusal,
        &[&format!("apt install postgresql-{}", major.trim()), "holds version 1"],
    );
}

#[test]
fn a_wrong_override_is_an_error_and_not_a_reason_to_look_elsewhere() {
    let home = Home::new();
    for (dir, reason) in
        [(home.path("nowhere"), "holds no PostgreSQL server"), (pretend(&home, 14), "15 to 18")]
    {
        let refusal = Holder::refusal(home.command("create").env("ONCEWARD_POSTGRES_BIN", dir));
        assert_says(&refusal, &["ONCEWARD_POSTGRES_BIN", reason]);
    }
}
