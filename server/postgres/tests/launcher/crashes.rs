use std::fs;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use nix::sys::signal::{Signal, kill, killpg};

use crate::holder::Holder;
use crate::home::{Home, assert_says, eventually};

#[test]
fn killed_holders_do_not_count_as_users() {
    for home in Home::of_each_user() {
        let mut starter = home.hold("create");
        let run = starter.server_run();
        // This would hang if the server, which lives on, held the starter's pipes.
        starter.kill();

        let mut survivor = home.hold("open");
        home.hold("open").kill();
        assert_eq!(survivor.server_run(), run);
        drop(survivor);
        assert!(home.is_stopped());
    }
}

#[test]
fn a_killed_server_comes_back_with_every_commit() {
    for home in Home::of_each_user() {
        let mut holder = home.hold("create");
        holder.query("CREATE TABLE numbers AS SELECT generate_series(1, 1000)");
        let run = holder.server_run();
        kill(home.postmaster(), Signal::SIGKILL).unwrap();

        eventually(|| {
            holder.try_query("SELECT pg_postmaster_start_time()").is_ok_and(|r| r != run)
        });
        assert_eq!(holder.query("SELECT count(*) FROM numbers"), "1000");
        drop(holder);
        assert!(home.is_stopped());
    }
}

#[test]
fn a_dead_servers_process_id_may_have_passed_to_another_process() {
    for home in Home::of_each_user() {
        let mut holder = home.hold("create");
        holder.query("CREATE TABLE notes AS SELECT 'kept' AS note");
        holder.kill();
        let postmaster = home.postmaster();
        kill(postmaster, Signal::SIGKILL).unwrap();

        let owner = fs::metadata(home.path("data/postgres")).unwrap().uid();
        let mut bystander = Command::new("cat").uid(owner).stdin(Stdio::piped()).spawn().unwrap();
        for name in ["postmaster.pid", ".s.PGSQL.5432.lock"] {
            let path = home.path("data/postgres").join(name);
            let stale = fs::read_to_string(&path).unwrap();
            let reused = stale.replacen(&postmaster.to_string(), &bystander.id().to_string(), 1);
            fs::write(path, reused).unwrap();
        }

        assert_eq!(home.hold("open").query("SELECT note FROM notes"), "kept");
        assert!(bystander.wait().unwrap().success(), "the bystander got a signal");
    }
}

#[test]
fn a_creation_that_was_cut_short_is_done_again() {
    for home in Home::of_each_user() {
        let creator = Holder::spawn(&mut home.command("create"));
        let begun = ["data/postgres.incomplete/PG_VERSION", "data/postgres"];
        eventually(|| begun.iter().any(|name| home.path(name).exists()));
        creator.kill();

        assert_eq!(home.hold("create").query("SELECT count(*) FROM pg_database"), "3");
        assert!(!home.path("data/postgres.incomplete").exists());
        assert!(home.is_stopped());
    }
}

#[test]
fn ctrl_c_does_not_reach_the_server() {
    for home in Home::of_each_user() {
        let mut starter = home.hold("create");
        let mut other = home.hold("open");
        let run = starter.server_run();
        killpg(starter.pid(), Signal::SIGINT).unwrap();
        drop(starter);
        assert_eq!(other.server_run(), run);
    }
}

#[test]
fn a_server_that_cannot_start_is_reported_in_its_own_words() {
    let home = Home::new();
    drop(home.hold("create"));
    let settings = home.path("data/postgres/postgresql.auto.conf");
    fs::write(&settings, "shared_buffers = 'plenty'").unwrap();
    assert_says(&Holder::refusal(&mut home.command("open")), &["plenty", "postgres.log"]);

    fs::write(&settings, "").unwrap();
    assert_eq!(home.hold("open").query("SELECT 1"), "1");
}

#[test]
fn a_damaged_cluster_is_never_replaced() {
    let home = Home::new();
    home.folder("data", 0o755);
    let table = home.folder("data/postgres", 0o700).join("16384");
    fs::write(&table, "rows").unwrap();
    assert_says(&Holder::refusal(&mut home.command("create")), &["PG_VERSION", "backup"]);
    assert_eq!(fs::read_to_string(table).unwrap(), "rows");
}
