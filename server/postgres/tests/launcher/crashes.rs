use std::fs;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use nix::sys::signal::{Signal, kill, killpg};

use crate::holder::Holder;
use crate::site::{Site, assert_says, eventually};

#[test]
fn killed_holders_do_not_count_as_users() {
    for site in Site::of_each_user() {
        let mut starter = site.hold("create");
        let run = starter.server_run();
        // This would hang if the server, which lives on, held the starter's pipes.
        starter.kill();

        let mut survivor = site.hold("open");
        site.hold("open").kill();
        assert_eq!(survivor.server_run(), run);
        drop(survivor);
        assert!(site.is_stopped());
    }
}

#[test]
fn a_killed_server_comes_back_with_every_commit() {
    for site in Site::of_each_user() {
        let mut holder = site.hold("create");
        holder.query("CREATE TABLE numbers AS SELECT generate_series(1, 1000)");
        let run = holder.server_run();
        kill(site.postmaster(), Signal::SIGKILL).unwrap();

        eventually(|| {
            holder.try_query("SELECT pg_postmaster_start_time()").is_ok_and(|r| r != run)
        });
        assert_eq!(holder.query("SELECT count(*) FROM numbers"), "1000");
        drop(holder);
        assert!(site.is_stopped());
    }
}

#[test]
fn a_dead_servers_process_id_may_have_passed_to_another_process() {
    for site in Site::of_each_user() {
        let mut holder = site.hold("create");
        holder.query("CREATE TABLE notes AS SELECT 'kept' AS note");
        holder.kill();
        let postmaster = site.postmaster();
        kill(postmaster, Signal::SIGKILL).unwrap();

        let owner = fs::metadata(site.path("data/postgres")).unwrap().uid();
        let mut bystander = Command::new("cat").uid(owner).stdin(Stdio::piped()).spawn().unwrap();
        for name in ["postmaster.pid", ".s.PGSQL.5432.lock"] {
            let path = site.path("data/postgres").join(name);
            let stale = fs::read_to_string(&path).unwrap();
            let reused = stale.replacen(&postmaster.to_string(), &bystander.id().to_string(), 1);
            fs::write(path, reused).unwrap();
        }

        assert_eq!(site.hold("open").query("SELECT note FROM notes"), "kept");
        assert!(bystander.wait().unwrap().success(), "the bystander got a signal");
    }
}

#[test]
fn a_creation_that_was_cut_short_is_done_again() {
    for site in Site::of_each_user() {
        let creator = Holder::spawn(&mut site.command("create"));
        let begun = ["data/postgres.incomplete/PG_VERSION", "data/postgres"];
        eventually(|| begun.iter().any(|name| site.path(name).exists()));
        creator.kill();

        assert_eq!(site.hold("create").query("SELECT count(*) FROM pg_database"), "3");
        assert!(!site.path("data/postgres.incomplete").exists());
        assert!(site.is_stopped());
    }
}

#[test]
fn ctrl_c_does_not_reach_the_server() {
    for site in Site::of_each_user() {
        let mut starter = site.hold("create");
        let mut other = site.hold("open");
        let run = starter.server_run();
        killpg(starter.pid(), Signal::SIGINT).unwrap();
        drop(starter);
        assert_eq!(other.server_run(), run);
    }
}

#[test]
fn a_server_that_cannot_start_is_reported_in_its_own_words() {
    let site = Site::new();
    drop(site.hold("create"));
    let settings = site.path("data/postgres/postgresql.auto.conf");
    fs::write(&settings, "shared_buffers = 'plenty'").unwrap();
    assert_says(&Holder::refusal(&mut site.command("open")), &["plenty", "postgres.log"]);

    fs::write(&settings, "").unwrap();
    assert_eq!(site.hold("open").query("SELECT 1"), "1");
}

#[test]
fn a_damaged_cluster_is_never_replaced() {
    let site = Site::new();
    site.folder("data", 0o755);
    let table = site.folder("data/postgres", 0o700).join("16384");
    fs::write(&table, "rows").unwrap();
    assert_says(&Holder::refusal(&mut site.command("create")), &["PG_VERSION", "backup"]);
    assert_eq!(fs::read_to_string(table).unwrap(), "rows");
}
