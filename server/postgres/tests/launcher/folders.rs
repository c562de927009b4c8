use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::Command;

use nix::unistd::geteuid;

use crate::holder::Holder;
use crate::site::{BIN_DIR, Site, assert_says};

fn psql(url: &str) -> String {
    let mut psql = Command::new(BIN_DIR.join("psql"));
    let output = psql.current_dir("/").args(["-XAtc", "SELECT 'connected'", url]).output().unwrap();
    String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned()
}

fn mode(path: &Path) -> u32 {
    fs::metadata(path).unwrap().mode() & 0o777
}

#[test]
fn sqlx_and_psql_accept_the_url_whatever_the_folder_is_called() {
    let long = "long".repeat(60);
    for site in Site::of_each_user() {
        let mut previous = "my café 日本 '\"$x` ?#%41+&@:";
        drop(Holder::start(site.command("create").env("HOLDER_DIR", previous)));
        // The folder can also be moved while it is not in use.
        for relative in [previous, "one,two", &long] {
            fs::rename(site.path(previous), site.path(relative)).unwrap();
            previous = relative;

            let mut holder = Holder::start(site.command("open").env("HOLDER_DIR", relative));
            assert_eq!(holder.query("SELECT 1"), "1");
            assert_eq!(psql(&holder.url), "connected\n");
        }
    }
}

#[test]
fn only_the_owner_can_reach_the_socket_or_replace_a_file() {
    for site in Site::of_each_user() {
        let _holder = site.hold("create");
        assert_eq!(mode(&site.path("data")), if site.is_root() { 0o711 } else { 0o700 });
        assert_eq!(mode(&site.path("data/postgres")), 0o700);
        assert_eq!(mode(&site.path("data/postgres/.s.PGSQL.5432")), 0o700);

        let owner = |name| fs::metadata(site.path(name)).unwrap().uid();
        assert_eq!(owner("data"), owner(""));
        assert_ne!(owner("data/postgres"), 0);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_folder_that_is_closed_to_others_works_and_stays_closed() {
    for site in Site::of_each_user() {
        // As `mktemp -d` makes it, and as root's home is.
        let closed = site.folder("closed", 0o700);
        for dir in [closed.clone(), closed.join("below")] {
            let hold = |action| {
                Holder::start(site.command(action).env("HOLDER_DIR", &dir).current_dir(&closed))
            };
            hold("create").query("CREATE TABLE notes AS SELECT 'kept' AS note");
            let mut holder = hold("open");
            holder.query("SELECT pg_reload_conf(); CHECKPOINT");
            assert_eq!(holder.query("SELECT note FROM notes"), "kept");
            assert_eq!(mode(&closed), 0o700);
        }
    }
}

#[test]
fn a_folder_in_which_others_could_swap_files_is_refused_untouched() {
    let refusal =
        |site: &Site, dir: &Path| Holder::refusal(site.command("create").env("HOLDER_DIR", dir));
    for site in Site::of_each_user() {
        let open = site.folder("open", 0o777);
        assert_says(&refusal(&site, &open), &["every user may write", "--data-dir"]);
        assert_eq!(fs::read_dir(&open).unwrap().count(), 0);
        if site.is_root() {
            assert_says(&refusal(&site, &open.join("below")), &["could replace files"]);
        }
    }
    if geteuid().is_root() {
        let theirs = Site::ordinary();
        assert_says(&refusal(&Site::new(), &theirs.path("")), &["belongs to another user"]);
    }
}

#[test]
fn a_file_is_not_a_folder() {
    let site = Site::new();
    fs::write(site.path("data"), "notes").unwrap();
    assert_says(&Holder::refusal(&mut site.command("create")), &["not a folder", "--data-dir"]);
}
